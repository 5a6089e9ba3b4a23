"""Tables of trials: from a lab's files, and simulated examples."""

from .catalogue import Example, example, examples
from .reader import read_trials

__all__ = ["Example", "example", "examples", "read_trials"]
