"""A continuous response, on a line or on a circle."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from ..generative.noises import concentration, wrap
from ..trials import columns
from ..trials.displays import Displays
from ..trials.views import CALIBRATION, Statistic, View
from .reproductions import Mixture, Reproductions, in_span, perturbed
from .response import Columns, Response, Span, Trials


@dataclass(frozen=True)
class Estimate(Response):
    """The decision variable with motor noise. A lapse is uniform over a range."""

    continuous: ClassVar[bool] = True
    options: ClassVar[tuple[str, ...]] = ("readout", "motor", "response_range", "response_step")

    period: float | None = None
    middle: float = 0.0
    """Of the observer's prior, opposite which a circle is cut."""
    limits: Span | None = None
    """Of lapses, if they were stated."""
    step: float = 0.0
    """The grain that responses are recorded in; 0 if they are exact."""

    @property
    def scoring(self) -> Any:
        return "estimate", self.step

    def span(self, stimuli: np.ndarray, displays: Displays) -> Span:
        if self.limits:
            return self.limits
        if (period := self.period) is not None:
            # The whole circle, cut where the prior cuts it, or else as the stimuli are written.
            inside = np.abs(stimuli - self.middle).max() <= period / 2
            middle = self.middle if inside else period / 2 * (stimuli.min() >= 0)
            return middle - period / 2, middle + period / 2
        if "response" in displays.trials:
            stimuli = np.append(stimuli, columns.numbers(displays.trials, "response", blanks=True))
        low, high = float(np.nanmin(stimuli)), float(np.nanmax(stimuli))
        margin = 0.0 if high > low else abs(low) or 1.0
        return low - margin, high + margin

    def read(self, displays: Displays) -> np.ndarray:
        return columns.numbers(displays.trials, "response")

    def write(self, number: np.ndarray, displays: Displays) -> dict[str, np.ndarray]:
        return {"response": number}

    def recorded(self, response: Any) -> Any:
        return (response / self.step).round() * self.step if self.step else response

    def decide(self, variable: Array, thresholds: Array, noise: Any, z: Array) -> Array:
        return perturbed(variable, noise, self.period, z)

    def decide_plainly(
        self, variable: np.ndarray, thresholds: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        if self.period is None:
            return variable + noise * rng.normal(size=len(variable))
        unit = self.period / (2 * np.pi)
        return variable + unit * rng.vonmises(
            0, concentration((unit / np.maximum(noise, 1e-9)) ** 2)
        )

    def with_lapses(
        self, response: np.ndarray, lapsed: np.ndarray, set_size: Any, span: Span, rng: Any
    ) -> np.ndarray:
        response = np.where(lapsed, rng.uniform(*span, response.shape), response)
        return in_span(response, span, self.period)

    def distribution(self, result: Any, trials: Trials) -> Reproductions:
        mixture = Mixture(*(part[trials.kind] for part in result))
        return Reproductions(mixture, trials.lapse, trials.span, self.step, self.period)

    def predicted(self, expected: Any, displays: Displays, span: Span) -> dict[str, np.ndarray]:
        first, second = jax.device_get(expected).T
        if self.period is None:
            mean, variance = span[0] + first, second - first**2
        else:
            log_vector, unit = np.log(first + 1j * second), self.period / (2 * np.pi)
            mean = in_span(unit * log_vector.imag, span, self.period)
            variance = -2 * unit**2 * log_vector.real
        return {"response_mean": mean, "response_sd": np.sqrt(np.maximum(variance, 0))}

    def statistics(
        self, responses: Columns, displays: Displays, stimulus: str, infer: str
    ) -> list[Statistic]:
        response = responses["response"]
        if self.period is not None:
            # The equal angle nearest to the stimulus, so that no mean straddles the circle's cut.
            shown = displays.column(stimulus).reshape(len(displays.trials), -1)[:, 0]
            response = shown + wrap(response - shown, self.period)
        return [
            Statistic("mean response", response),
            Statistic("SD of responses", response, np.std),
        ]

    def calibration(self, response: np.ndarray) -> Iterator[tuple[View, Statistic]]:
        for quantile in np.quantile(response[1:], np.linspace(0.05, 0.95, 10), axis=0):
            below = response <= quantile
            view = View(CALIBRATION, np.full(len(quantile), below[1:].mean()))
            yield view, Statistic("proportion below that quantile", below)
