"""The columns that a formula reads, as one table over the tasks that have its parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...models import columns, design
from .terms import BLANK, natural_order


@dataclass(frozen=True)
class Reading:
    """How a formula's columns are read. It is settled on the fitted trials, for all others."""

    groupings: frozenset[str] = frozenset()
    blank: frozenset[tuple[str, str]] = frozenset()
    """(task, column) for each column that a task may leave blank."""
    labels: frozenset[str] = frozenset()
    """The columns that count as text, since they hold conditions that some task lacks."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        groupings: Sequence[str],
        categories: Sequence[str],
        tasks: list[Any],
    ) -> Reading:
        """A column that no task has is not blank, but missing."""
        had = {name for name in names for task in tasks if not _lacks(task, name)}
        blank = frozenset((task.name, name) for name in had for task in tasks if _lacks(task, name))
        labels = frozenset(name for _, name in blank if name in (*categories, *groupings))
        return cls(frozenset(groupings), blank, labels)

    def table(self, names: Sequence[str], tasks: list[Any]) -> tuple[pd.DataFrame, list[bool]]:
        """A row per trial, or per item where a column varies between items; and which tasks do."""
        parts, per_item = zip(*(self._of_task(names, task) for task in tasks), strict=True)
        table = pd.concat(parts, ignore_index=True).reindex(columns=names)
        for name in {*self.labels & set(table), *table.select_dtypes(exclude=["number", "bool"])}:
            text = table[name].astype(str).where(table[name].notna(), BLANK)
            if name in self.groupings | self.labels:
                table[name] = pd.Categorical(text, sorted(text.unique(), key=natural_order))
            else:
                _check_spelling(name, text, [task for task in tasks if not _lacks(task, name)])
                table[name] = text.astype("category")
        return table, list(per_item)

    def members(self, grouping: Sequence[str], tasks: list[Any], others: list[Any]) -> pd.DataFrame:
        """A grouping's members in `others` too, so that every parameter has the same."""
        complete = [task for task in others if not any(_lacks(task, name) for name in grouping)]
        return self.table(grouping, list({*tasks, *complete}))[0].drop_duplicates()

    def _of_task(self, names: Sequence[str], task: Any) -> tuple[pd.DataFrame, bool]:
        read = [n for n in names if (task.name, n) not in self.blank or not _lacks(task, n)]
        values, shown = {name: task.displays.labels(name) for name in read}, task.displays.shown
        if per_item := any(own.ndim > 1 for own in values.values()):
            for name, own in values.items():
                values[name] = np.broadcast_to(own.reshape(len(shown), -1), shown.shape)[shown]
        part = pd.DataFrame(values, range(shown.sum() if per_item else len(shown))).infer_objects()
        whole = [name for name in part.select_dtypes("float") if (part[name] % 1 == 0).all()]
        part = part.astype(dict.fromkeys(whole, int))
        return part.astype(dict.fromkeys(self.labels & set(part), str)), per_item


def distinct(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """A table's distinct rows in order, and which one each row is."""
    codes = [pd.factorize(table[name], sort=True)[0] for name in table]
    first, index = design.distinct_rows([np.zeros(len(table), int), *codes])
    return table.iloc[first].reset_index(drop=True), index


def _lacks(task: Any, name: str) -> bool:
    """Whether it is one task among several, and leaves this column blank."""
    made_up = name in ("set_size", "item")
    return bool(task.name) and not made_up and not columns.has(task.displays.trials, name)


def _check_spelling(name: str, text: pd.Series, tasks: list[Any]) -> None:
    """Refuse stray text among numbers, and a rare spelling of a common condition."""
    if 0.9 < pd.to_numeric(text[text != BLANK], errors="coerce").notna().mean() < 1:
        for task in tasks:
            columns.per_trial_or_item(task.displays.trials, name)  # names the stray text's row
    counts = text.value_counts()
    plain = counts.index.str.normalize("NFKC").str.casefold().str.strip(" .")
    for rare in plain[counts < counts.groupby(plain).transform("max") / 10]:
        spellings = " and ".join(map(repr, counts.index[plain == rare]))
        raise ValueError(f"'{name}' has the conditions {spellings}. Spell them alike")
