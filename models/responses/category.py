"""One of several responses: the one with the highest score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.noises import normal_cdf
from ..generative.quantiles import pick
from ..trials import columns
from ..trials.displays import Displays
from ..trials.views import CALIBRATION, Statistic, View
from .response import Columns, Response, Span, Trials


class Chances(NamedTuple):
    """The distribution of responses from a finite set, numbered from 0."""

    probability: Array
    """[trial, response]"""

    def log_prob(self, response: Array) -> Array:
        """[trial]"""
        chosen = response[:, None] == jnp.arange(self.probability.shape[1])
        return jnp.log(jnp.sum(self.probability * chosen, axis=1))

    def draw(self, normals: Array) -> Array:
        """One response per trial, from standard normals [1, trial]."""
        return pick(self.probability, normals[0])

    def frequencies(self, response: Array) -> Array:
        """What a simulation is compared with: [trial, response]."""
        return self.probability

    def expected(self) -> Array:
        """What can be averaged over a posterior: [trial, response]."""
        return self.probability


@dataclass(frozen=True)
class Category(Response):
    """A value of the inferred site. A lapse gives each value the same chance."""

    by_scores: ClassVar[bool] = True

    values: tuple[int, ...] = (0, 1)
    """What the `response` column may hold."""
    names: tuple[str, ...] = ()
    """What each value means, for messages and plots."""
    growth: tuple[int, int] | None = None
    """(a, b), if a display of N items allows a + b N responses."""

    def counts(self, set_size: np.ndarray) -> np.ndarray | None:
        return None if self.growth is None else self.growth[0] + self.growth[1] * set_size

    def width(self, set_size: np.ndarray) -> int:
        counts = self.counts(set_size)
        return len(self.values) if counts is None else int(np.max(counts))

    def read(self, displays: Displays) -> np.ndarray:
        trials, first, last = displays.trials, self.values[0], np.array(self.values[-1])
        pairs = zip(self.values, self.names or ("",) * len(self.values), strict=True)
        meaning = " or ".join(f"{value} ({name})" if name else str(value) for value, name in pairs)
        if (counts := self.counts(displays.set_size)) is not None:
            moved = displays.shown & (displays.slot >= displays.set_size[:, None])
            if (wrong := moved.any(1)).any():
                problem = "a blank comes before a stimulus, so the response could mean either."
                columns.refuse(trials, wrong, f"{problem} Move the stimuli to the first columns.")
            last, meaning = first + counts - 1, "a value of the inferred site at that set size"
        return columns.whole_numbers(trials, "response", first, last, meaning) - first

    def write(self, number: np.ndarray, displays: Displays) -> dict[str, np.ndarray]:
        return {"response": number + self.values[0]}

    def decide(self, variable: Array, thresholds: Array, noise: Any, z: Array) -> Array:
        tied = jnp.cumsum(variable == variable.max())
        return jnp.sum(tied <= normal_cdf(z) * tied[-1])

    def decide_plainly(
        self, variable: np.ndarray, thresholds: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        best = variable == variable.max(1, keepdims=True)
        return np.argmax(best * rng.random(best.shape), 1)

    def with_lapses(
        self, response: np.ndarray, lapsed: np.ndarray, set_size: Any, span: Span, rng: Any
    ) -> np.ndarray:
        count = self.width(set_size) if self.growth is None else self.counts(set_size)
        return np.where(lapsed, rng.integers(count, size=response.shape), response)

    def distribution(self, result: Any, trials: Trials) -> Chances:
        count = result.shape[1] if trials.count is None else trials.count[:, None]
        possible = jnp.arange(result.shape[1]) < count
        lifted = possible * _lifted(result[trials.kind], trials.floor)
        attended = lifted / lifted.sum(1, keepdims=True)
        return Chances(attended + trials.lapse[:, None] * (possible / count - attended))

    def log_prob(self, result: Any, trials: Trials, response: Array) -> Array:
        # Picking first spares working out the other responses.
        flat = jnp.concatenate(list(result.T)).at[response * len(result) + trials.kind]
        attended = _lifted(flat.get(mode="promise_in_bounds"), trials.floor)
        count = result.shape[1] if trials.count is None else trials.count
        return jnp.log(attended + trials.lapse * (1 / count - attended))

    def by_column(self, probability: np.ndarray, displays: Displays) -> np.ndarray:
        """Probabilities [trial, response], in the order of the responses as they are written."""
        return probability

    def predicted(self, expected: Any, displays: Displays, span: Span) -> dict[str, np.ndarray]:
        return {f"p_{self.values[0] + i}": column for i, column in enumerate(expected.T)}

    def statistics(
        self, responses: Columns, displays: Displays, stimulus: str, infer: str
    ) -> list[Statistic]:
        values = self.values[0] + np.arange(Category.width(self, displays.set_size))
        names = [f"“{name}”" for name in self.names] or [f"response {v}" for v in values]
        return [
            Statistic(f"proportion {name}", responses["response"] == value)
            for name, value in zip(names, values, strict=True)
        ]

    def calibration(self, response: np.ndarray) -> Iterator[tuple[View, Statistic]]:
        values = np.unique(response)
        likeliest = values[np.argmax([(response[1:] == v).sum(0) for v in values], axis=0)]
        yield calibrated("proportion giving the likeliest response", response == likeliest)


def calibrated(label: str, event: np.ndarray) -> tuple[View, Statistic]:
    """Bins from one half of the draws and bands from the other, or the bands would be flattered."""
    return View(CALIBRATION, event[1::2].mean(0)), Statistic(label, event[::2])


def _lifted(probability: Array, floor: float) -> Array:
    """Rounding can leave a probability below 0. Lift it smoothly, for a clip has no slope."""
    lifted = (jnp.sqrt(probability**2 + 4 * floor**2) + jnp.abs(probability)) / 2
    return jnp.where(probability > 0, lifted, floor**2 / lifted)
