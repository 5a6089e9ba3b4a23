"""Differences between conditions, in natural units."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...models import columns
from ..regression.variables import labelled_draws

_MOST_CROSSED = 8
_COLUMNS = ["mean", "sd", "lower_95", "upper_95", "p_positive"]
_RATIO = ["ratio", "ratio_lower_95", "ratio_upper_95"]


def table(
    posterior: Any, parameters: Iterable[str], pairs: Sequence[tuple[str, str]] | None
) -> pd.DataFrame:
    """Without `pairs` of labels: every two of a parameter's conditions, or neighbours if many."""
    draws = labelled_draws(posterior)
    if pairs is None:
        pairs = []
        for name in parameters:
            own = [label for label in draws if label.startswith(f"{name}[")]
            few = len(own) <= _MOST_CROSSED
            ordered = itertools.combinations(own, 2) if few else itertools.pairwise(own)
            pairs += [(later, earlier) for earlier, later in ordered]
    rows = {}
    for first, second in pairs:
        for label in {first, second} - draws.keys():
            raise ValueError(f"The fit reports no '{label}'. {columns.suggest(label, draws)}")
        a, b = draws[first], draws[second]
        gap, positive = a - b, min(a.min(), b.min()) > 0
        ratio = np.quantile(a / b, [0.5, 0.025, 0.975]) if positive else [np.nan] * 3
        interval = np.quantile(gap, [0.025, 0.975])
        rows[f"{first} − {second}"] = [gap.mean(), gap.std(), *interval, (gap > 0).mean(), *ratio]
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="contrast"), _COLUMNS + _RATIO)
