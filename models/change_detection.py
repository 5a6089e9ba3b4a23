"""Change detection: did one of N orientations change between two displays?

change, location, old and new values → before, after → a measurement of each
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
    View,
    check_spread,
    columns,
    named,
    noise,
    number,
    wrap,
)


def change_detection(set_size: int, sigma: Array, prior: Array, period: float) -> None:
    change = numpyro.sample("change", dist.Bernoulli(prior))
    location = numpyro.sample("location", dist.Categorical(jnp.ones(set_size) / set_size))
    with numpyro.plate("items", set_size):
        before = numpyro.sample("before", dist.Uniform(-period / 2, period / 2))
        new = numpyro.sample("new_value", dist.Uniform(-period / 2, period / 2))
        changed = change * (jnp.arange(set_size) == location)
        after = numpyro.deterministic("after", jnp.where(changed, new, before))
        numpyro.sample("memory", noise(before, sigma**-2, period))
        numpyro.sample("measurement", noise(after, sigma**-2, period))


def largest_difference(memory: Array, measurement: Array, period: float) -> Array:
    return jnp.max(jnp.abs(wrap(measurement - memory, period)))


class ChangeDetection(Observer):
    """Report a change (1) or none (0) between `before_1 …` and `after_1 …`.

    Parameters
    ----------
    period
        The circle's length: 180 for orientation in degrees.
    options
        Passed to `Observer`. A fitted `criterion` applies to the largest measured difference.
    """

    response_names = ("no change", "change")

    def __init__(self, period: float = 180.0, **options: Any) -> None:
        self.period = number("period", period, positive=True)
        options |= {"stimulus": ("before", "after"), "measurement": ("memory", "measurement")}
        priors = {"sigma": SIGMA, "prior": PRIOR}
        self.build(
            change_detection, "change", priors, {"period": self.period}, options, largest_difference
        )

    def scale(self, displays: Displays) -> Scale:
        return Scale(self.period / 8)

    def views(self, displays: Displays, conditions: list[str]) -> list[View]:
        difference = wrap(displays.column("after") - displays.column("before"), self.period)
        size = np.abs(difference.reshape(len(difference), -1)).max(1)
        return [View("size of the change", size, named("set size", displays.set_size))]

    def check(self, trials: pd.DataFrame) -> None:
        before = columns.per_trial_or_item(trials, "before")
        offsets = before - np.nanmean(before)
        check_spread(offsets, self.period / np.sqrt(12), "their mean", "period")
