"""Tables of trials: from a lab's files, from public data sets, and simulated examples."""

from . import overview
from .catalogue import Example, example, examples
from .public import load
from .reader import read_trials

__all__ = ["Example", "example", "examples", "load", "overview", "read_trials"]
