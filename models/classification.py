"""Classification: which class did the stimulus come from? It is ambiguous even without noise.

category → stimulus → measurement          p(x | C) = ∫ p(x | s) p(s | C) ds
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
    Parameter,
    Scale,
    check_beliefs,
    check_spread,
    columns,
    numbers,
)

Numbers = tuple[float, ...]


def classification(sigma: Array, prior: Array, means: Numbers, sds: Numbers) -> None:
    """`prior` is the belief in class 1. The other classes share the rest equally."""
    rates = jnp.full(len(means), (1 - prior) / (len(means) - 1)).at[1].set(prior)
    category = numpyro.sample("category", dist.Categorical(rates))
    stimulus = numpyro.sample(
        "stimulus", dist.Normal(jnp.array(means)[category], jnp.array(sds)[category])
    )
    numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def past_the_boundary(measurement: Array, means: Numbers, sds: Numbers) -> Array:
    """How far a measurement lies towards class 1 from where the two classes' densities cross."""
    if sds[0] == sds[1]:
        return (measurement - np.mean(means)) * np.sign(means[1] - means[0])
    precision = np.array([1, -1]) / np.square(sds)
    centre = precision @ means / precision.sum()
    height = precision @ np.square(np.subtract(means, centre)) + 2 * np.log(sds[0] / sds[1])
    return (jnp.abs(measurement - centre) - np.sqrt(-height / precision.sum())) * np.sign(
        precision.sum()
    )


class Classification(Observer):
    """Assign a stimulus to one of two or more Gaussian classes.

    Parameters
    ----------
    means, sds
        Each class's mean and standard deviation. Classes are numbered from 0.
    options
        Passed to `Observer`. A fitted `criterion` is measured from the noise-free boundary.
    """

    def __init__(
        self, means: Numbers = (-4.0, 4.0), sds: Numbers = (5.0, 5.0), **options: Any
    ) -> None:
        self.means = means = numbers("means", means)
        self.sds = sds = numbers("sds", sds, count=len(means), positive=True)
        if len(set(zip(means, sds, strict=True))) < max(2, len(means)):
            raise ValueError("Give two or more classes that differ in their means or their sds.")
        prior = Parameter(
            lambda _: dist.Beta(4.0, 4.0 * (len(means) - 1)),
            "probability",
            PRIOR.about,
            1 / len(means),
        )
        priors = {"sigma": SIGMA, "prior": prior}
        self.build(
            classification,
            "category",
            priors,
            {"means": means, "sds": sds},
            options,
            past_the_boundary,
        )

    def scale(self, displays: Displays) -> Scale:
        return Scale(np.sqrt(np.var(self.means) + np.mean(np.square(self.sds))))

    def check(self, trials: pd.DataFrame) -> None:
        centre, expected = np.mean(self.means), self.scale(self.displays(trials))
        offsets = columns.numbers(trials, "stimulus") - centre
        check_spread(offsets, expected, f"{centre:g}", "means and sds")
        remedy = "Set means and sds to the classes that the subject learnt."
        check_beliefs(self, offsets + centre, self.means, self.sds, remedy)
