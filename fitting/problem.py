"""A likelihood and a prior, with the likelihood ready to evaluate at any resolution."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ..models.behaviour.responses import Behaviour, Choices
from ..models.behaviour.route import pytree
from ..models.compiling import ahead, on_device
from ..models.design import Levels, distinct_rows, pad, round_up
from ..models.experiment import Experiment
from .quantities import Quantities
from .unknowns import Unknowns


@pytree
class Likelihood:
    behaviour: Behaviour
    response: Any
    """[trial]"""
    count: np.ndarray | float = 1.0
    """How many trials each one stands for."""

    def __call__(self, levels: Levels) -> Array:
        """log p(responses | stimuli, parameters)."""
        return (self.count * self.behaviour.log_prob(levels, self.response)).sum()

    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """The first trial of each kind of display and response, and each trial's kind."""
        return distinct_rows([self.behaviour.kind, self.response])

    def condensed(self) -> "Likelihood":
        """Each kind of trial once, in an order of its own and a shape that no response changes."""
        first, kind = self.kinds()
        most = len(first)
        if self.response.dtype.kind == "i":
            most = min(len(kind), self.behaviour.outcomes)
        length = round_up(most, self.behaviour.route.grain)
        return self._take(pad(first, length), 1.0 * np.bincount(kind, minlength=length))

    def padded(self) -> "Likelihood":
        """The trials in their own order, with the last repeated up to a round number."""
        count, grain = len(self.response), self.behaviour.route.grain
        return self._take(pad(np.arange(count), round_up(max(count, grain), grain)), 1.0)

    def _take(self, rows: np.ndarray, count: np.ndarray | float) -> "Likelihood":
        return Likelihood(self.behaviour.take(rows), self.response[rows], count)


class Pointwise(NamedTuple):
    log_likelihood: np.ndarray
    replicated: np.ndarray
    check: np.ndarray
    """What simulation is compared with: probabilities, or the CDF at the response."""


def _pointwise(likelihood: Likelihood, levels: Levels, normals: Array) -> tuple[Array, ...]:
    responses, response = likelihood.behaviour(levels), likelihood.response
    discrete = isinstance(responses, Choices)
    check = responses.probability if discrete else responses.cdf(response[:, None])  # type: ignore[union-attr]
    return responses.log_prob(response), responses.draw(normals), check


class Evaluator:
    """The exact likelihood at one level of resolution, without gradients."""

    def __init__(self, problem: "Problem", likelihood: Likelihood) -> None:
        self.likelihood, padded = likelihood, likelihood.padded()
        self._likelihood = on_device(padded)
        self._still = np.zeros((1 if problem.discrete else 2, len(padded.response)))
        self._run = ahead(_pointwise, (padded,), problem.reference, self._still)

    def pointwise(self, levels: Levels, rng: np.random.Generator | None = None) -> Pointwise:
        normals = self._still if rng is None else rng.normal(size=self._still.shape)
        found, count = self._run(self._likelihood, levels, normals), len(self.likelihood.response)
        return Pointwise(*(np.asarray(array)[:count] for array in found))

    def log_likelihood(self, levels: Levels) -> np.ndarray:
        """[trial]"""
        return self.pointwise(levels).log_likelihood


@dataclass(frozen=True)
class Problem:
    experiment: Experiment
    quantities: Quantities
    response: np.ndarray
    own_program: bool

    @property
    def unknowns(self) -> Unknowns:
        return self.quantities.unknowns

    @property
    def discrete(self) -> bool:
        return self.response.dtype.kind == "i"

    @property
    def reference(self) -> Levels:
        """Typical values of the free parameters, with the fixed ones."""
        return {**self.experiment.reference, **self.unknowns.fixed}

    def likelihood(self, level: int, inner: int | None = None) -> Likelihood:
        return Likelihood(self.experiment.behaviour(level, inner, sloped=True), self.response)
