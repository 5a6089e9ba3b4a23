"""Discrimination: which of two known stimuli was shown?

category → measurement          d = log likelihood ratio + log prior ratio
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from observerzoo.models.toolkit import (
    PRIOR,
    SIGMA,
    Displays,
    Observer,
    Scale,
    columns,
    numbers,
)


def discrimination(sigma: Array, prior: Array, stimuli: tuple[float, float]) -> None:
    category = numpyro.sample("category", dist.Bernoulli(prior))
    stimulus = numpyro.deterministic("stimulus", jnp.array(stimuli)[category])
    numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def past_the_midpoint(measurement: Array, stimuli: tuple[float, float]) -> Array:
    return (measurement - np.mean(stimuli)) * np.sign(stimuli[1] - stimuli[0])


class Discrimination(Observer):
    """Tell two stimuli apart.

    Parameters
    ----------
    stimuli
        The stimulus for response 0, and that for response 1.
    options
        Passed to `Observer`. A fitted `criterion` is measured from the stimuli's midpoint.
    """

    def __init__(self, stimuli: tuple[float, float] = (-1.0, 1.0), **options: Any) -> None:
        self.stimuli = numbers("stimuli", stimuli, count=2)
        if self.stimuli[0] == self.stimuli[1]:
            raise ValueError("The two stimuli are the same. Set them apart.")
        priors = {"sigma": SIGMA, "prior": PRIOR}
        self.build(
            discrimination,
            "category",
            priors,
            {"stimuli": self.stimuli},
            options,
            past_the_midpoint,
        )

    def scale(self, displays: Displays) -> Scale:
        return Scale(abs(self.stimuli[1] - self.stimuli[0]))

    def prepare(self, trials: pd.DataFrame) -> pd.DataFrame:
        if "stimulus" in trials or "category" not in trials:
            return trials
        category = columns.whole_numbers(trials, "category", 0, 1, "0 or 1")
        return trials.assign(stimulus=np.array(self.stimuli)[category])

    def check(self, trials: pd.DataFrame) -> None:
        stimulus = columns.numbers(self.prepare(trials), "stimulus")
        # Psychometric experiments show many levels, so only a gross mismatch is a mistake.
        offset = np.abs(stimulus - np.mean(self.stimuli)) / np.ptp(self.stimuli)
        if offset.max() < 0.1 or offset.min() > 5:
            raise ValueError(
                f"The stimuli run from {stimulus.min():g} to {stimulus.max():g}, far from the"
                f" model's {self.stimuli}. Set stimuli, in the table's units."
            )
