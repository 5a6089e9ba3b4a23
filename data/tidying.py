"""One raw table as trials: select its rows, then split, code, parse and derive its columns."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import cells, counts, derived, people, recoding

Unmatched = set[tuple[str, str]]
"""Each (condition, value) that matched no row."""


class Options(NamedTuple):
    """The user's instructions for turning a raw table into trials."""

    codings: dict[str, dict[str, Any]]
    select: list[str]
    missing: list[tuple[str | None, list[Any]]]
    """A column, or None for the items, with the values that mean a blank there."""
    derive: list[tuple[str, str]]
    counts: str | None

    @classmethod
    def of(cls, coding: Any, select: Any, missing: Any, derive: Any, counts: str | None) -> Options:
        if isinstance(missing, Mapping):
            blanks: list[Any] = [(name, listed(values)) for name, values in missing.items()]
        else:
            parts = (str(text).rpartition(":") for text in listed(missing))
            blanks = [(name or None, values.split(",")) for name, _, values in parts]
        if not isinstance(derive, Mapping):
            pairs = [re.fullmatch(r"([^=<>!]+)=([^=].*)", text) or text for text in listed(derive)]
            for text in (pair for pair in pairs if isinstance(pair, str)):
                raise ValueError(f"derive takes NAME = EXPRESSION, not '{text}'.")
        equations = derive.items() if isinstance(derive, Mapping) else [m.groups() for m in pairs]
        worked_out = [(recoding.plain(name), str(text).strip()) for name, text in equations]
        return cls(recoding.codings(coding), listed(select), blanks, worked_out, counts)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def tidy(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Unmatched]:
    separator, mapped = table.attrs.get("separator"), table.attrs["mapped"]
    table.attrs = {}
    made = {name for name, _ in options.derive} - set(table)
    later = [condition for condition in options.select if recoding.column_of(condition) in made]
    table, unmatched = _selected(table, [c for c in options.select if c not in later], separator)
    if table.empty:
        return table, unmatched

    found = _with_items(table, mapped)
    for name, values in options.missing:
        items = [n for n in found if re.fullmatch(r"stimulus|.+_\d+", n)]
        for own in items if name is None else _own_or_numbered(found, name):
            found[own] = recoding.blanked(found[own], values, separator)
    for name, codes in options.codings.items():
        for own in _own_or_numbered(found, name):
            found[own] = recoding.recoded(found[own].rename(own), codes, separator)
    for name, column in found.items():
        is_label = people.sign(name) == people.Sign.CERTAIN
        found[name] = cells.labels(column) if is_label else cells.parse(name, column, separator)
    trials = _without_totals(pd.DataFrame(found))
    for name, expression in options.derive:
        trials = derived.added(trials, name, expression)
    trials, more = _selected(trials, later, None)
    return counts.as_trials(trials, options.counts) if len(trials) else trials, unmatched | more


def _selected(
    table: pd.DataFrame, conditions: list[str], separator: str | None
) -> tuple[pd.DataFrame, Unmatched]:
    unmatched = {(c, v) for c in conditions for v in recoding.unmatched(table, c, separator)}
    kept = [recoding.selected(table, condition, separator) for condition in conditions]
    return table[np.all(kept, axis=0)] if kept else table, unmatched


def _with_items(table: pd.DataFrame, mapped: Collection[str]) -> dict[str, pd.Series]:
    """The columns, with each column of lists as numbered ones."""
    found: dict[str, pd.Series] = {}
    sizes = pd.to_numeric(table["set_size"], errors="coerce") if "set_size" in table else None
    for name, column in ((str(name), column) for name, column in table.items()):
        if name == "response":
            found[name] = cells.keys(column)
            continue
        bare, whole = (
            name in ("stimulus", "reliability", *mapped),
            name == "subject" or f"{name}_1" in table,
        )
        items = None if whole else cells.items(column, bare, sizes)
        if items is not None and items.shape[1] > 1:
            found |= {f"{name}_{number}": items[i] for number, i in enumerate(items, 1)}
        else:
            found[name] = column if items is None else items[0]
    return found


def _own_or_numbered(columns: Collection[str], name: str) -> list[str]:
    stem = re.compile(rf"{re.escape(recoding.plain(name))}_\d+")
    each = [own for own in columns if stem.fullmatch(own)] if name not in columns else []
    return each or [recoding.find(columns, name)]


def _without_totals(trials: pd.DataFrame) -> pd.DataFrame:
    """Refuse a spreadsheet's last row of sums or means, which would pass for an odd trial."""
    numbers = trials.select_dtypes("number")
    last, above = numbers.iloc[-1].dropna(), numbers.iloc[:-1]
    varied = [name for name in last.index if above[name].min() < above[name].max()]
    novel = any(not above[name].eq(last[name]).any() for name in varied)
    titled = str(trials.iloc[-1, 0]).lower().strip(" :") in ("total", "sum", "mean", "average")
    if novel and (titled or len(above) >= 10 and len(varied) >= 2):
        for summary in (above[varied].sum(), above[varied].mean()):
            if np.allclose(last[varied], summary, rtol=1e-6, atol=0):
                place = f"{trials.index.name or 'row'} {trials.index[-1]}"
                raise ValueError(f"{place} holds the sums or means of the rows above. Delete it.")
    return trials
