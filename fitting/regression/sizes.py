"""How large a formula is on a table, counted without building its design matrix."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...models import design

MOST_UNKNOWNS = 3000
_MOST_COLUMNS, _MOST_ENTRIES = 100_000, 200_000_000
_REMEDY = (
    "Use a slope in place of C() for a continuous column, or fewer interactions or group terms"
)


def check_unknowns(count: int, subject: str) -> None:
    """`subject` starts the message, as in "These formulas make"."""
    if count > MOST_UNKNOWNS:
        raise ValueError(
            f"{subject} {count:,} unknowns; the limit is {MOST_UNKNOWNS:,}. {_REMEDY}."
        )


class Size(NamedTuple):
    """How many unknowns and design columns some terms would make."""

    unknowns: int
    """At least this many."""
    columns: int
    """Of the design matrix, at most. Combinations that no trial has take a column too."""
    saturated: bool
    """Whether it has only categories, and gives each condition a value of its own."""

    @classmethod
    def of(cls, terms: list[dict[str, Any]], conditions: int) -> Size:
        """`terms` hold each factor's values: a Categorical, or numbers [row] or [row, column]."""
        largest, added, columns, earlier = 0, 0, 0, list[set[str]]()
        for term in terms:
            kinds = [v for v in term.values() if isinstance(v, pd.Categorical)]
            width = math.prod(np.shape(v)[1] for v in term.values() if np.ndim(v) > 1)
            codes = np.array([kind.codes for kind in kinds] or [[1]])
            cells = codes[:, design.distinct_rows(list(codes))[0]]
            largest = max(largest, width * cells.shape[1])
            if not any(term.keys() <= other for other in earlier):
                # First levels may be the reference, and have no coefficient.
                added += width * int(cells.all(0).sum())
            columns += width * math.prod(len(kind.categories) for kind in kinds)
            earlier.append(set(term))
        categorical = all(isinstance(v, pd.Categorical) for term in terms for v in term.values())
        saturated = categorical and largest == conditions
        return cls(max(largest, min(added, conditions)), columns, saturated)

    def check_matrix(self, rows: int) -> None:
        if self.columns > _MOST_COLUMNS or rows * self.columns > _MOST_ENTRIES:
            raise ValueError(
                f"its design matrix has {rows:,} rows and {self.columns:,} columns; the limit is"
                f" {_MOST_COLUMNS:,} columns and {_MOST_ENTRIES:,} entries. {_REMEDY}."
            )
