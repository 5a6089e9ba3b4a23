"""A likelihood and a prior, with the likelihood ready to evaluate at any resolution."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ..models.behaviour.responses import Behaviour, Choices
from ..models.behaviour.route import pytree
from ..models.compiling import ahead, jit, jit_once
from ..models.design import Levels, distinct_rows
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
        return (self.count * self.behaviour(levels).log_prob(self.response)).sum()

    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """The first trial of each kind of display and response, and each trial's kind."""
        return distinct_rows([self.behaviour.kind, self.response])

    def condensed(self) -> "Likelihood":
        """The same likelihood with each kind of trial once, if that is much shorter."""
        first, kind = self.kinds()
        if len(first) > len(kind) / 2:
            return self
        behaviour = replace(self.behaviour, kind=self.behaviour.kind[first])
        return Likelihood(behaviour, self.response[first], 1.0 * np.bincount(kind))


class Pointwise(NamedTuple):
    log_likelihood: np.ndarray
    replicated: np.ndarray
    check: np.ndarray
    """What simulation is compared with: probabilities, or the CDF at the response."""


@jit
def _pointwise(likelihood: Likelihood, levels: Levels, normals: Array) -> tuple[Array, ...]:
    responses, response = likelihood.behaviour(levels), likelihood.response
    discrete = isinstance(responses, Choices)
    check = responses.probability if discrete else responses.cdf(response[:, None])  # type: ignore[union-attr]
    return responses.log_prob(response), responses.draw(normals), check


@jit_once
def _levels(unknowns: Unknowns, y: Array) -> tuple[Levels, Array]:
    levels, _, log_prior = unknowns(y)
    return levels, log_prior


class Evaluator:
    """The exact likelihood at one level of resolution, without gradients."""

    def __init__(self, problem: "Problem", likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self._unknowns, self._likelihood = jax.device_put((problem.unknowns, likelihood))
        self._still = np.zeros((2, len(problem.response)))
        levels = {**problem.experiment.reference, **problem.unknowns.fixed}
        self._run = ahead(_pointwise, self._likelihood, levels, self._still)
        self._levels = ahead(_levels, self._unknowns, np.zeros(problem.unknowns.size))

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return jax.device_get(self._levels(self._unknowns, y)[0])

    def log_likelihood(self, levels: Levels) -> np.ndarray:
        """[trial]"""
        return np.asarray(self._run(self._likelihood, levels, self._still)[0])

    def potential(self, y: np.ndarray) -> float:
        """Minus the log posterior density."""
        levels, log_prior = self._levels(self._unknowns, y)
        return -self.log_likelihood(levels).sum() - float(log_prior)

    def pointwise(self, y: np.ndarray, rng: np.random.Generator) -> Pointwise:
        levels: Any = self._levels(self._unknowns, y)[0]
        normals = rng.normal(size=self._still.shape)
        return Pointwise(*map(np.asarray, self._run(self._likelihood, levels, normals)))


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

    def likelihood(self, level: int) -> Likelihood:
        return Likelihood(self.experiment.behaviour(level), self.response)
