"""Sphinx's settings. `python3 scripts/run.py docs` builds the site."""

import inspect
from typing import Any

from observerzoo.models import Model

project = html_title = "observerzoo"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
suppress_warnings = ["misc.highlighting_failure"]
autodoc_inherit_docstrings = False


def _signature(app: Any, what: str, name: str, found: Any, *_: Any) -> tuple[str, None] | None:
    """A model's arguments are those of `__init__`; `__new__` only records them."""
    if what != "class" or not issubclass(found, Model):
        return None
    _self, *given = inspect.signature(found.__init__).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in given])), None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _signature)
