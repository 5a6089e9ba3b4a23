"""Generative models of perception, and the observers derived from them."""

from .noises import noise
from .observer import Observer
from .visual_search import VisualSearch

__all__ = ["Observer", "VisualSearch", "noise"]
