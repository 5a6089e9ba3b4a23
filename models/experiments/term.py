"""One task's term of the log-likelihood, at one resolution."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ..behaviour.behaviour import Behaviour
from ..behaviour.lattice import Lattice
from ..behaviour.route import FINEST, example
from ..numerics.compiling import ahead, on_device, pytree
from ..trials.design import Levels, distinct_rows, pad, round_up
from .checking import Agreement, Check
from .experiment import Experiment
from .task import Task

_FINEST_COSTLY = 3
_FIRST_EFFORT = 0.25
_MOST_ERROR = 0.03
"""In one trial's probability. `Accuracy` holds their sum far more tightly."""


def picked(levels: Levels, picks: Levels) -> dict[str, Any]:
    """A task's own levels of its parameters, out of those of the whole table."""
    return {name: levels[name] if own is None else levels[name][own] for name, own in picks.items()}


@pytree
class Observed:
    """Behaviour beside responses: the arrays that compiled code takes. Both are [trial]."""

    behaviour: Behaviour
    response: Any
    count: Any
    """How many trials each one stands for."""

    def __call__(self, levels: Levels) -> Array:
        """log p(responses | stimuli, parameters)."""
        return (self.count * self.behaviour.log_prob(levels, self.response)).sum()


class Pointwise(NamedTuple):
    """What is known of each trial at one set of parameter values."""

    log_likelihood: np.ndarray
    replicated: np.ndarray
    frequencies: np.ndarray
    """What simulation is compared with: probabilities, or the CDF at the response."""


def _pointwise(observed: Observed, levels: Levels, normals: Array) -> tuple[Array, ...]:
    found, response = observed.behaviour(levels), observed.response
    return found.log_prob(response), found.draw(normals), found.frequencies(response)


@dataclass(frozen=True, eq=False)
class Term:
    """A task's experiment and responses. Its methods take the levels of the whole table."""

    task: Task
    experiment: Experiment
    picks: Levels
    """Which of each parameter's levels the task has; None for all."""
    response: np.ndarray
    resolution: int = 0
    inner: int | None = 0
    """The resolution of Step 2; None for the usual one."""
    planned: dict[Any, Behaviour] = field(default_factory=dict)
    """By resolution. Other responses to the same trials share them."""

    @property
    def behaviour(self) -> Behaviour:
        if (key := (self.resolution, self.inner)) not in self.planned:
            self.planned[key] = self.experiment.behaviour(*key, sloped=True)
        return self.planned[key]

    @property
    def is_finest(self) -> bool:
        """Whether the next resolution is fit only for checking this one."""
        route = self.behaviour.route
        slow = route.costly and not route.affordable
        return self.resolution + 1 >= (_FINEST_COSTLY if slow else FINEST)

    @property
    def has_quadrature(self) -> bool:
        return self.experiment.integrand.has_quadrature(example(self.experiment.design))

    def finer(self, step_2: bool = True) -> Term:
        inner = None if self.inner is None else self.inner + step_2
        return replace(self, resolution=min(self.resolution + 1, FINEST), inner=inner)

    def without_shortcuts(self) -> Term | None:
        plain = self.experiment.general()
        return None if plain is None else Term(self.task, plain, self.picks, self.response)

    def off_lattice(self) -> Term:
        """Itself, or if it is on a lattice, the first resolution of a route that needs none."""
        if not isinstance(self.behaviour.route, Lattice):
            return self
        return Term(self.task, self.experiment.off_lattice(), self.picks, self.response)

    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """The first trial of each kind of display and response, and each trial's kind."""
        return distinct_rows([self.behaviour.kind, self.response])

    def condensed(self) -> Observed:
        """Each kind of trial once, in an order of its own and a shape that no response changes."""
        (first, kind), behaviour = self.kinds(), self.behaviour
        most = len(first) if behaviour.response.continuous else min(len(kind), behaviour.outcomes)
        length = round_up(most, behaviour.route.grain)
        return self._take(pad(first, length), 1.0 * np.bincount(kind, minlength=length))

    def _take(self, rows: np.ndarray, count: Any) -> Observed:
        return Observed(self.behaviour.take(rows), self.response[rows], count)

    @cached_property
    def compiled(self) -> tuple[Any, Any, np.ndarray]:
        """Code for `pointwise`, its data, and noise of the right shape. Compiles in a thread."""
        count, grain = len(self.response), self.behaviour.route.grain
        padded = self._take(pad(np.arange(count), round_up(max(count, grain), grain)), 1.0)
        still = np.zeros((1 + self.task.response.continuous, len(padded.response)))
        run = ahead(_pointwise, (padded,), dict(self.experiment.typical), still)
        return run, on_device(padded), still

    def pointwise(self, levels: Levels, rng: np.random.Generator | None = None) -> Pointwise:
        run, data, still = self.compiled
        normals = still if rng is None else rng.normal(size=still.shape)
        found = run(data, picked(levels, self.picks), normals)
        return Pointwise(*(np.asarray(array)[: len(self.response)] for array in found))

    def against_reference(self, levels: Levels, first: bool) -> Agreement:
        """A `first` check is quick, and is at values that a fit may never visit."""
        check = Check(self.experiment, picked(levels, self.picks), _FIRST_EFFORT if first else 1.0)
        if first and (check.problem or not self.experiment.general()):
            return Agreement(0.0, 0.0, True, check.problem)
        at = self.response[check.rows, None] if self.task.response.continuous else None
        found = check.agreement(self.pointwise(levels).frequencies[check.rows], _MOST_ERROR, at)
        if first and not found.agrees:
            # The resolution may only be too coarse for these values.
            finest = replace(self, resolution=FINEST - 1, inner=None).pointwise(levels).frequencies
            agrees = check.agreement(finest[check.rows], _MOST_ERROR, at).agrees
            return found._replace(agrees=agrees or bool(np.isnan(finest).any()))
        return found
