"""Refuse angles in the wrong unit, for a fit of them would look plausible."""

import numpy as np
import pandas as pd

from . import columns

_MOST_TURNS = 4.5


def check_turns(trials: pd.DataFrame, name: str, period: float | None) -> None:
    """Degrees on a circle in radians wrap round it many times; the reverse fill a sliver of it."""
    if period is None or not columns.has(trials, name):
        return
    values = columns.per_trial_or_item(trials, name)
    span = np.ptp(values := np.unique(values[~np.isnan(values)]))
    if span > _MOST_TURNS * period or (period >= 90 and _in_radians(values)):
        convert = "degrees" if period >= 90 else "radians"
        raise ValueError(
            f"'{name}' spans {span:.4g}, but the model's circle is {period:.4g} long."
            " Check the units: period=180 means orientation in degrees, and 3.14159 in radians."
            f" To convert the table's, add --derive '{name}={convert}({name})'."
        )


def _in_radians(values: np.ndarray) -> bool:
    """Whether distinct values just fill π or 2π, or are whole degrees only once converted."""
    if len(set(np.abs(values)) - {0}) < 5 or np.abs(values).max() > 2 * np.pi + 1e-3:
        return False
    fill, degrees = np.ptp(values) / np.pi, np.degrees(values)
    full = len(values) >= 50 and (0.97 < fill < 1.001 or 1.94 < fill < 2.001)
    return bool(full or np.abs(degrees - degrees.round()).max() < 0.04 and fill > 0.05)
