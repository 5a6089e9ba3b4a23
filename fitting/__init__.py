"""The experimenter's inference: from responses to checked posteriors, comparisons and studies."""

from .candidates import Candidate, factorial
from .entry import fit, fit_each, prior_checks
from .loading import load
from .point_estimates import maximize
from .results import Fit, Fits, FitWarning
from .studies.comparison import Comparison, compare
from .studies.findings import Study
from .studies.recovered import Recovery
from .studies.recovery import recover
from .studies.study import study

__all__ = [
    "Candidate",
    "Comparison",
    "Fit",
    "FitWarning",
    "Fits",
    "Recovery",
    "Study",
    "compare",
    "factorial",
    "fit",
    "fit_each",
    "load",
    "maximize",
    "prior_checks",
    "recover",
    "study",
]
