"""A choice between two responses, with or without a rating of confidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..trials import columns
from ..trials.displays import Displays
from ..trials.views import Statistic, View
from .category import Category, calibrated
from .response import Columns, Span


@dataclass(frozen=True)
class Choice(Category):
    """How many criteria lie below the variable: from the surest 0 up to the surest 1."""

    by_criteria: ClassVar[bool] = True
    by_scores: ClassVar[bool] = False
    options: ClassVar[tuple[str, ...]] = ("criterion", "confidence", "symmetric", "decision_noise")

    ratings: int = 0

    @property
    def columns(self) -> tuple[str, ...]:
        return ("response", "confidence") if self.ratings else ("response",)

    @property
    def scoring(self) -> Any:
        return self.ratings or None

    def width(self, set_size: np.ndarray) -> int:
        return 2 * max(self.ratings, 1)

    def read(self, displays: Displays) -> np.ndarray:
        choice, most = super().read(displays), self.ratings
        if not most:
            return choice
        rating = columns.whole_numbers(displays.trials, "confidence", 1, most, f"1 to {most}")
        return np.where(choice, most - 1 + rating, most - rating)

    def write(self, number: np.ndarray, displays: Displays) -> dict[str, np.ndarray]:
        if not self.ratings:
            return super().write(number, displays)
        choice = number // self.ratings
        rating = np.where(choice, number - self.ratings + 1, self.ratings - number)
        return {"response": choice + self.values[0], "confidence": rating}

    def decide(self, variable: Array, thresholds: Array, noise: Any, z: Array) -> Array:
        noisy = variable + z * noise
        # An exact tie, as when the measurement says nothing and the prior is even, is a coin flip.
        return jnp.sum((noisy > thresholds) | ((noisy == thresholds) & (z > 0)))

    def decide_plainly(
        self, variable: np.ndarray, thresholds: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        excess = (variable + noise * rng.normal(size=len(variable)))[:, None] - thresholds
        heads = rng.random((len(variable), 1)) < 0.5
        return np.sum((excess > 0) | (excess == 0) & heads, 1)

    def predicted(self, expected: Any, displays: Displays, span: Span) -> dict[str, np.ndarray]:
        labels = zip(*self.write(np.arange(expected.shape[1]), displays).values(), strict=True)
        names = ["_".join(["p", *map(str, label)]) for label in labels]
        return dict(zip(names, expected.T, strict=True))

    def statistics(
        self, responses: Columns, displays: Displays, stimulus: str, infer: str
    ) -> list[Statistic]:
        second = super().statistics(responses, displays, stimulus, infer)[1]
        return [second, *(Statistic(f"mean {name}", responses[name]) for name in self.columns[1:])]

    def calibration(self, response: np.ndarray) -> Iterator[tuple[View, Statistic]]:
        yield calibrated("observed proportion", response == self.values[1])
