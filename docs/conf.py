"""Sphinx's settings. `python3 scripts/run.py docs` builds the site."""

project = html_title = "observerzoo"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
suppress_warnings = ["misc.highlighting_failure"]
