"""What an observer with given parameters does on given trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from . import binding, columns, refinement
from .behaviour.items import Items
from .behaviour.responses import Behaviour
from .experiment import respond
from .program import Program

if TYPE_CHECKING:
    from .observer import Observer

_FIRST_SHIFT = "first shift"
_ROC_TOLERANCE = 2e-3


def probability(model: "Observer", trials: pd.DataFrame, given: Mapping[str, Any]) -> np.ndarray:
    if model.coding.report == "estimate":
        raise ValueError("This model's response is continuous. Call response_density instead.")
    displays = model.displays(trials)
    found = refinement.probabilities(*binding.at_values(model, displays, given))
    return model.coding.by_column(found.values, displays)


def _estimates(
    model: "Observer", trials: pd.DataFrame, values: np.ndarray, given: Mapping[str, Any]
) -> np.ndarray:
    if model.coding.report != "estimate":
        raise ValueError("This model's response is a choice. Call response_probability instead.")
    experiment, levels = binding.at_values(model, model.displays(trials), given)
    values = np.broadcast_to(values, (len(trials), values.shape[-1]))
    return refinement.estimates(experiment, levels, values).values


def density(
    model: "Observer", trials: pd.DataFrame, values: Any, given: Mapping[str, Any]
) -> np.ndarray:
    found = _estimates(model, trials, np.atleast_1d(np.asarray(values, float)), given)
    return np.exp(found[:, 2:]) / (model.definition.response_step or 1)


def table(model: "Observer", trials: pd.DataFrame, given: Mapping[str, Any]) -> pd.DataFrame:
    if model.coding.report == "estimate":
        mean, sd = _estimates(model, trials, np.zeros(0), given).T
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
    experiment = refinement.probabilities(experiment, levels, 0, 10 * _ROC_TOLERANCE).experiment
    mind, design = experiment.setup.mind, experiment.design
    assert mind.criteria is not None
    unit = model.scale(displays) if mind.criteria.function.in_stimulus_units else 1.0  # type: ignore[attr-defined]
    count = points // 2 * 2 + 1
    # Items take memory for each criterion, so they are given one at a time.
    together = 1 if experiment.route is Items else count
    swept = _Swept(mind.criteria.function, unit=float(unit), count=count, together=together)
    experiment = replace(
        experiment,
        setup=replace(experiment.setup, mind=replace(mind, criteria=swept)),
        design=replace(design, index={**design.index, _FIRST_SHIFT: 0 * design.set_size}),
        reference={**experiment.reference, _FIRST_SHIFT: np.zeros(1)},
    )
    attentive = {**levels, "lapse": 0 * levels["lapse"]}

    def above(behaviour: Behaviour, _: np.ndarray) -> np.ndarray:
        """P(variable > each criterion): [trial, shift]."""
        firsts = np.arange(0.0, count, together)[:, None]
        each = [
            respond(behaviour, {**attentive, _FIRST_SHIFT: i}, count).probability for i in firsts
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
