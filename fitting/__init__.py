"""The experimenter's inference: from responses to a checked posterior over an observer."""

from .entry import FitWarning, fit, fit_each
from .results import Fit, Fits

__all__ = ["Fit", "FitWarning", "Fits", "fit", "fit_each"]
