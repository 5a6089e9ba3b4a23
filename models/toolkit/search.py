"""The displays of a search experiment: their settings, and mistakes in them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..generative.noises import wrap
from ..generative.settings import number, signature
from ..trials import columns
from ..trials.displays import UNPLACED, Displays, set_sizes
from ..trials.views import View, named

_MATCH = 0.02
"""How near, as a fraction of the stimuli's scale, an item must be to count as a given value."""


@dataclass(frozen=True)
class Search:
    """The target and the distractors of a search experiment."""

    target: float
    distractor: float
    spread: float | None
    """None for distractors of one fixed value; infinite for uniform ones."""
    period: float | None
    shared: bool

    @classmethod
    def of(cls, target: Any, distractor: Any, spread: Any, shared: bool, period: Any) -> Search:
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
        search = cls(target, distractor, spread, period, shared)
        if spread is None and shared:
            raise ValueError("shared=True needs distractors that vary. Set spread too.")
        if spread is None and search._offset(distractor - target) == 0:
            raise ValueError("target and distractor are the same value. Set them apart.")
        return search

    def _offset(self, difference: Any) -> Any:
        return difference if self.period is None else wrap(difference, self.period)

    def _column(self, trials: pd.DataFrame, name: str) -> np.ndarray:
        if name in trials:
            return columns.numbers(trials, name)
        return np.full(len(trials), getattr(self, name))

    def scale(self, trials: pd.DataFrame) -> float:
        """How far distractors typically are from the target; an eighth of a turn if uniform."""
        if self.period is not None and self.spread == np.inf:
            return self.period / 8
        distance = self._offset(self._column(trials, "distractor") - self._column(trials, "target"))
        return float(np.sqrt(np.mean(np.sort(distance**2)) + (self.spread or 0) ** 2))

    def filled_in(self, trials: pd.DataFrame, locate: bool) -> pd.DataFrame:
        """The trials with their stimuli, and with the correct response."""
        stimuli, _ = self._relative(trials, locate)
        added = {}
        if not columns.numbered(trials, "stimulus"):
            given = columns.numbers(trials, "stimulus")[:, None] if "stimulus" in trials else None
            shown = stimuli + self._column(trials, "target")[:, None] if given is None else given
            added = {f"stimulus_{i + 1}": column for i, column in enumerate(shown.T)}
        distance = np.nan_to_num(np.abs(stimuli), nan=np.inf)
        if locate:
            added["location"] = distance.argmin(1) + 1
        elif "target_present" not in trials:
            added["target_present"] = (distance.min(1) <= 1e-4 * self.scale(trials)).astype(int)
        filled = trials.assign(**added)
        if not columns.has(trials, "stimulus") and "location" not in trials:
            remedy = "the target's place matters. Add a 'location' column (from 1), or the stimuli."
            filled.attrs[UNPLACED] = remedy
        return filled

    def distances(self, displays: Displays) -> np.ndarray:
        """How far each item is from the target: [trial, item], infinite for padding."""
        offset = displays.column("stimulus") - self._column(displays.trials, "target")[:, None]
        return np.where(displays.shown, np.abs(self._offset(offset)), np.inf)

    def _relative(self, trials: pd.DataFrame, locate: bool) -> tuple[np.ndarray, np.ndarray]:
        """The stimuli [trial, column] and the distractors' centre [trial], less the target."""
        target = self._column(trials, "target")
        distractor = 0 * target
        if self.spread != np.inf:
            distractor = self._offset(self._column(trials, "distractor") - target)
        if not columns.has(trials, "stimulus"):
            return self._from_presence(trials, distractor, locate), distractor
        stimuli = columns.per_trial_or_item(trials, "stimulus").reshape(len(trials), -1)
        return self._offset(stimuli - target[:, None]), distractor

    def _from_presence(
        self, trials: pd.DataFrame, distractor: np.ndarray, locate: bool
    ) -> np.ndarray:
        needed = ("set_size", "location" if locate else "target_present")
        if self.spread is not None or not set(needed) <= set(trials):
            short = "" if self.spread else f", or the columns {' and '.join(needed)}"
            raise ValueError(
                f"The trials have no stimuli. Add the columns stimulus_1, stimulus_2, …{short}."
                f" There are: {', '.join(map(str, trials.columns))}."
            )
        set_size = set_sizes(trials)
        where = np.ones(len(trials), int) if locate else _presence(trials)
        if "location" in trials:
            rows = where == 1
            meaning = "from 1 to the set size"
            where[rows] = columns.whole_numbers(
                trials[rows], "location", 1, set_size[rows], meaning
            )
        item = np.arange(1, set_size.max() + 1)
        stimuli = np.where(item == where[:, None], 0.0, distractor[:, None])
        return np.where(item <= set_size[:, None], stimuli, np.nan)

    def check(self, trials: pd.DataFrame, locate: bool) -> None:
        """Refuse displays that this search could not have made, for a fit would be wrong."""
        stimuli, distractor = self._relative(trials, locate)
        near = _MATCH * self.scale(trials)
        shown, targets = ~np.isnan(stimuli), np.abs(stimuli) <= near
        present = np.ones(len(trials), bool) if locate else None
        if not locate and "target_present" in trials:
            present = _presence(trials) == 1
        if present is not None and (wrong := present & ~targets.any(1)).any():
            target = self._column(trials, "target")[wrong][0]
            problem = f"the target is present, but no stimulus is {target:g}."
            columns.refuse(trials, wrong, f"{problem} Set target, or add a 'target' column.")
        if self.spread is None:
            other = shown & ~targets & (np.abs(self._offset(stimuli - distractor[:, None])) > near)
            if (wrong := other.any(1)).any():
                columns.refuse(
                    trials,
                    wrong,
                    f"a stimulus is {stimuli[other][0]:g} from the target, but distractors are set"
                    f" to be {distractor[wrong][0]:g} from it. Set distractor to their value, or"
                    " give a spread, or use distractor='uniform' with a period.",
                )
            if present is not None and (wrong := targets.sum(1) != present).any():
                problem = "the number of targets among the stimuli does not match 'target_present'."
                columns.refuse(
                    trials, wrong, f"{problem} Check that column and the target setting."
                )
            return
        others = np.abs(self._offset(stimuli - distractor[:, None]))[shown & ~targets]
        expected = min(0.674 * self.spread, (self.period or np.inf) / 4)
        found = np.median(others) if len(others) >= 30 else expected * (shown.sum() < 100 or 1e-9)
        if not 1 / 3 < found / expected < 3:
            raise ValueError(
                f"Half of the distractors should lie within {expected:.3g} of their centre, but"
                f" these lie within {max(found, near):.3g}. Check the units (period=180 means"
                " degrees; for radians use 3.14159), and distractor and spread."
            )

    def views(self, displays: Displays, conditions: list[str], locate: bool) -> list[View]:
        """Hits and false alarms by set size, by condition, and by similarity to the target."""
        trials, rows = displays.trials, np.arange(len(displays.trials))
        distance = self.distances(displays)
        nearest = distance.argmin(1)
        present = np.ones(len(trials), bool) if locate else _presence(trials) == 1
        series = None if locate else np.where(present, "hits", "false alarms")
        found = [View("set size", displays.set_size, series)]
        extra = ["reliability"] * columns.has(trials, "reliability")
        for name in dict.fromkeys(n for n in conditions + extra if n != "set_size"):
            values = displays.labels(name)
            if values.ndim == 1:
                found.append(View(name, values, series))
            else:
                found.append(
                    View(f"{name} of the most target-like item", values[rows, nearest], series)
                )

        distance[rows[present], nearest[present]] = np.inf
        gap = np.where(np.isfinite(distance.min(1)), distance.min(1), np.nan)
        if len(np.unique(gap[~np.isnan(gap)].round(6))) > 1:
            series = named("set size", displays.set_size) if locate else series
            found.append(
                View("distance from the target to the most similar distractor", gap, series)
            )
        return found


@dataclass(frozen=True)
class RelativeRule:
    """A researcher's rule, which sees measurements and distractors relative to the target."""

    rule: Callable[..., Any]
    search: Search

    @property
    def __signature__(self) -> inspect.Signature:
        own = signature(self.rule).parameters
        wanted = {"target": inspect.Parameter("target", inspect.Parameter.KEYWORD_ONLY)}
        wanted |= {
            n: p.replace(kind=p.KEYWORD_ONLY)
            for n, p in own.items()
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }
        return inspect.Signature(list(wanted.values()))

    def __call__(self, **values: Any) -> Any:
        for name in sorted(values.keys() & {"distractor", "measurement", "target"}):
            values[name] = self.search._offset(values[name] - values["target"])
        own = signature(self.rule).parameters
        return self.rule(**{name: value for name, value in values.items() if name in own})


def _presence(trials: pd.DataFrame) -> np.ndarray:
    return columns.whole_numbers(trials, "target_present", 0, 1, "0 (absent) or 1 (present)")
