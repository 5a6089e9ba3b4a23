"""Figures and self-contained pages. Matplotlib is slow to import, so only these files use it."""
