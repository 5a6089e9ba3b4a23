"""Numbers out of a table of trials, with messages that name the row and the remedy."""

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pandas as pd

_WORDS = {"true": 1, "yes": 1, "present": 1, "false": 0, "no": 0, "absent": 0}


def refuse(trials: pd.DataFrame, wrong: np.ndarray, problem: str) -> NoReturn:
    """Raise for the first trial where `wrong`, [trial], holds."""
    rows = np.flatnonzero(wrong)
    label = "Line" if trials.index.name == "line" else "Row"
    others = f" ({len(rows) - 1} more like it)" if len(rows) > 1 else ""
    raise ValueError(f"{label} {trials.index[rows[0]]}{others}: {problem}")


def suggest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = [str(n) for n in known]
    close = difflib.get_close_matches(name, names, 1, 0.75)
    return f"Did you mean '{close[0]}'?" if close else f"There are: {', '.join(names) or 'none'}."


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
        refuse(trials, blank, f"'{name}' is blank. Fill it in, or leave the trial out.")
    return column


def numbers(trials: pd.DataFrame, name: str, blanks: bool = False) -> np.ndarray:
    """One column as floats, [trial]; NaN where it is blank, if `blanks` are allowed."""
    column = filled(trials, name, blanks)
    if name in ("response", "target_present") and column.dtype.kind not in "biuf":
        column = column.astype(object).map(lambda cell: _WORDS.get(str(cell).lower(), cell))
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (text := ~np.isfinite(values) & column.notna().to_numpy()).any():
        remedy = _recode(name, column) if text.mean() > 0.2 else "Correct that cell."
        refuse(
            trials, text, f"'{name}' is '{column[text].iloc[0]}', which is not a number. {remedy}"
        )
    return values


def _recode(name: str, column: pd.Series, first: int = 0) -> str:
    """A sentence with the values found, and the option that would give them a meaning."""
    values = sorted({f"{v:g}" if isinstance(v, float) else str(v)[:30] for v in column.dropna()})
    found = f"The column holds {', '.join(values[:8])}{', …' * (len(values) > 8)}"
    if len(values) > 8:
        return f"{found}. Name the right column (columns=, or --column)."
    example = f"{name}:" * (name != "response") + ",".join(
        f"{v}={i}" for i, v in enumerate(values, first)
    )
    option = f"--coding {shlex.quote(example)}"
    return f"{found}. Say what each means, as in {option} (coding= in read_trials)."


def whole_numbers(
    trials: pd.DataFrame, name: str, low: int, high: int | np.ndarray, meaning: str
) -> np.ndarray:
    """One column of integers from `low` to `high`, [trial]."""
    values = numbers(trials, name)
    if (wrong := (values % 1 != 0) | (values < low) | (values > high)).any():
        problem = f"'{name}' is {values[wrong][0]:g}, but must be {meaning}."
        refuse(trials, wrong, f"{problem} {_recode(name, pd.Series(values), low)}")
    return values.astype(int)


def per_trial_or_item(trials: pd.DataFrame, name: str) -> np.ndarray:
    """The columns name_1 … name_K as [trial, K] with NaN for blanks, or else `name` as [trial]."""
    if columns := numbered(trials, name):
        return np.column_stack([numbers(trials, column, blanks=True) for column in columns])
    return numbers(trials, name)
