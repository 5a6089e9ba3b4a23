"""Check a fit's likelihood: against a finer integral, and against simulating the program."""

from typing import NamedTuple

import numpy as np

from ...models.behaviour.route import FINEST
from ...models.checking import Agreement, Check
from ...models.design import Levels
from ...models.posterior_check import UNRESOLVED
from ..problem import Evaluator, Pointwise, Problem

MOST_DISTORTION = 0.15
"""The SD over the posterior of the log-likelihood's error, in nats. It bounds the shift of any
posterior mean, in posterior SDs."""

_FIRST_EFFORT = 0.25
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
    """The reference's simulation of every kind of trial, whoever wrote the model.

    It is run at typical values of the parameters, and again at the best draw. A wrong likelihood
    can drive a fit to values at which its error does not show, such as a very large noise.
    """

    def __init__(self, problem: Problem) -> None:
        """Compiles, while the chains' code is compiling too, and refuses an invalid program."""
        self._problem = problem
        self._typical = Check(problem.experiment, problem.reference, _FIRST_EFFORT)
        self.step_2_agrees = self._typical.problem != UNRESOLVED

    def agrees_at_first(self, finer: Evaluator) -> bool:
        """Whether the route is right at typical values, as far as can be told."""
        problem, check = self._problem, self._typical
        if check.problem or self._agreement(check, finer.pointwise(problem.reference)).agrees:
            return True
        # The level may only be too coarse for these values, which the fit may never visit.
        finest = Evaluator(problem, problem.likelihood(FINEST - 1)).pointwise(problem.reference)
        return self._agreement(check, finest).agrees or np.isnan(finest.check).any()

    def compare(self, levels: Levels, computed: Pointwise) -> Agreement:
        check = Check(self._problem.experiment, levels)
        if check.problem not in (None, UNRESOLVED):
            raise ValueError(check.problem)
        self.step_2_agrees &= check.problem is None
        found = self._agreement(check, computed)
        return found._replace(agrees=found.agrees and self.step_2_agrees)

    def _agreement(self, check: Check, computed: Pointwise) -> Agreement:
        problem = self._problem
        at = None if problem.discrete else problem.response[check.rows, None]
        return check.agreement(computed.check[check.rows], _MOST_ERROR, at)
