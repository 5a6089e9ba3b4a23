"""All that a model's file needs. The zoo imports nothing else, so a copy works anywhere."""

from ..generative.noises import noise, wrap
from ..generative.parameters import PRIOR, PRIOR_MEAN, PRIOR_SD, SIGMA, Parameter, Scale
from ..generative.settings import number, numbers, one_of
from ..observer import Observer
from ..trials import columns
from ..trials.displays import Displays
from ..trials.views import View, named
from .search import RelativeRule, Search
from .units import check_beliefs, check_spread

__all__ = ["PRIOR", "PRIOR_MEAN", "PRIOR_SD", "SIGMA", "Displays", "Observer", "Parameter",
           "RelativeRule", "Scale", "Search", "View", "check_beliefs", "check_spread", "columns",
           "named", "noise", "number", "numbers", "one_of", "wrap"]  # fmt: skip
