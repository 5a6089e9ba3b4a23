"""Predictive checks: statistics of the data beside those of replicated data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..models import Observer, columns
from ..models.compiling import in_double
from ..models.noises import wrap
from ..models.table import Displays
from ..models.views import View
from .replications import Replications

_BINS = 8
_MOST_VALUES = 16
CALIBRATION = "predicted probability"


class Statistic(NamedTuple):
    label: str
    values: np.ndarray
    """[1 + draw, trial]: the data first, then each replication."""
    reduce: Callable[..., np.ndarray] = np.mean


@in_double
def table(replications: Replications, conditions: list[str] | None = None) -> pd.DataFrame:
    """One row per point of every check, sliced by the fit's own conditions or by those given."""
    model, responses = replications.model, replications.responses
    displays = model.displays(replications.trials)
    if (period := model.definition.setup.mind.period) is not None:
        # The equal angle nearest to the stimulus, so that no mean straddles the circle's cut.
        stimulus = displays.column(model.definition.setup.world.stimulus[0])
        stimulus = stimulus.reshape(len(stimulus), -1)[:, 0]
        responses = {"response": stimulus + wrap(responses["response"] - stimulus, period)}
    conditions = [name for name in conditions or replications.conditions if name != "subject"]
    views = model.views(displays, conditions) or [
        View("all trials", np.zeros(len(displays.trials)))
    ]
    pairs = [(view, s) for s in _statistics(model, displays, responses) for view in views]
    rows = [row for view, statistic in pairs for row in _rows(view, statistic)]
    return pd.DataFrame(rows + _calibration(model, responses["response"]))


def can_slice(replications: Replications, name: str) -> bool:
    return name in replications.conditions or columns.has(replications.trials, name)


def _statistics(model: Observer, displays: Displays, responses: Any) -> list[Statistic]:
    coding, response = model.coding, responses["response"]
    if coding.report == "estimate":
        return [
            Statistic("mean response", response),
            Statistic("SD of responses", response, np.std),
        ]
    if coding.report == "item":
        truth = displays.trials.get(model.definition.setup.mind.infer)
        if truth is None:
            return [Statistic("proportion choosing item 1", response == 1)]
        return [Statistic("proportion correct", response == truth.to_numpy())]
    counts = coding.counts(displays.set_size)
    values = coding.values if counts is None else coding.values[0] + np.arange(counts.max())
    names = [f"“{name}”" for name in coding.names] or [f"response {v}" for v in values]
    found = [
        Statistic(f"proportion {name}", response == value)
        for name, value in zip(names, values, strict=True)
    ]
    if coding.report == "class":
        return found
    return found[1:] + [
        Statistic("mean confidence", r) for n, r in responses.items() if n == "confidence"
    ]


def _bins(x: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Each distinct value if there are few, else bins of equal counts: (centre, members)."""
    values, index = np.unique(x, return_inverse=True)
    if len(values) <= _MOST_VALUES or x.dtype.kind not in "iuf":
        yield from ((value, index == i) for i, value in enumerate(values))
        return
    index = np.searchsorted(np.quantile(x, np.linspace(0, 1, _BINS + 1)[1:-1]), x)
    yield from ((x[index == i].mean(), index == i) for i in np.unique(index))


def _rows(view: View, statistic: Statistic) -> Iterator[dict[str, Any]]:
    series = np.full(len(view.x), "") if view.series is None else view.series
    x = pd.Series(view.x).infer_objects().to_numpy()
    for label in np.unique(series):
        trials = np.flatnonzero((series == label) & ~pd.isna(x))
        for centre, members in _bins(x[trials]):
            values = statistic.reduce(statistic.values[:, trials[members]], axis=1)
            yield _row(statistic.label, view.label, str(label), centre, members.sum(), values)


def _row(
    statistic: str, against: str, series: str, x: Any, count: int, values: Any
) -> dict[str, Any]:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    place = {"statistic": statistic, "against": against, "series": series, "x": x, "trials": count}
    return place | {
        "observed": values[0],
        "predicted": values[1:].mean(),
        "lower_95": low,
        "upper_95": high,
    }


def _calibration(model: Observer, response: np.ndarray) -> list[dict[str, Any]]:
    """Whether things happen as often as the model says that they will."""
    if model.coding.report == "estimate":
        levels = np.linspace(0.05, 0.95, 10)
        below = [response <= q for q in np.quantile(response[1:], levels, axis=0)]
        label = "proportion below that quantile"
        return [_row(label, CALIBRATION, "", b[1:].mean(), b.shape[1], b.mean(1)) for b in below]
    if model.coding.report == "choice":
        event, label = response == model.coding.values[1], "observed proportion"
    else:
        values = np.unique(response)
        likeliest = values[np.argmax([(response[1:] == v).sum(0) for v in values], axis=0)]
        event, label = response == likeliest, "proportion giving the likeliest response"
    # Bins from one half of the draws and bands from the other, or the bands would be flattered.
    chance = event[1::2].mean(0)
    return list(_rows(View(CALIBRATION, chance), Statistic(label, event[::2])))
