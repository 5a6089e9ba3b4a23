"""Check a fit's likelihood: against a finer integral, and against simulating the program."""

from typing import NamedTuple

import numpy as np

from ...models.checking import UNRESOLVED, Agreement, Check
from ...models.design import Levels
from ..problem import Problem

MOST_DISTORTION = 0.15
"""The SD over the posterior of the log-likelihood's error, in nats. It bounds the shift of any
posterior mean, in posterior SDs."""

_MOST_ERROR = 0.03
"""In one trial's probability. `Error` holds their sum far more tightly."""


class Error(NamedTuple):
    """The log-likelihood's difference from a finer one, over draws from the posterior."""

    offset: float
    distortion: float
    trials: int

    @property
    def matters(self) -> bool:
        # A constant offset leaves the posterior alone, but counts when models are compared.
        allowed = max(1.0, np.sqrt(self.trials / 1000))
        return not (self.distortion <= MOST_DISTORTION and abs(self.offset) <= allowed)


class Simulation:
    """The reference's simulation of every kind of trial, whoever wrote the model."""

    def __init__(self, problem: Problem) -> None:
        """Compiles, while the chains' code is compiling too, and refuses an invalid program."""
        self._problem = problem
        Check(problem.experiment, problem.reference, 1, effort=0.0)

    def compare(self, levels: Levels, computed: np.ndarray) -> Agreement:
        """`computed` is `Pointwise.check` for all trials."""
        problem = self._problem
        check = Check(problem.experiment, levels, 1)
        if check.problem not in (None, UNRESOLVED):
            raise ValueError(check.problem)
        self.step_2_agrees = check.problem is None
        at = None if problem.discrete else problem.response[check.rows, None]
        return check.agreement(computed[check.rows], _MOST_ERROR, at)
