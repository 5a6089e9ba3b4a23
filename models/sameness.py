"""Sameness judgement: are all N items the same?

same, centre, own values → stimuli → measurements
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
    check_beliefs,
    check_spread,
    columns,
    number,
)


def sameness(set_size: int, sigma: Array, prior: Array, spread: float, centre_sd: float) -> None:
    same = numpyro.sample("same", dist.Bernoulli(prior))
    centre = numpyro.sample("centre", dist.Normal(0.0, centre_sd))
    with numpyro.plate("items", set_size):
        own = numpyro.sample("own_value", dist.Normal(centre, spread))
        stimulus = numpyro.deterministic("stimulus", jnp.where(same, centre, own))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def anywhere(set_size: int, sigma: Array, prior: Array, spread: float) -> None:
    """So wide a belief changes d by under a millionth for centres within 1,000 spreads of 0."""
    sameness(set_size, sigma, prior, spread, 1e3 * spread)


def narrowness(measurement: Array) -> Array:
    return -jnp.ptp(measurement)


class Sameness(Observer):
    """Judge whether all items are the same (1) or differ (0).

    Parameters
    ----------
    spread
        The standard deviation of differing items around the display's centre.
    centre_sd
        The standard deviation of that centre around 0. Without it the observer believes that the
        centre could be anywhere, and simulated centres have an SD of three times `spread`.
    options
        Passed to `Observer`. A fitted `criterion` applies to minus the measurements' range.
    """

    response_names = ("different", "same")

    def __init__(
        self, spread: float = 10.0, centre_sd: float | None = None, **options: Any
    ) -> None:
        spread = number("spread", spread, positive=True)
        settings = {"spread": spread, "centre_sd": 3 * spread}
        if centre_sd is not None:
            settings["centre_sd"] = number("centre_sd", centre_sd, positive=True)
        priors, believed = {"sigma": SIGMA, "prior": PRIOR}, anywhere if centre_sd is None else None
        self.build(sameness, "same", priors, settings, options, narrowness, believed)

    def scale(self, displays: Displays) -> Scale:
        return Scale(self.arguments["spread"])

    def check(self, trials: pd.DataFrame) -> None:
        stimuli = columns.per_trial_or_item(trials, "stimulus").reshape(len(trials), -1)
        offsets = stimuli - np.nanmean(stimuli, 1, keepdims=True)
        differing = offsets[np.nanmax(offsets, 1) > 1e-6 * np.nanmax(np.abs(stimuli))]
        check_spread(differing, self.arguments["spread"], "their display's mean", "spread")
        if (sd := self.arguments["centre_sd"]) is not None:
            remedy = "Leave centre_sd out, for a flat belief, or centre the stimuli on 0."
            sd = np.hypot(sd, self.arguments["spread"])
            check_beliefs(self, np.nanmean(stimuli, 1), 0.0, sd, remedy)
