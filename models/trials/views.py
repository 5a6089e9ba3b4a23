"""Ways to slice an experiment's trials, for plotting behaviour against what was shown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .displays import Displays

CALIBRATION = "predicted probability"
"""The label of the view that checks whether things happen as often as predicted."""


class View(NamedTuple):
    """Behaviour is averaged over trials of similar `x`, one curve per `series`."""

    label: str
    x: np.ndarray
    """[trial]: numbers or labels. Trials where it is NaN are left out."""
    series: np.ndarray | None = None
    """[trial]: labels."""


class Statistic(NamedTuple):
    """Something about the responses, which a predictive check reduces over groups of trials."""

    label: str
    values: np.ndarray
    """[1 + draw, trial]: the data first, then each replication."""
    reduce: Callable[..., np.ndarray] = np.mean


def named(name: str, values: np.ndarray) -> np.ndarray:
    """Series labels such as "difficulty 2": [trial]."""
    distinct, index = np.unique(values, return_inverse=True)
    return np.array([f"{name} {v:g}" if isinstance(v, float) else f"{name} {v}" for v in distinct])[
        index
    ]


def default_views(names: tuple[str, ...], displays: Displays, conditions: list[str]) -> list[View]:
    """Behaviour against each stimulus, or against a display's mean and range, per condition."""
    axes = {}
    for name in names:
        values = displays.column(name)
        if values.ndim == 1 or values.shape[1] == 1:
            axes[name] = values.ravel()
        else:
            values = np.where(displays.shown, values, np.nan)
            axes[f"mean {name}"] = np.nanmean(values, 1)
            axes[f"range of {name}"] = np.nanmax(values, 1) - np.nanmin(values, 1)
    if len(names) == 2:
        change = displays.column(names[1]) - displays.column(names[0])
        if change.ndim > 1:
            change = np.abs(change * displays.shown).max(1)
        axes = {f"{names[1]} − {names[0]}": change, **axes}
    series = None
    for name in [*conditions, "set_size"]:
        values = displays.labels(name)
        if series is None and values.ndim == 1 and 1 < len(np.unique(values)) <= 8:
            series = named(name, values)
    return [View(label, x, series) for label, x in axes.items() if np.ptp(x)]
