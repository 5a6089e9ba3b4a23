"""Cue combination: one source, measured through several senses.

    source → stimulus of each cue → measurement of each cue          ŝ = Σ Jᵢ xᵢ / Σ Jᵢ

The observer believes that the cues agree. The experimenter may put them in conflict.
"""

from dataclasses import replace
from typing import Any, Literal

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from observerzoo.models.toolkit import (
    PRIOR_MEAN,
    PRIOR_SD,
    SIGMA,
    Observer,
    one_of,
)


def cue_combination(
    set_size: int, sigma: Array, prior_mean: Any = 0.0, prior_sd: Any = 10.0
) -> None:
    source = numpyro.sample("source", dist.Normal(prior_mean, prior_sd))
    with numpyro.plate("cues", set_size):
        stimulus = numpyro.deterministic("stimulus", jnp.full(set_size, source))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def with_a_flat_prior(set_size: int, sigma: Array) -> None:
    """A prior 10,000 times wider than the noise has a hundred-millionth of a cue's weight."""
    cue_combination(set_size, sigma, 0.0, 1e4 * jnp.max(sigma))


def right_of_the_boundary(estimate: Array, estimate_sd: Array, boundary: Array) -> Array:
    """z, with p(source > boundary | x) = Φ(z). It rises with d, and is 0 where d is."""
    return (estimate - boundary) / estimate_sd


def unweighted_mean(measurement: Array) -> Array:
    return jnp.mean(measurement)


class CueCombination(Observer):
    """Combine cues by their reliability. Cue k is the column `stimulus_k`, blank where absent.

    Parameters
    ----------
    report
        A continuous "estimate", or a "choice": 1 if the source is above `boundary`.
    belief
        The observer's prior over the source: "flat", or "gaussian" with a fitted mean and SD.
    options
        Passed to `Observer`. A fitted `criterion` applies to the cues' unweighted mean.
    """

    usual_set_size = 2
    formulas = ("sigma ~ 0 + C(item)",)

    def __init__(
        self,
        report: Literal["estimate", "choice"] = "estimate",
        belief: Literal["flat", "gaussian"] = "flat",
        **options: Any,
    ) -> None:
        one_of("belief", belief, "flat", "gaussian")
        priors = {"sigma": SIGMA}
        if belief == "gaussian":
            priors |= {"prior_mean": PRIOR_MEAN, "prior_sd": PRIOR_SD}
        if (
            report == "choice"
            and options.get("criterion", "zero") == "zero"
            and "rule" not in options
        ):
            options["rule"] = right_of_the_boundary
            priors["boundary"] = replace(
                PRIOR_MEAN, about="what separates left from right", default=0.0
            )
        options["report"], believed = report, with_a_flat_prior if belief == "flat" else None
        self.build(cue_combination, "source", priors, {}, options, unweighted_mean, believed)
