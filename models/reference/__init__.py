"""A slow, plain evaluator, which everything else is checked against.

It takes a program as it is given, draws from it with NumPyro's own samplers, and gets posteriors
from NumPyro's own densities. It shares no numerical code with the rest of the package.
"""

from .posterior import Posterior, posterior, terms
from .running import Runner

__all__ = ["Posterior", "Runner", "posterior", "terms"]
