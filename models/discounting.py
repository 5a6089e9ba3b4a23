"""Discounting: a trapezoid, or a slanted rectangle? The viewing angle is marginalized out.

    object, viewing angle → image → measurement

The image is a taper: the log ratio of the heights of its left and right sides.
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


def discounting(sigma: Array, prior: Array, taper: float, angle_sd: float, nearness: float) -> None:
    trapezoid = numpyro.sample("object", dist.Bernoulli(prior))
    angle = numpyro.sample(
        "viewing_angle", dist.TruncatedNormal(0.0, angle_sd, low=-90.0, high=90.0)
    )
    depth = nearness * jnp.sin(jnp.radians(angle))
    image = numpyro.deterministic(
        "stimulus", trapezoid * taper + jnp.log((1 + depth) / (1 - depth))
    )
    numpyro.sample("measurement", dist.Normal(image, sigma))


def past_half_the_taper(measurement: Array, taper: float) -> Array:
    return measurement - taper / 2


class Discounting(Observer):
    """Tell a trapezoid (1) from a rectangle (0) seen at an unknown angle.

    Parameters
    ----------
    taper
        The trapezoid's own taper, seen head on.
    angle_sd
        The spread of viewing angles, in degrees.
    nearness
        The object's half-width over its distance, which sets how much slant tapers the image.
    options
        Passed to `Observer`. A fitted `criterion` is measured from half the taper.
    """

    response_names = ("rectangle", "trapezoid")

    def __init__(
        self, taper: float = 0.4, angle_sd: float = 30.0, nearness: float = 0.25, **options: Any
    ) -> None:
        given = {"taper": taper, "angle_sd": angle_sd, "nearness": nearness}
        settings = {name: number(name, value, positive=True) for name, value in given.items()}
        if nearness >= 1:
            raise ValueError("nearness must be below 1, or the object would reach the eye.")
        priors = {"sigma": SIGMA, "prior": PRIOR}
        self.build(discounting, "object", priors, settings, options, past_half_the_taper)

    def scale(self, displays: Displays) -> Scale:
        return Scale(self.arguments["taper"] / 2)

    def check(self, trials: pd.DataFrame) -> None:
        stimuli, expected = columns.numbers(trials, "stimulus"), self.arguments["taper"]
        expected = max(expected, self.arguments["nearness"])
        check_spread(stimuli, expected, "0", "taper and nearness")
        taper, angle_sd, nearness = (self.arguments[n] for n in ("taper", "angle_sd", "nearness"))
        depth = nearness * np.sin(np.radians(min(4 * angle_sd, 90)))
        reach = max(np.log((1 + depth) / (1 - depth)), taper)
        remedy = "Set taper and nearness to those of the experiment."
        check_beliefs(self, stimuli, (0.0, taper), reach / 4, remedy)
