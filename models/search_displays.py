"""The displays of a search experiment: their settings, their symmetries, and mistakes in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import columns
from .definition import number
from .noises import wrap
from .table import Displays, set_sizes


@dataclass(frozen=True)
class Search:
    target: float
    distractor: float
    spread: float | None
    """None for distractors of one fixed value; infinite for uniform ones."""
    period: float | None
    mirrored: bool
    """Whether each item's side of the target is irrelevant when distractors centre on it."""

    @classmethod
    def of(cls, target: Any, distractor: Any, spread: Any, shared: bool, period: Any) -> "Search":
        period = None if period is None else number("period", period, positive=True)
        spread = None if spread is None else number("spread", spread, positive=True)
        if isinstance(distractor, str):
            if distractor != "uniform":
                raise ValueError(f"distractor must be a number or 'uniform', not {distractor!r}.")
            if period is None or spread is not None:
                raise ValueError(
                    "Uniform distractors lie on a circle and have no spread. Set period (180 for"
                    " orientation in degrees) and leave spread out."
                )
            distractor, spread = 0.0, np.inf
        target, distractor = number("target", target), number("distractor", distractor)
        search = cls(target, distractor, spread, period, spread is not None and not shared)
        if spread is None and shared:
            raise ValueError("shared=True needs distractors that vary. Set spread too.")
        if spread is None and search._offset(search.distractor - search.target) == 0:
            raise ValueError("target and distractor are the same value. Set them apart.")
        return search

    def _offset(self, difference: Any) -> Any:
        return difference if self.period is None else wrap(difference, self.period)

    def _column(self, trials: pd.DataFrame, name: str) -> np.ndarray:
        if name in trials:
            return columns.numbers(trials, name)
        return np.full(len(trials), getattr(self, name))

    def scale(self, displays: Displays) -> float:
        """How far distractors typically are from the target; an eighth of a turn if uniform."""
        if self.period is not None and self.spread == np.inf:
            return self.period / 8
        return float(np.sqrt(np.mean(displays.column("distractor") ** 2) + (self.spread or 0) ** 2))

    def relative_to_target(self, trials: pd.DataFrame, locate: bool) -> pd.DataFrame:
        """The same trials with the target at 0, so that they share tables whatever their target."""
        target = self._column(trials, "target")
        distractor = self._offset(self._column(trials, "distractor") - target)
        if self.spread == np.inf:
            distractor = 0 * distractor
        if columns.has(trials, "stimulus"):
            stimuli = columns.per_trial_or_item(trials, "stimulus").reshape(len(trials), -1)
            stimuli = self._offset(stimuli - target[:, None])
        else:
            stimuli = self._from_presence(trials, distractor, locate)
        if self.mirrored and not distractor.any():
            stimuli = np.abs(stimuli)
        added = {f"stimulus_{i + 1}": column for i, column in enumerate(stimuli.T)}
        if "target_present" not in trials:
            near = 1e-6 * (self.period or np.nanmax(np.abs(stimuli)))
            added["target_present"] = (np.abs(stimuli) <= near).any(1).astype(int)
        return trials.assign(target=0.0, distractor=distractor, **added)

    def _from_presence(self, trials: pd.DataFrame, distractor: np.ndarray, locate: bool) -> np.ndarray:
        needed = {"set_size", "location" if locate else "target_present"}
        if self.spread is not None or not needed <= set(trials):
            short = "" if self.spread else f", or the columns {' and '.join(sorted(needed))}"
            raise ValueError(
                f"The trials have no stimuli. Add the columns stimulus_1, stimulus_2, …{short}. "
                + columns.suggest("stimulus_1", trials.columns)
            )
        set_size = set_sizes(trials)
        item = np.arange(1, set_size.max() + 1)
        if locate:
            where = columns.whole_numbers(trials, "location", 1, set_size, "from 1 to the set size")
        else:
            where = columns.whole_numbers(trials, "target_present", 0, 1, "0 or 1")
        stimuli = np.where(item == where[:, None], 0.0, distractor[:, None])
        return np.where(item <= set_size[:, None], stimuli, np.nan)

    def check(self, trials: pd.DataFrame, displays: Displays) -> None:
        pass
