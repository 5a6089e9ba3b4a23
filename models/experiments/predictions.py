"""What an observer with given parameters does on given trials."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from ..behaviour.behaviour import Behaviour
from ..behaviour.items import Items
from ..generative.program import Program
from ..responses import Category, Choice, Estimate
from ..trials import columns
from . import refinement
from .task import Task

_FIRST_SHIFT = "first shift"
_ROC_TOLERANCE = 2e-3


def probability(task: Task, given: Mapping[str, Any]) -> np.ndarray:
    if not isinstance(task.response, Category):
        raise ValueError("This model's response is continuous. Call response_density instead.")
    return task.response.by_column(refinement.probabilities(*task.at(given)).values, task.displays)


def density(task: Task, values: Any, given: Mapping[str, Any]) -> np.ndarray:
    if not isinstance(task.response, Estimate):
        raise ValueError("This model's response is a choice. Call response_probability instead.")
    values = np.atleast_1d(np.asarray(values, float))
    values = np.broadcast_to(values, (len(task.rows), values.shape[-1]))
    found = refinement.estimates(*task.at(given), values).values
    return np.exp(found[:, 2:]) / (task.response.step or 1)


def log_likelihood(task: Task, given: Mapping[str, Any]) -> np.ndarray:
    response = task.read()
    if task.response.continuous:
        return refinement.estimates(*task.at(given), response[:, None]).values[:, 2]
    found = refinement.probabilities(*task.at(given), logs=True)
    chance, floor = found.values[np.arange(len(response)), response], found.experiment.route.floor
    if count := np.sum(chance < 3 * floor):
        warnings.warn(
            f"{count} response(s) have a probability below about {floor:g}, too small to compute,"
            " so their log-likelihoods are only upper bounds. Give a lapse rate above 0.",
            stacklevel=5,
        )
    return np.log(chance)


def table(task: Task, given: Mapping[str, Any]) -> pd.DataFrame:
    if task.response.continuous:
        mean, sd = refinement.estimates(*task.at(given), np.zeros((len(task.rows), 0))).values.T
        return task.trials.assign(response_mean=mean, response_sd=sd)
    chances = refinement.probabilities(*task.at(given)).values
    return task.trials.assign(**task.response.predicted(chances, task.displays, task.span))


def roc(task: Task, points: int, given: Mapping[str, Any]) -> pd.DataFrame:
    if not isinstance(task.response, Choice):
        raise ValueError("An ROC curve needs a choice between two responses.")
    name, (first, second) = task.definition.integrand.decision.infer, task.response.values
    correct = columns.whole_numbers(
        task.displays.trials, name, first, second, f"{first} or {second}"
    )
    signal = correct == second
    if signal.all() or not signal.any():
        raise ValueError("An ROC curve needs trials with each of the two correct responses.")
    experiment, levels = task.at(given)
    experiment = refinement.probabilities(experiment, levels, 0, 10 * _ROC_TOLERANCE).experiment
    decision, design = experiment.integrand.decision, experiment.design
    assert decision.criteria is not None
    unit = task.scale if decision.criteria.function.in_stimulus_units else 1.0  # type: ignore[attr-defined]
    count = points // 2 * 2 + 1
    # Items take memory for each criterion, so they are given one at a time.
    together = 1 if experiment.route is Items else count
    swept = _Swept(decision.criteria.function, unit=float(unit), count=count, together=together)
    experiment = replace(
        experiment,
        integrand=replace(experiment.integrand, decision=replace(decision, criteria=swept)),
        design=replace(design, index={**design.index, _FIRST_SHIFT: 0 * design.set_size}),
        typical={**experiment.typical, _FIRST_SHIFT: np.zeros(1)},
    )
    attentive = {**levels, "lapse": 0 * levels["lapse"]}

    def above(behaviour: Behaviour, _: np.ndarray) -> np.ndarray:
        """P(variable > each criterion): [trial, shift]."""
        firsts = np.arange(0.0, count, together)[:, None]
        each = [
            behaviour.compiled({**attentive, _FIRST_SHIFT: i}, count).probability for i in firsts
        ]
        return np.hstack(
            [1 - np.cumsum(chances, axis=1)[:, :-1] for chances in map(np.asarray, each)]
        )

    def change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Of the rates, and so the same for every trial."""
        return np.full(
            len(new), np.abs([(new - old)[rows].mean(0) for rows in (signal, ~signal)]).max()
        )

    found = refinement.refine(experiment, refinement.Quantity(above, change), 0, _ROC_TOLERANCE)
    lapse = levels["lapse"][design.index["lapse"], None]
    yes = (1 - lapse) * found.values + lapse / 2
    rates = {"false_alarm_rate": yes[~signal].mean(0), "hit_rate": yes[signal].mean(0)}
    return pd.DataFrame({"shift": swept.shifts, **rates})


@dataclass(frozen=True)
class _Swept(Program):
    """The choice criterion, moved by some of `shifts`, starting from the one that is asked for."""

    unit: float = 1.0
    count: int = 1
    together: int = 1

    @property
    def shifts(self) -> np.ndarray:
        return (
            self.unit
            * 0.3
            * np.sinh(4 * np.arange(1 - self.count, self.count, 2) / max(self.count - 1, 1))
        )

    def __call__(self, arguments: Any) -> Array:
        criteria = super().__call__(arguments)
        which = jnp.asarray(arguments[_FIRST_SHIFT]).astype(int) + np.arange(self.together)
        return criteria[len(criteria) // 2] + jnp.asarray(self.shifts)[which]
