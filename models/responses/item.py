"""One of the items on the display, as in localization."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..trials import columns
from ..trials.displays import Displays
from ..trials.views import Statistic
from .category import Category
from .response import Columns, Span


@dataclass(frozen=True)
class Item(Category):
    """Written as the number of the item's column, from 1. Step 3 counts only the items shown."""

    names_an_item: ClassVar[bool] = True

    def read(self, displays: Displays) -> np.ndarray:
        trials, meaning = displays.trials, "an item's number, from 1"
        number = columns.whole_numbers(trials, "response", 1, displays.width, meaning)
        chosen = (displays.slot == number[:, None] - 1) & displays.shown
        if (wrong := ~chosen.any(1)).any():
            problem = f"'response' is {number[wrong][0]}, but that item's stimulus is blank."
            columns.refuse(trials, wrong, f"{problem} Give the number of a stimulus column.")
        return chosen.argmax(1)

    def write(self, number: np.ndarray, displays: Displays) -> dict[str, np.ndarray]:
        return {"response": displays.slot[np.arange(len(displays.slot)), number] + 1}

    def by_column(self, probability: np.ndarray, displays: Displays) -> np.ndarray:
        return displays.by_column(probability)

    def predicted(self, expected: Any, displays: Displays, span: Span) -> dict[str, np.ndarray]:
        return {f"p_{i}": column for i, column in enumerate(displays.by_column(expected).T, 1)}

    def statistics(
        self, responses: Columns, displays: Displays, stimulus: str, infer: str
    ) -> list[Statistic]:
        if (truth := displays.trials.get(infer)) is None:
            return [Statistic("proportion choosing item 1", responses["response"] == 1)]
        return [Statistic("proportion correct", responses["response"] == truth.to_numpy())]
