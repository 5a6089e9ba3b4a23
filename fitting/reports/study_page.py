"""One self-contained HTML page about a study."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from . import pages


def vector(figure: Figure) -> str:
    """SVG whose text stays text, and which is the same whenever it is drawn."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "observerzoo"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def page(study: Any, drawings: Mapping[str, str]) -> str:
    images = {name: pages.inline(svg.encode(), "svg+xml") for name, svg in drawings.items()}
    return pages.render("study.html", study=study, tables=study.tables, images=images)
