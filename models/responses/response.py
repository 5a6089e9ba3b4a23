"""What every kind of response has to say about itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jax import Array

from ..trials.displays import Displays
from ..trials.views import Statistic, View

Span = tuple[float, float]
Columns = Mapping[str, np.ndarray]
"""Responses as the table holds them, by column: each [..., trial]."""


class Trials(NamedTuple):
    """What turns a route's result into a distribution. Arrays are [trial]."""

    kind: Any
    """The trial's row in the result, which equal trials share."""
    lapse: Any
    count: Any
    """The number of possible responses, if that grows with the set size."""
    span: Span
    floor: float
    """The smallest probability that the route can tell from zero."""


@dataclass(frozen=True)
class Response:
    """A kind of response. Step 3 numbers responses from 0, unless they are continuous.

    A kind says in which of three ways it reads the decision variable, and the routes need no more.
    """

    by_criteria: ClassVar[bool] = False
    """The variable is one number, and the response is how many criteria lie below it."""
    by_scores: ClassVar[bool] = False
    """The variable has a score for each response, and the highest wins."""
    continuous: ClassVar[bool] = False
    """The variable, with motor noise, is the response."""
    names_an_item: ClassVar[bool] = False
    options: ClassVar[tuple[str, ...]] = ()
    """The options of `Observer` that apply."""

    @property
    def columns(self) -> tuple[str, ...]:
        return ("response",)

    @property
    def scoring(self) -> Any:
        """Two models' likelihoods can be compared only if this is the same."""
        return None

    @property
    def coding(self) -> Any:
        """Two models can be fitted to each other's responses only if this is the same."""
        return type(self), getattr(self, "values", None), self.scoring

    def counts(self, set_size: np.ndarray) -> np.ndarray | None:
        """The number of possible responses on each trial, if it grows with the set size."""
        return None

    def width(self, set_size: np.ndarray) -> int:
        """The most responses that any of these trials allows."""
        return 1

    def span(self, stimuli: np.ndarray, displays: Displays) -> Span:
        """The range over which lapses spread a continuous response."""
        return 0.0, 1.0

    def read(self, displays: Displays) -> np.ndarray:
        """Each trial's response as Step 3 numbers it: [trial]."""
        raise NotImplementedError

    def write(self, number: np.ndarray, displays: Displays) -> dict[str, np.ndarray]:
        """The inverse of `read`, for [..., trial]."""
        raise NotImplementedError

    def recorded(self, response: Any) -> Any:
        """A simulated response as the apparatus would store it."""
        return response

    def decide(self, variable: Array, thresholds: Array, noise: Any, z: Array) -> Array:
        """One trial's response, given a standard normal `z` for its `noise` or for a tie."""
        raise NotImplementedError

    def decide_plainly(
        self, variable: np.ndarray, thresholds: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        """`decide` for many measurements, written apart from it so that each checks the other."""
        raise NotImplementedError

    def with_lapses(
        self, response: np.ndarray, lapsed: np.ndarray, set_size: Any, span: Span, rng: Any
    ) -> np.ndarray:
        """Responses with a random one wherever they `lapsed`."""
        raise NotImplementedError

    def distribution(self, result: Any, trials: Trials) -> Any:
        """From a route's result, each trial's response distribution, lapses included."""
        raise NotImplementedError

    def log_prob(self, result: Any, trials: Trials, response: Array) -> Array:
        """Of these responses alone: [trial]."""
        return self.distribution(result, trials).log_prob(response)

    def predicted(self, expected: Any, displays: Displays, span: Span) -> dict[str, np.ndarray]:
        """Columns of predictions, from an average of the distribution's `expected`."""
        raise NotImplementedError

    def statistics(
        self, responses: Columns, displays: Displays, stimulus: str, infer: str
    ) -> list[Statistic]:
        """What predictive checks show. `stimulus` and `infer` name those sites."""
        raise NotImplementedError

    def calibration(self, response: np.ndarray) -> Iterator[tuple[View, Statistic]]:
        """Whether things happen as often as the replications say, for [1 + draw, trial]."""
        raise NotImplementedError
