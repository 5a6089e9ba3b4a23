"""Lay a table of trials out as displays: which items were shown, and their values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.cells import MOST_ITEMS
from ...data.limits import MOST_TRIALS
from . import columns

UNPLACED = "observerzoo_unplaced"
"""In `DataFrame.attrs`: the order of the items is made up. Holds the remedy for when it matters."""


@dataclass(frozen=True)
class Displays:
    """Where each trial's items stand among the numbered columns."""

    trials: pd.DataFrame
    set_size: np.ndarray
    """[trial]"""
    slot: np.ndarray
    """[trial, item]: the column, from 0, of a trial's first, second … item. Blanks are skipped."""

    @classmethod
    def of(cls, trials: pd.DataFrame, stimuli: Iterable[str], sized: bool) -> Displays:
        """`sized` says whether the model needs a set size even without numbered stimuli."""
        names = [name for name in stimuli if columns.numbered(trials, name)]
        if not names:
            set_size = set_sizes(trials) if sized else np.ones(len(trials), int)
            return cls(trials, set_size, np.tile(np.arange(set_size.max()), (len(trials), 1)))
        filled = ~np.isnan(values := columns.per_trial_or_item(trials, names[0]))
        set_size = filled.sum(1)
        if (wrong := (set_size < 1) | (set_size > MOST_ITEMS)).any():
            problem = f"{set_size[wrong][0]} of the '{names[0]}' columns are filled in."
            columns.refuse(trials, wrong, f"{problem} A trial needs 1 to {MOST_ITEMS}.")
        if "set_size" in trials and (wrong := set_sizes(trials) != set_size).any():
            beyond = np.unique(values[filled & (filled.cumsum(1) > set_sizes(trials)[:, None])])
            option = f", or add --missing {beyond[0]:g}" if len(beyond) == 1 else ""
            columns.refuse(
                trials,
                wrong,
                f"'set_size' is {set_sizes(trials)[wrong][0]}, but {set_size[wrong][0]} stimuli are"
                f" filled in. Leave the stimuli beyond the set size blank{option}.",
            )
        return cls(trials, set_size, np.argsort(~filled, 1, stable=True)[:, : set_size.max()])

    @property
    def shown(self) -> np.ndarray:
        return np.arange(self.slot.shape[1]) < self.set_size[:, None]

    @property
    def width(self) -> int:
        """How many numbered columns are in use."""
        return self.slot[self.shown].max() + 1

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """[trial, item] as [trial, column], with zeros where no item is shown."""
        result = np.zeros((len(values), self.width), values.dtype)
        trial, item = np.nonzero(self.shown)
        result[trial, self.slot[trial, item]] = values[trial, item]
        return result

    def column(self, name: str) -> np.ndarray:
        """A column as [trial], or numbered columns as [trial, item]."""
        return self.arrange(name, columns.per_trial_or_item(self.trials, name))

    def flattened(self, names: Iterable[str]) -> np.ndarray:
        """Every value of these columns that is on a display."""
        return np.concatenate([a[self.shown] if a.ndim > 1 else a for a in map(self.column, names)])

    def labels(self, name: str) -> np.ndarray:
        """Like `column`, for values of any type. `set_size` and `item` need not be in the table."""
        trials = self.trials
        if numbered := columns.numbered(trials, name):
            return self.arrange(name, trials[numbered].to_numpy())
        if name not in trials and name in ("set_size", "item"):
            return self.set_size if name == "set_size" else self.slot + 1
        return columns.filled(trials, name).to_numpy()

    def arrange(self, name: str, values: np.ndarray) -> np.ndarray:
        """A number or [trial] as [trial]; [trial, column] as [trial, item]."""
        count, width = len(self.trials), self.width
        if values.ndim == 0 or values.shape == (count,):
            return np.broadcast_to(values, count)
        if values.ndim != 2 or len(values) not in (1, count) or values.shape[1] < width:
            raise ValueError(
                f"{name} has shape {values.shape}. Give one number, one per trial ({count},), or"
                f" one per item ({count}, {width})."
            )
        values = np.broadcast_to(values, (count, values.shape[1]))
        items = np.take_along_axis(values, np.where(self.shown, self.slot, self.slot[:, :1]), 1)
        if (wrong := pd.isna(items).any(1)).any():
            problem = f"'{name}' is blank for an item that is shown. Fill it in."
            columns.refuse(self.trials, wrong, problem)
        return items


def check_size(trials: pd.DataFrame) -> None:
    if not isinstance(trials, pd.DataFrame):
        raise TypeError("Pass the trials as a pandas DataFrame; data.read_trials reads a file.")
    if not 0 < len(trials) <= MOST_TRIALS:
        raise ValueError(f"There are {len(trials):,} trials. Give 1 to {MOST_TRIALS:,} at a time.")


def is_shown(trials: pd.DataFrame, stimuli: Iterable[str]) -> np.ndarray:
    """[trial]: false for a row with no stimulus and no response, such as instructions."""
    check_size(trials)
    own = [n for name in stimuli for n in (name, *columns.numbered(trials, name)) if n in trials]
    signs = trials.columns.intersection([*(own or ["set_size", "target_present"]), "response"])
    kept = trials[signs].notna().any(axis=1).to_numpy()
    return kept | (not kept.any() or list(signs) == ["response"])


def check_rows(name: str, shape: tuple[int, ...], count: int) -> None:
    if len(shape) > 2 or shape and shape[0] != count and (len(shape) == 1 or shape[0] != 1):
        raise ValueError(
            f"{name} has shape {shape}. Give one number, one per trial ({count},), or one per item"
            f" ({count}, items)."
        )


def on_rows(
    values: Mapping[str, Any], count: int, rows: np.ndarray, strict: bool = False
) -> dict[str, Any]:
    """Parameter values for some `rows` of `count` trials. A number serves them all."""
    for name, value in values.items() if strict else ():
        check_rows(name, np.shape(value), count)
    return {
        name: np.asarray(value)[rows] if np.shape(value)[:1] == (count,) else value
        for name, value in values.items()
    }


def merged(
    rows: Sequence[np.ndarray], parts: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Columns [..., trial] from those of each part's `rows`. They are NaN where a part has none."""
    if len(parts) == 1:
        return dict(parts[0])
    order, found = np.argsort(np.concatenate(rows)), {}
    for name, one in {name: v for part in parts for name, v in part.items()}.items():
        each = [
            part[name] if name in part else np.full((*one.shape[:-1], len(own)), np.nan, "f4")
            for own, part in zip(rows, parts, strict=True)
        ]
        found[name] = np.concatenate(each, axis=-1)[..., order]
    return found


def set_sizes(trials: pd.DataFrame) -> np.ndarray:
    return columns.whole_numbers(trials, "set_size", 1, MOST_ITEMS, f"1 to {MOST_ITEMS}")
