"""Causal inference: do two cues come from one source, or from two?

common, source, own sources → stimuli → measurements
"""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from observerzoo.models.toolkit import (
    PRIOR,
    SIGMA,
    Observer,
    check_beliefs,
    check_spread,
    columns,
    number,
)


def causal_inference(sigma: Array, prior: Array, spread: float) -> None:
    common = numpyro.sample("common", dist.Bernoulli(prior))
    source = numpyro.sample("source", dist.Normal(0.0, spread))
    with numpyro.plate("cues", 2):
        own = numpyro.sample("own_source", dist.Normal(0.0, spread))
        stimulus = numpyro.deterministic("stimulus", jnp.where(common, source, own))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def closeness(measurement: Array) -> Array:
    return -jnp.abs(measurement[0] - measurement[1])


class CausalInference(Observer):
    """Judge whether the cues `stimulus_1` and `stimulus_2` share a source (1) or not (0).

    Parameters
    ----------
    spread
        The standard deviation of sources around 0.
    options
        Passed to `Observer`. A fitted `criterion` applies to minus the gap between the cues.
    """

    response_names = ("two sources", "one source")

    def __init__(self, spread: float = 15.0, **options: Any) -> None:
        settings = {"spread": number("spread", spread, positive=True)}
        self.build(
            causal_inference,
            "common",
            {"sigma": SIGMA, "prior": PRIOR},
            settings,
            options,
            closeness,
        )

    def check(self, trials: pd.DataFrame) -> None:
        stimuli = columns.per_trial_or_item(trials, "stimulus")
        check_spread(stimuli, self.arguments["spread"], "0", "spread")
        remedy = "Centre the stimuli on 0, or raise spread."
        check_beliefs(self, stimuli.ravel(), 0.0, self.arguments["spread"], remedy)
