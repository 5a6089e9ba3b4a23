"""Numbers out of a table of trials, with messages that name the row and the remedy."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
import pandas as pd

from ...data.cells import WORDS
from ...data.recoding import quoted, suggest

_SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|DATA!)"


def refuse(trials: pd.DataFrame, wrong: np.ndarray, problem: str) -> NoReturn:
    """Raise for the first trial where `wrong`, [trial], holds."""
    rows = np.flatnonzero(wrong)
    label = "Line" if trials.index.name == "line" else "Row"
    others = f" ({len(rows) - 1} more like it)" if len(rows) > 1 else ""
    raise ValueError(f"{label} {trials.index[rows[0]]}{others}: {problem}")


def numbered(trials: pd.DataFrame, name: str) -> list[str]:
    """The columns name_1 … name_K."""
    pattern = re.compile(rf"{re.escape(name)}_(\d+)")
    found = sorted((int(m[1]), m[0]) for c in trials.columns if (m := pattern.fullmatch(str(c))))
    if [number for number, _ in found] != list(range(1, len(found) + 1)):
        columns = ", ".join(column for _, column in found)
        raise ValueError(f"Number the columns {name}_1, {name}_2, … without gaps, not {columns}.")
    return [column for _, column in found]


def has(trials: pd.DataFrame, name: str) -> bool:
    return name in trials or bool(numbered(trials, name))


def stem(column: object) -> str:
    """A column's name without the number of its item."""
    return re.sub(r"_\d+$", "", str(column))


def without_blank(trials: pd.DataFrame) -> pd.DataFrame:
    """Less the columns that are blank throughout. Numbered ones stay or go together."""
    used = trials.notna().any().to_numpy()
    families = pd.Series([(stem(name), stem(name) == name) for name in trials.columns])
    return trials.loc[:, families.isin(set(families[used])).to_numpy()]


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what an error is about, if there is a `subject`."""
    try:
        yield
    except ValueError as error:
        if not subject:
            raise
        raise ValueError(f"{subject}: {error}") from None


def filled(trials: pd.DataFrame, name: str, blanks: bool = False) -> pd.Series:
    """One column, which must have a value on every trial unless `blanks` are allowed."""
    if name not in trials:
        raise ValueError(
            f"The trials have no column '{name}'. Add it, or name the one that holds it"
            f" (--column {name}=YOURS, or columns= in read_trials). "
            + suggest(name, trials.columns)
        )
    column = trials[name]
    if isinstance(column, pd.DataFrame):
        raise ValueError(f"Two columns are named '{name}'. Remove or rename one.")
    if not blanks and (blank := column.isna().to_numpy()).any():
        refuse(trials, blank, f"'{name}' is blank. Fill it in, or {_leave_out(name)}.")
    if column.dtype.kind not in "biuf":
        errors = [
            v for v in column.dropna().astype(str).unique() if re.fullmatch(_SPREADSHEET_ERROR, v)
        ]
        for error in errors:
            problem = f"'{name}' is {error}, a spreadsheet's error. Correct that cell, or"
            refuse(trials, column.isin([error]).to_numpy(), f"{problem} {_leave_out(name, error)}.")
    return column


def numbers(
    trials: pd.DataFrame, name: str, blanks: bool = False, allowed: range | None = None
) -> np.ndarray:
    """One column as floats, [trial]; NaN where it is blank, if `blanks` are allowed.

    `allowed` has the values that it may take, for the advice on text.
    """
    column = filled(trials, name, blanks)
    if column.dtype.kind not in "biuf":
        column = column.astype(object).map(lambda cell: WORDS.get(str(cell).lower(), cell))
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (text := ~np.isfinite(values) & column.notna().to_numpy()).any():
        cell = str(column[text].iloc[0])
        remedy = f"Correct that cell, or {_leave_out(name, cell)}."
        if text.mean() > 0.2 or len(cell) > 60:
            remedy = _recode(name, trials[name], allowed)
        refuse(trials, text, f"'{name}' is '{cell[:60]}', which is not a number. {remedy}")
    return values


def _leave_out(name: str, value: str | None = None) -> str:
    if value is None:
        return f"leave such trials out with --select {shlex.quote(name)} (select= in read_trials)"
    option = shlex.quote(f"{name}:{value}")
    if name == "response":
        return f"leave such trials out with --missing {option} (missing= in read_trials)"
    option = shlex.quote(f"{name}!={quoted(value)}")
    return f"leave such trials out with --select {option} (select= in read_trials)"


def _recode(name: str, column: pd.Series, allowed: range | None) -> str:
    """A sentence with the values found, and options that would make them `allowed` ones."""
    spelled = column.dropna().map(lambda v: f"{v:g}" if isinstance(v, float) else str(v))
    share = (
        spelled.groupby(spelled.str.lower().to_numpy())
        .transform("first")
        .value_counts(normalize=True)
    )
    number = dict(
        zip(share.index, pd.to_numeric(share.index, errors="coerce").fillna(np.inf), strict=True)
    )
    values = sorted(share.index, key=lambda v: (number[v], v.lower()))
    found = f"The column holds {', '.join(v[:30] for v in values[:8])}{', ...' * (len(values) > 8)}"
    allowed = allowed or range(len(values))
    if len(values) > max(8, len(allowed) + 1) or max(map(len, values)) > 60 or len(values) > 20:
        return f"{found}. Name the right column (columns=, or --column)."
    # Values that fit already keep their meaning, unless the others are too many to be slips.
    codes = {v: int(number[v]) for v in values if number[v] in allowed}
    shifted = (
        len(values) == len(allowed) and number[values[-1]] - number[values[0]] == len(values) - 1
    )
    if shifted or len(codes) < 2 or share[list(codes)].sum() < 0.8:
        commonest = sorted(values, key=lambda v: (-share[v], "+" in v, number[v] < 0))[
            : len(allowed)
        ]
        codes = dict(zip((v for v in values if v in commonest), allowed, strict=False))
    pairs = [f"{quoted(v)}={code}" for v, code in codes.items()]
    others = [quoted(v) for v in values if v not in codes]
    options = ["--coding", f"{name}:" * (name != "response") + ",".join(pairs)]
    if name == "response":
        options[1] += "".join(f",{v}=missed" for v in others)
    elif others:
        options += ["--select", f"{name}!={','.join(others)}"]
    return (
        f"{found}. Say what each means, as in {shlex.join(options)} (coding= in read_trials); or"
        " change the coding that gave these values."
    )


def whole_numbers(
    trials: pd.DataFrame, name: str, low: int, high: int | np.ndarray, meaning: str
) -> np.ndarray:
    """One column of integers from `low` to `high`, [trial]."""
    allowed = range(low, int(np.max(high)) + 1)
    values = numbers(trials, name, allowed=allowed)
    if (wrong := (values % 1 != 0) | (values < low) | (values > high)).any():
        problem = f"'{name}' is {values[wrong][0]:g}, but must be {meaning}."
        refuse(trials, wrong, f"{problem} {_recode(name, pd.Series(values), allowed)}")
    return values.astype(int)


def per_trial_or_item(trials: pd.DataFrame, name: str) -> np.ndarray:
    """The columns name_1 … name_K as [trial, K] with NaN for blanks, or else `name` as [trial]."""
    if columns := numbered(trials, name):
        return np.column_stack([numbers(trials, column, blanks=True) for column in columns])
    return numbers(trials, name)
