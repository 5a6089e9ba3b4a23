"""What the HTML pages share: escaped templates, numbers, and figures held in the page itself."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = number
    return environment.get_template(template).render(**values)


def number(value: Any) -> str:
    """Three significant digits, and at least one decimal."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if not np.isfinite(value):
        return "" if np.isnan(value) else str(value)
    return f"{value:.1f}" if 10 <= abs(value) < 1e9 else f"{value:#.3g}" if value else "0"


def inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def raster(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return inline(buffer.getvalue(), "png")
