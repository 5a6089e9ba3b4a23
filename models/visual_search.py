"""Visual search: is the target among these N items, and where?

target present → location → local presence → stimuli → measurements
"""

from dataclasses import replace
from typing import Any, Literal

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
    RelativeRule,
    Scale,
    Search,
    View,
    noise,
    one_of,
    wrap,
)


def visual_search(
    set_size: int,
    sigma: Array,
    prior: Array | float = 0.5,
    tau: Array | None = None,
    target: Array | float = 0.0,
    distractor: Array | float = 10.0,
    spread: float | None = None,
    shared: bool = False,
    period: float | None = None,
) -> None:
    """One trial. Without the last three settings, every distractor has one known value."""
    present = numpyro.sample("target_present", dist.Bernoulli(prior))
    location = numpyro.sample("location", dist.Categorical(jnp.ones(set_size) / set_size))
    distractor = distractors(distractor, spread, period, () if shared else (set_size,))
    with numpyro.plate("items", set_size):
        here = numpyro.deterministic("local_presence", present * (jnp.arange(set_size) == location))
        stimulus = numpyro.deterministic("stimulus", jnp.where(here, target, distractor))
        precision = 1 / sigma**2
        numpyro.sample("measurement", noise(stimulus, varying(precision, tau), period))


def distractors(mean: Any, spread: float | None, period: float | None, shape: Any) -> Any:
    """One known value, or values drawn around it. An infinite spread fills the circle."""
    if spread is None:
        return mean
    if period is not None and spread == np.inf:
        return numpyro.sample("distractors", dist.Uniform(-period / 2, period / 2).expand(shape))
    return numpyro.sample("distractors", noise(mean, spread**-2, period).expand(shape))


def varying(precision: Array, tau: Array | None) -> Any:
    """An item's precision J: as given, or gamma distributed with that mean and the scale tau."""
    if tau is None:
        return precision
    return numpyro.sample("precision", dist.Gamma(precision / tau, 1 / tau))


def max_of_measurements(
    measurement: Array, target: Array, distractor: Array, spread: float | None, period: float | None
) -> Array:
    """The most target-like measurement, whatever its reliability.

    That is the furthest towards the target when all distractors lie to one side, else the nearest.
    """
    if period is not None:
        return -jnp.min(jnp.abs(wrap(measurement - target, period)))
    if spread is not None:
        return -jnp.min(jnp.abs(measurement - target))
    return jnp.max((measurement - target) * jnp.sign(target - distractor))


def max_of_local_ratios(local_d: Array) -> Array:
    return jnp.max(local_d)


def sum_of_local_ratios(local_d: Array) -> Array:
    return jnp.sum(local_d)


RULES = {
    "max": max_of_local_ratios,
    "sum": sum_of_local_ratios,
    "max-measurement": max_of_measurements,
}

TAU = Parameter(
    lambda scale: dist.LogNormal(np.log(8 / scale**2), 2.0),
    "positive",
    "scale of the gamma distribution of precision, in 1/units²",
)


class VisualSearch(Observer):
    """Detect or localize a target among distractors.

    Parameters
    ----------
    target
        The target's value. A `target` column gives each trial its own.
    distractor
        The distractors' value (their mean, given a `spread`), or "uniform" over the circle.
    period
        None for Gaussian noise on a line; 180 for von Mises noise on orientation in degrees.
    precision
        "equal", or "variable": each item's precision is gamma distributed, and known.
    rule
        "optimal", or a rival with a fitted criterion: the "max" or "sum" of the local log
        likelihood ratios, or "max-measurement". Or a function, as for `Observer`; it sees
        measurements relative to the target.
    report
        "presence" (0 or 1), or the "location" of a target that is always present (from 1).
    spread, shared
        The distractors' standard deviation, and whether one drawn value serves them all.
    options
        Passed to `Observer`: `confidence`, `decision_noise`, `criterion`, `beliefs`, `priors`.
    """

    response_names = ("absent", "present")

    def __init__(
        self,
        target: float = 0.0,
        distractor: float | Literal["uniform"] = 10.0,
        period: float | None = None,
        precision: Literal["equal", "variable"] = "equal",
        rule: Literal["optimal", "max", "sum", "max-measurement"] = "optimal",
        report: Literal["presence", "location"] = "presence",
        spread: float | None = None,
        shared: bool = False,
        **options: Any,
    ) -> None:
        one_of("precision", precision, "equal", "variable")
        if not callable(rule):
            one_of("rule", rule, "optimal", *RULES)
        one_of("report", report, "presence", "location")
        one_of("shared", shared, True, False)
        self.search = search = Search.of(target, distractor, spread, shared, period)
        priors = {"sigma": SIGMA}
        settings = {"spread": search.spread, "shared": shared, "period": search.period}
        options["defaults"] = {"target": search.target, "distractor": search.distractor}
        if precision == "variable":
            priors["tau"], options["known"] = TAU, "precision"
        else:
            settings["tau"] = None
        if report == "location":
            one_of('With report="location", rule', rule, "optimal")
            settings["prior"], options["given"] = 0.5, {"target_present": 1}
        else:
            priors["prior"] = replace(PRIOR, about="belief that the target is present")
        if rule != "optimal":
            options["rule"] = RelativeRule(rule, search) if callable(rule) else RULES[rule]
            options.setdefault("criterion", "zero" if callable(rule) else "fixed")
        infer = "target_present" if report == "presence" else "location"
        self.build(visual_search, infer, priors, settings, options, max_of_measurements)

    def scale(self, displays: Displays) -> Scale:
        return Scale(self.search.scale(displays.trials))

    def prepare(self, trials: pd.DataFrame) -> pd.DataFrame:
        return self.search.filled_in(trials, self.response.names_an_item)

    def check(self, trials: pd.DataFrame) -> None:
        self.search.check(trials, self.response.names_an_item)

    def views(self, displays: Displays, conditions: list[str]) -> list[View]:
        return self.search.views(displays, conditions, self.response.names_an_item)
