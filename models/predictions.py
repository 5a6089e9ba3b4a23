"""What an observer with given parameters does on given trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from . import binding, columns
from .behaviour.responses import Reproductions
from .behaviour.sobol import Sobol
from .experiment import respond
from .program import Program

if TYPE_CHECKING:
    from .observer import Observer

_FINE = 2


def probability(model: "Observer", trials: pd.DataFrame, given: Mapping[str, Any]) -> np.ndarray:
    if model.coding.report == "estimate":
        raise ValueError("This model's response is continuous. Call response_density instead.")
    displays = model.displays(trials)
    experiment, levels = binding.at_values(model, displays, given)
    return model.coding.by_column(experiment.converged(levels), displays)


def _reproductions(
    model: "Observer", trials: pd.DataFrame, given: Mapping[str, Any]
) -> Reproductions:
    if model.coding.report != "estimate":
        raise ValueError("This model's response is a choice. Call response_probability instead.")
    experiment, levels = binding.at_values(model, model.displays(trials), given)
    return respond(experiment.behaviour(1 if experiment.route is Sobol else _FINE), levels)


def density(
    model: "Observer", trials: pd.DataFrame, values: Any, given: Mapping[str, Any]
) -> np.ndarray:
    values = np.atleast_1d(np.asarray(values, float))
    values = np.broadcast_to(values, (len(trials), values.shape[-1]))
    log_density = jax.lax.map(_reproductions(model, trials, given).log_prob, values.T)
    return np.exp(np.asarray(log_density).T) / (model.definition.response_step or 1)


def table(model: "Observer", trials: pd.DataFrame, given: Mapping[str, Any]) -> pd.DataFrame:
    if model.coding.report == "estimate":
        mean, sd = jax.device_get(_reproductions(model, trials, given).moments())
        return trials.assign(response_mean=mean, response_sd=sd)
    return model.coding.with_probabilities(trials, probability(model, trials, given))


def truth(model: "Observer", trials: pd.DataFrame) -> np.ndarray:
    """Whether the second response is the correct one: [trial]."""
    name, (first, second) = model.definition.setup.mind.infer, model.coding.values
    return columns.whole_numbers(trials, name, first, second, f"{first} or {second}") == second


def roc(
    model: "Observer", trials: pd.DataFrame, points: int, given: Mapping[str, Any]
) -> pd.DataFrame:
    if model.coding.report != "choice":
        raise ValueError("An ROC curve needs a choice between two responses.")
    displays = model.displays(trials)
    signal = truth(model, displays.trials)
    if signal.all() or not signal.any():
        raise ValueError("An ROC curve needs trials with each of the two correct responses.")
    experiment, levels = binding.at_values(model, displays, given)
    mind = experiment.setup.mind
    assert mind.criteria is not None
    unit = model.scale(displays) if mind.criteria.function.in_stimulus_units else 1.0  # type: ignore[attr-defined]
    shifts = unit * 0.3 * np.sinh(np.linspace(-4, 4, points // 2 * 2 + 1))
    swept = replace(mind, criteria=_Swept(mind.criteria.function, shifts=tuple(shifts)))
    experiment = replace(experiment, setup=replace(experiment.setup, mind=swept))
    lapse = levels["lapse"][experiment.design.index["lapse"], None]
    attentive = {**levels, "lapse": 0 * levels["lapse"]}
    below = np.cumsum(respond(experiment.behaviour(1), attentive).probability, axis=1)[:, :-1]
    yes = (1 - lapse) * (1 - np.asarray(below)) + lapse / 2
    rates = {"false_alarm_rate": yes[~signal].mean(0), "hit_rate": yes[signal].mean(0)}
    return pd.DataFrame({"shift": shifts, **rates})


@dataclass(frozen=True)
class _Swept(Program):
    """The choice criterion, moved by each of `shifts`."""

    shifts: tuple[float, ...] = ()

    def __call__(self, arguments: Any) -> Array:
        criteria = super().__call__(arguments)
        return criteria[len(criteria) // 2] + np.array(self.shifts)
