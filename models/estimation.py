"""Estimation: what was the stimulus? The measurement is combined with a prior.

stimulus → measurement          p(s | x) ∝ p(x | s) p(s)
"""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from observerzoo.models.toolkit import (
    PRIOR_MEAN,
    PRIOR_SD,
    SIGMA,
    Observer,
    Parameter,
    check_beliefs,
    columns,
    numbers,
    one_of,
)

Numbers = tuple[float, ...]


def estimation(
    sigma: Array,
    prior_mean: Any,
    prior_sd: Any,
    weights: Numbers | None = None,
    weber: bool = False,
) -> None:
    """With `weights`, the prior is a mixture. With `weber`, sigma is a fraction of the stimulus."""
    if weights is not None:
        component = numpyro.sample("component", dist.Categorical(jnp.array(weights)))
        prior_mean, prior_sd = jnp.array(prior_mean)[component], jnp.array(prior_sd)[component]
    stimulus = numpyro.sample("stimulus", dist.Normal(prior_mean, prior_sd))
    numpyro.sample(
        "measurement", dist.Normal(stimulus, sigma * jnp.abs(stimulus) if weber else sigma)
    )


WEBER = Parameter(
    lambda _: dist.LogNormal(np.log(0.12), 0.75), "positive", "noise per unit of stimulus"
)


class Estimation(Observer):
    """Reproduce a stimulus.

    Parameters
    ----------
    noise
        "constant", or "weber": proportional to the stimulus, with `sigma` the Weber fraction.
    means, sds, weights
        A fixed mixture of Gaussians as the observer's prior. Without them the prior is one
        Gaussian, with the parameters `prior_mean` and `prior_sd`.
    options
        Passed to `Observer`: `readout`, `motor`, `response_range`, `response_step`, `rule`.
    """

    def __init__(
        self,
        noise: Literal["constant", "weber"] = "constant",
        means: Numbers | None = None,
        sds: Numbers | None = None,
        weights: Numbers | None = None,
        **options: Any,
    ) -> None:
        one_of("noise", noise, "constant", "weber")
        self.weber = noise == "weber"
        priors = {"sigma": WEBER if self.weber else SIGMA}
        settings: dict[str, Any] = {"weber": self.weber, "weights": None}
        if means is None and sds is None and weights is None:
            priors |= {"prior_mean": PRIOR_MEAN, "prior_sd": PRIOR_SD}
        else:
            means = numbers("means", means)
            weights = numbers("weights", weights or (1.0,) * len(means), len(means), positive=True)
            settings["weights"] = tuple(np.divide(weights, sum(weights)).tolist())
            settings |= {
                "prior_mean": means,
                "prior_sd": numbers("sds", sds, len(means), positive=True),
            }
        self.build(estimation, "stimulus", priors, settings, options)

    def prepare(self, trials: pd.DataFrame) -> pd.DataFrame:
        if self.weber and (wrong := columns.numbers(trials, "stimulus") <= 0).any():
            columns.refuse(
                trials, wrong, "Weber noise needs a stimulus above 0. Use constant noise."
            )
        return trials

    def check(self, trials: pd.DataFrame) -> None:
        if (means := self.arguments["means"]) is not None:
            remedy = "Set means and sds, in the table's units."
            stimuli = columns.numbers(trials, "stimulus")
            check_beliefs(self, stimuli, means, self.arguments["sds"], remedy)
