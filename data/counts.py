"""Tables of counts, with a row for each condition, as tables with a row for each trial."""

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import cells, limits, recoding

_NOT_COUNTS = "observerzoo_not_counts"
"""In `DataFrame.attrs`: the user has said that each row is one trial."""

_N = r"(?:(?:n|num|nr|no|number|count)(?:of)?)"
_SHARE = r"(?:p|prop|proportion)"
_TOTAL = re.compile(rf"{_N}?(?:total|trials|outof)(?:trials|count|num)?|{_N}(?:trial|tot|reps)|n")
_ONES = re.compile(rf"(?:{_N}|{_SHARE})?(?:yes|successes)(?:count)?|{_N}(?:present|pos|seen)")
_ZEROS = re.compile(rf"{_N}?(?:no|failures|incorrect|wrong)(?:count)?|{_N}(?:absent|neg|negative)")
_CORRECT = re.compile(rf"(?:{_N}|{_SHARE})?(?:correct|corr|hits)(?:count)?")
_COUNT = re.compile(
    r"counts?|(?:n|num|number)(?:of)?(?:trials|responses|obs)|(?:trial|response)counts?"
)
_MAYBE_COUNT = re.compile(r"n|freq|frequency")
_LEVEL = re.compile(r"(?:stim|stimulus)?(?:level|intensity)s?")


class Finding(NamedTuple):
    """Which columns hold counts, or the question to ask if that is unclear."""

    columns: str | None = None
    """As `expanded` takes them."""
    question: str | None = None


def as_trials(table: pd.DataFrame, columns: str | None) -> pd.DataFrame:
    """Each row as that many trials, if `columns` says so or the table clearly holds counts."""
    if columns == "none":
        table.attrs = {**table.attrs, _NOT_COUNTS: True}
        return table
    if columns is None and (found := find(table)).question is None:
        columns = found.columns
    return table if columns is None else expanded(table, columns)


def question(trials: pd.DataFrame, used: Collection[str] = ()) -> str | None:
    """What to ask before a fit takes each row for one trial. The fit reads the columns `used`."""
    if not (found := find(trials, used)).columns:
        return None
    doubt = found.question or f"These rows look like counts, in '{found.columns}'."
    return (
        f"{doubt} If so, add --counts {shlex.quote(found.columns)}; if each row is one trial, add"
        " --counts none. In data.read_trials, which also takes a DataFrame, that is counts=."
    )


def find(table: pd.DataFrame, used: Collection[str] = ()) -> Finding:
    if table.attrs.get(_NOT_COUNTS):
        return Finding()
    names = [
        n
        for n in table.columns.drop_duplicates(keep=False)
        if n not in used and table[n].dtype.kind in "iuf"
    ]

    def first(pattern: re.Pattern[str]) -> str | None:
        found = (n for n in names if pattern.fullmatch(re.sub(r"[\W_]", "", str(n).lower())))
        return next((name for name in found if table[name].min() >= 0), None)

    if "response" in table:
        name = first(_COUNT) or first(_MAYBE_COUNT)
        return Finding() if name is None else _long(table, name, name == first(_COUNT))
    ones, total, zeros = first(_ONES) or first(_CORRECT), first(_TOTAL), first(_ZEROS)
    if ones is None or not (total or zeros):
        return Finding()
    outcome = table[ones].dropna()
    if (
        outcome.isin([0, 1]).all()
        or outcome.diff().isin([0, 1]).mean() > 0.9
        or (total and (outcome > table[total].max()).any())
    ):
        return Finding()  # a row for each trial, with its outcome or a running score
    columns = f"{ones}/{total}" if total else f"{zeros},{ones}"
    level = "stimulus" if "stimulus" in names else next((n for n in names if _is_level(n)), None)
    signed = level is not None and table[level].min() < 0 < table[level].max()
    truths = [name for name in cells.TRUTHS if name in names]
    if ones == first(_ONES) or not (signed or truths):
        return Finding(columns)
    where = f"{truths[0]}=0" if truths else f"'{level}<0'"
    return Finding(
        columns,
        f"'{ones}' may count the response 1, or the right answers, for which you also need --swap"
        f" {where}. These rows look like counts.",
    )


def _is_level(name: str) -> bool:
    return bool(_LEVEL.fullmatch(re.sub(r"[\W_]", "", str(name).lower())))


def _long(table: pd.DataFrame, name: str, suggestive: bool) -> Finding:
    """In a table of counts no row repeats, and most conditions have a row for each response."""
    count = table[name].dropna()
    if (count % 1 != 0).any() or count.max() <= 1 or (count.diff() == 1).mean() > 0.6:
        return Finding()
    if any(table[name].equals(table.get(ours)) for ours in ("stimulus", "set_size")):
        return Finding()
    rest = table.drop(columns=name).apply(cells.as_text)
    conditions = rest.drop(columns=["response", "confidence"], errors="ignore")
    if not conditions.empty and not rest.duplicated().any():
        paired = conditions.duplicated(keep=False).mean() > 0.5
        if paired and suggestive:
            return Finding(name)
        suggestive |= paired
    if suggestive and count.nunique() > 1:
        return Finding(name, f"'{name}' may say how many trials each row stands for.")
    return Finding()


def expanded(table: pd.DataFrame, columns: str) -> pd.DataFrame:
    """`columns` is "COUNT", "ONES/TOTAL", or a column for each response from 0: "NO,YES"."""
    names = [recoding.find(table, name.strip()) for name in re.split("[/,]", columns)]
    counts = np.column_stack([pd.to_numeric(table[n], errors="coerce") for n in names]).astype(
        float
    )
    counts[table[names].isna().all(axis=1).to_numpy()] = 0
    if "/" in columns:
        if len(names) != 2:
            raise ValueError(f"counts is COUNT, ONES/TOTAL or NO,YES, not '{columns}'.")
        ones, total = counts.T
        if ones.max() <= 1 and (ones % 1 != 0).any():
            # Proportions, which may have been rounded to two digits.
            exact = np.round(ones * total)
            ones = np.where(np.abs(ones * total - exact) <= 0.00501 * total, exact, np.nan)
        counts = np.column_stack([total - ones, ones])
    if (wrong := ~((counts >= 0) & (counts % 1 == 0)).all(1)).any():
        raise ValueError(
            f"{table.index.name or 'row'} {table.index[wrong][0]}: {' and '.join(names)} must count"
            " trials, in whole numbers from 0 up to the total. Correct that row."
        )
    if not 0 < counts.sum() <= limits.MOST_TRIALS:
        raise ValueError(
            f"its counts add up to {counts.sum():,.0f} trials. Give 1 to {limits.MOST_TRIALS:,}."
        )
    limits.check_cells(int(counts.sum()) * table.shape[1])
    row, response = np.divmod(
        np.repeat(np.arange(counts.size), counts.astype(int).ravel()), len(names)
    )
    trials = table.drop(columns=names).iloc[row]
    if len(names) > 1:
        trials = trials.assign(response=response)
    levels = [name for name in trials if _is_level(name)]
    if levels and not {"stimulus", "stimulus_1"} & set(trials):
        trials = trials.assign(stimulus=trials[levels[0]])
    return trials
