"""How responses are written in a table, and how Step 3 numbers them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import columns
from .inference.mind import Report
from .table import Displays


@dataclass(frozen=True)
class Coding:
    """Step 3 numbers responses from 0. With ratings, from the surest 0 up to the surest 1."""

    report: Report
    values: tuple[int, ...] = (0, 1)
    """What the `response` column may hold, unless the response is an item or an estimate."""
    ratings: int = 0
    names: tuple[str, ...] = ()
    """What each value means, for messages and plots."""
    growth: tuple[int, int] | None = None
    """(a, b), if a display of N items allows a + b N responses."""

    @property
    def count(self) -> int:
        return len(self.values) * max(self.ratings, 1)

    def counts(self, set_size: np.ndarray) -> np.ndarray | None:
        """The number of responses on each trial, unless it is `count` on all."""
        return None if self.growth is None else self.growth[0] + self.growth[1] * set_size

    def labels(self, width: int) -> list[str]:
        """A label for each of `width` columns of probabilities."""
        if self.report == "item":
            return [str(number + 1) for number in range(width)]
        if not self.ratings:
            return [str(self.values[0] + number) for number in range(width)]
        written = self.write(np.arange(self.count))
        return [f"{r}_{c}" for r, c in zip(written["response"], written["confidence"], strict=True)]

    def with_probabilities(self, trials: pd.DataFrame, chances: np.ndarray) -> pd.DataFrame:
        """The trials with a column `p_<response>` for each column of `chances`."""
        labels = self.labels(chances.shape[1])
        return trials.assign(**{f"p_{label}": chances[:, i] for i, label in enumerate(labels)})

    def read(self, displays: Displays) -> np.ndarray:
        """Each trial's response, numbered from 0, or as it is if continuous: [trial]."""
        trials = displays.trials
        if self.report == "estimate":
            return columns.numbers(trials, "response")
        if self.report == "item":
            highest = displays.slot[displays.shown].max() + 1
            number = columns.whole_numbers(
                trials, "response", 1, highest, "an item's number, from 1"
            )
            chosen = (displays.slot == number[:, None] - 1) & displays.shown
            if (wrong := ~chosen.any(1)).any():
                problem = f"'response' is {number[wrong][0]}, but that item's stimulus is blank."
                columns.refuse(trials, wrong, f"{problem} Give the number of a stimulus column.")
            return chosen.argmax(1)
        if (counts := self.counts(displays.set_size)) is not None:
            if (
                wrong := (displays.shown & (displays.slot >= displays.set_size[:, None])).any(1)
            ).any():
                problem = "a blank comes before a stimulus, so the response could mean either."
                columns.refuse(trials, wrong, f"{problem} Move the stimuli to the first columns.")
            first, meaning = self.values[0], "a value of the inferred site at that set size"
            return (
                columns.whole_numbers(trials, "response", first, first + counts - 1, meaning)
                - first
            )
        names = self.names or ("",) * len(self.values)
        meaning = " or ".join(
            f"{v} ({n})" if n else str(v) for v, n in zip(self.values, names, strict=True)
        )
        first = self.values[0]
        choice = columns.whole_numbers(trials, "response", first, self.values[-1], meaning) - first
        if not self.ratings:
            return choice
        rating = columns.whole_numbers(
            trials, "confidence", 1, self.ratings, f"1 to {self.ratings}"
        )
        return np.where(choice, self.ratings - 1 + rating, self.ratings - rating)

    def write(self, number: np.ndarray, displays: Displays | None = None) -> dict[str, Any]:
        """The columns that hold responses numbered as in `read`, [..., trial]."""
        if self.report == "estimate":
            return {"response": number}
        if self.report == "item":
            assert displays is not None
            return {"response": displays.slot[np.arange(len(displays.slot)), number] + 1}
        if not self.ratings:
            return {"response": number + self.values[0]}
        choice = number // self.ratings
        rating = np.where(choice, number - self.ratings + 1, self.ratings - number)
        return {"response": choice + self.values[0], "confidence": rating}

    def by_column(self, probability: np.ndarray, displays: Displays) -> np.ndarray:
        """Probabilities [trial, response], with items back under their columns' numbers."""
        if self.report != "item":
            return probability
        result = np.zeros((len(probability), displays.slot[displays.shown].max() + 1))
        trial, item = np.nonzero(displays.shown)
        result[trial, displays.slot[trial, item]] = probability[trial, item]
        return result
