"""Generative models of perception, and the observers derived from them."""

from .noises import noise
from .observer import Observer
from .visual_search import VisualSearch

ZOO: dict[str, type[Observer]] = {"visual-search": VisualSearch}
"""The models by their command-line names."""

__all__ = ["ZOO", "Observer", "VisualSearch", "noise"]
