"""A look at the trials before any model: who did how many, and how they responded to what."""

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import counts, people
from .cells import TRUTHS
from .recoding import find

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LEVELS, _BINS, _MOST_CONDITIONS, _MOST_NAMED = 12, 8, 6, 10
_ROWS, _WIDTH = (14, 6, 12), 100
"""On one screen: of the columns, the subjects and the conditions; and characters to a line."""
_FIRST = re.compile(r"subject|response|confidence|set_size|target.*|stimulus(_[12])?")
_BOOKKEEPING = re.compile(r"response|confidence|rt|subject.*|participant.*|trial.*|.*_\d+|.*\..*")


def columns(trials: pd.DataFrame) -> pd.DataFrame:
    """Each column's kind, its blanks, and its values or their range."""
    rows = {}
    for name, column in trials.items():
        values, numeric = column.dropna().unique(), column.dtype.kind in "iuf"
        shown = ", ".join(
            f"{v:g}" if numeric else str(v)
            for v in sorted(values, key=None if numeric else str)[:_MOST_LEVELS]
        )
        if numeric and len(values) > _MOST_LEVELS:
            shown = f"{column.min():.4g} to {column.max():.4g}"
        kind, shown = "number" if numeric else "text", _cut(shown, 44)
        rows[name] = {"kind": kind, "blank": column.isna().sum(), "values": shown}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("column")


def subjects(trials: pd.DataFrame) -> pd.DataFrame:
    """Each subject's trials, missed trials, mean response and, if the truth is there, accuracy."""
    return _summary(trials, {})


def conditions(trials: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """The same at each level of the columns `by`, or of those that look like conditions."""
    parts = {
        name: _summary(trials, {"level": _levels(trials[name])}) for name in _chosen(trials, by)
    }
    return pd.concat(parts, names=["condition"]) if parts else pd.DataFrame()


def text(trials: pd.DataFrame, by: Sequence[str] = (), everything: bool = False) -> str:
    """The three tables and what a fit would ask, cut to a screenful unless `everything`."""
    names, each = list(trials), conditions(trials, by)
    if not everything:
        names = sorted(names, key=lambda name: not _FIRST.fullmatch(name))[: _ROWS[0]]
        if len(each) > _ROWS[2] and "subject" in trials and "subject" not in by:
            each = conditions(trials.drop(columns="subject"), by)
    others = ", ".join(name for name in trials if name not in names)
    others = textwrap.fill(others[:2000], _WIDTH, max_lines=8, placeholder=" ...")
    most = (None,) * 3 if everything else _ROWS
    tables = [
        _printed(columns(trials[names]), most[0], trials.shape[1], "columns")
        + f"\n{others}".rstrip(),
        _printed(found := subjects(trials), most[1], len(found), "subjects"),
        *([_printed(each, most[2], len(each), "rows")] if len(each) else []),
    ]
    question = None if "subject" in trials else people.find(trials).question
    notes = filter(None, [question or people.account(trials), counts.question(trials)])
    return "\n\n".join(tables + [textwrap.fill(n, _WIDTH, break_on_hyphens=False) for n in notes])


def _printed(table: pd.DataFrame, most: int | None, total: int, what: str) -> str:
    if most is not None:
        longest = 36 if table.index.nlevels == 1 else 18
        table = table.head(most).rename(
            index=lambda v: _cut(v, longest) if isinstance(v, str) else v
        )
    more = f"\n... and {total - len(table):,} more {what}, which --all shows."
    return table.to_string(float_format="{:.3g}".format) + more * (total > len(table))


def _cut(text: str, most: int) -> str:
    text = " ".join(text[: 10 * most].split())
    return text if len(text) <= most else text[: most - 3] + "..."


def _chosen(trials: pd.DataFrame, by: Sequence[str]) -> list[str]:
    if by:
        return [find(trials, name) for name in by]
    few = [
        n
        for n in trials
        if 1 < trials[n].nunique() <= _MOST_LEVELS and not _BOOKKEEPING.fullmatch(n)
    ]
    shown = [n for n in trials if re.fullmatch(r"stimulus\w*", n) and trials[n].dtype.kind in "iuf"]
    first = ["set_size"] * ("set_size" in few) + (shown if len(shown) <= 2 else [])
    return list(dict.fromkeys(first + few))[:_MOST_CONDITIONS]


def _levels(column: pd.Series) -> pd.Series:
    """The values, or the means of bins of equal counts if there are many numbers."""
    if column.dtype.kind not in "iuf" or column.nunique() <= _MOST_LEVELS:
        return column
    bins = pd.qcut(column, _BINS, labels=False, duplicates="drop")
    return column.groupby(bins).transform("mean")


def _summary(trials: pd.DataFrame, keys: dict[str, pd.Series]) -> pd.DataFrame:
    response = trials.get("response", pd.Series(np.nan, trials.index))
    table = pd.DataFrame({"subject": trials.get("subject", "all"), **keys}, trials.index)
    table = table.assign(trials=response.notna(), missed=response.isna())
    if response.dtype.kind in "iuf":
        table["mean_response"] = response
        for name in [name for name in TRUTHS if name in trials and trials[name].nunique() > 1][:1]:
            table["correct"] = (response == trials[name]).astype(float).where(response.notna())
    how = {
        n: "sum" if n in ("trials", "missed") else "mean" for n in table.columns[1 + len(keys) :]
    }
    order = pd.Categorical(table["subject"], table["subject"].dropna().unique())
    return table.assign(subject=order).groupby(["subject", *keys], observed=True).agg(how)


def plot(trials: pd.DataFrame, by: Sequence[str] = ()) -> Figure:
    """Mean response and accuracy against each condition, a line per subject."""
    from .figure import Figure  # Matplotlib is slow to import

    table = conditions(trials, by)
    measures = [name for name in ("mean_response", "correct") if name in table] or ["trials"]
    if table.empty or table[measures[0]].isna().all():
        raise ValueError("There is nothing to plot. Map the response, and name a condition (--by).")
    names = list(table.index.unique("condition"))
    figure = Figure((1.2 + 2.9 * len(names), 0.4 + 2.6 * len(measures)), layout="constrained")
    panels = figure.subplots(len(measures), len(names), squeeze=False, sharey="row")
    for (row, column), panel in np.ndenumerate(panels):
        wide = table.loc[names[column], measures[row]].unstack("subject").infer_objects()
        numeric = all(isinstance(level, int | float | np.number) for level in wide.index)
        x = wide.index.to_numpy(float) if numeric else np.arange(len(wide))
        for subject, line in wide.items():
            kept = line.notna().to_numpy()
            panel.plot(x[kept], line[kept], "o-", ms=3, lw=1, alpha=0.8, label=_literal(subject))
        if not numeric or len(x) <= 6:
            panel.set_xticks(x, [f"{v:.3g}" if numeric else _literal(v) for v in wide.index])
        panel.set(
            xlabel=_literal(names[column]), ylabel=measures[row].replace("_", " ") * (not column)
        )
        panel.spines[["top", "right"]].set_visible(False)
    if 1 < wide.shape[1] <= _MOST_NAMED:
        figure.legend(*panel.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def _literal(text: Any) -> str:
    return textwrap.fill(str(text), 20).replace("$", r"\$")
