"""Predictive checks: statistics of the data beside those of replicated data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...models import columns, compiling, views
from .replications import Replications

_BINS = 8
_MOST_VALUES = 16


@compiling.in_double
def table(replications: Replications, conditions: list[str] | None = None) -> pd.DataFrame:
    """One row per point of every check, sliced by the fit's own conditions or by those given."""
    model, rows = replications.model, []
    conditions = [name for name in conditions or replications.conditions if name != "subject"]
    for task in model.tasks(replications.trials):
        own = {n: v[:, task.rows] if task.name else v for n, v in replications.responses.items()}
        for view, statistic in model.comparisons(task, own, conditions):
            rows += [
                {"task": task.name} | row if task.name else row for row in _rows(view, statistic)
            ]
    return pd.DataFrame(rows)


def can_slice(replications: Replications, name: str) -> bool:
    return name in replications.conditions or columns.has(replications.trials, name)


def _bins(x: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Each distinct value if there are few, else bins of equal counts: (centre, members)."""
    values, index = np.unique(x, return_inverse=True)
    if len(values) <= _MOST_VALUES or x.dtype.kind not in "iuf":
        yield from ((value, index == i) for i, value in enumerate(values))
        return
    index = np.searchsorted(np.quantile(x, np.linspace(0, 1, _BINS + 1)[1:-1]), x)
    yield from ((x[index == i].mean(), index == i) for i in np.unique(index))


def _rows(view: views.View, statistic: views.Statistic) -> Iterator[dict[str, Any]]:
    series = np.full(len(view.x), "") if view.series is None else view.series
    x = pd.Series(view.x).infer_objects().to_numpy()
    for label in np.unique(series):
        trials = np.flatnonzero((series == label) & ~pd.isna(x))
        for centre, members in _bins(x[trials]):
            values = statistic.reduce(statistic.values[:, trials[members]], axis=1)
            low, high = np.quantile(values[1:], [0.025, 0.975])
            place = {"statistic": statistic.label, "against": view.label, "series": str(label)}
            data = {"x": centre, "trials": members.sum(), "observed": values[0]}
            yield place | data | {"predicted": values[1:].mean(), "lower_95": low, "upper_95": high}
