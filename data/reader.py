"""Read tables of trials as labs save them."""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from . import cells, formats, recoding

Source = str | PathLike[str]
_SUBJECT_COLUMNS = ("participant", "participant_id", "subject_id", "subj", "subj_id", "subject_nr")


def read_trials(
    path: Source | Sequence[Source] | pd.DataFrame,
    line_numbers: bool = False,
    *,
    columns: Mapping[str, str] | None = None,
    coding: recoding.Coding | None = None,
    select: str | Iterable[str] = (),
    swap: str | Iterable[str] = (),
    part: str | None = None,
) -> pd.DataFrame:
    """One row per trial, from CSV, TSV, Excel, JSON, Parquet or MATLAB files.

    Headers become lower case with underscores. Subject labels stay text, as written.

    Parameters
    ----------
    path
        A file; several, as a list, a folder or a pattern like `data/*.csv`; or a DataFrame to tidy.
        Among several, a file with no subject column is one subject, named after the file.
    line_numbers
        Index each trial by its line in the file, which messages then name.
    columns
        Our names to yours, such as `{"response": "key_resp.keys"}`.
    coding
        What responses mean, such as "f=absent,j=present"; or another column's values, such as
        "side:left=-1,right=1". A list gives several; so do dictionaries.
    select
        Conditions that every kept row meets, such as "phase=test", "block>1" or "phase!=practice".
    swap
        Conditions such as "subject=S2". On the rows that meet one, the two responses change places.
    part
        The sheet of a workbook, or the variable of a MATLAB file.
    """
    conditions = [select] if isinstance(select, str) else list(select)
    options = dict(columns or {}), recoding.codings(coding), conditions
    files = [] if isinstance(path, pd.DataFrame) else _files(path)
    tables, absent = [], []
    sources: list[Any] = files or [path]
    for source, subject in zip(sources, _subjects(files), strict=True):
        try:
            raw = source if isinstance(source, pd.DataFrame) else formats.read(source, part)
            table, unmatched = _tidy(raw, subject, *options)
        except ValueError as error:
            raise ValueError(f"{source if files else 'The table'}: {error}") from None
        tables.append(table)
        absent.append(unmatched)
    for condition, value in sorted(set.intersection(*absent)):
        raise ValueError(f"select '{condition}': no row has '{value}'. Check its spelling.")
    if not any(map(len, tables)):
        raise ValueError(f"No row meets all of: {', '.join(conditions)}. Loosen the selection.")
    trials = _joined(dict(zip(files, tables, strict=True))) if len(files) > 1 else tables[0]
    if swaps := [swap] if isinstance(swap, str) else list(swap):
        try:
            trials = recoding.swapped(trials, swaps)
        except ValueError as error:
            raise ValueError(f"swap: {error}") from None
    if isinstance(path, pd.DataFrame):
        trials.attrs = dict(path.attrs)
        return trials
    return trials if line_numbers else trials.reset_index(drop=True)


def _files(path: Source | Sequence[Source]) -> list[Path]:
    found: list[Path] = []
    for one in map(Path, [path] if isinstance(path, str | PathLike) else path):
        matches = [one] if one.exists() else [Path(m) for m in glob.glob(str(one), recursive=True)]
        if one.is_dir():
            matches = [f for f in one.iterdir() if f.suffix.lower() in formats.READERS]
        # Hidden files, and the lock files of open workbooks.
        matches = [f for f in matches if f == one or not f.name.startswith((".", "~$"))]
        if not matches:
            raise FileNotFoundError(f"{one} does not exist, or holds no files of trials.")
        found += sorted(matches, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(12), str(f)))
    if not found:
        raise ValueError("Give at least one file of trials.")
    stems = pd.Series([file.resolve().with_suffix("") for file in found])
    if (twice := stems.duplicated()).any():
        raise ValueError(
            f"{stems[twice].iloc[0]} is given twice, or in two formats, so its trials would count"
            " twice. Pick the files by a pattern such as *.csv."
        )
    return found


def _subjects(files: list[Path]) -> list[str | None]:
    """Each file's subject, should it name none: BIDS's label, or what sets its path apart."""
    if len(files) < 2:
        return [None]
    bids = [re.match(r"sub-[^_.]+", file.name) for file in files]
    if all(bids):
        return [match[0] for match in bids if match]
    for names in ([f.stem for f in files], [f.resolve().parent.name for f in files]):
        if len(set(names)) == len(names):
            return list(names)
    return [file.with_suffix("").as_posix() for file in files]


def _tidy(
    raw: pd.DataFrame,
    subject: str | None,
    columns: Mapping[str, str],
    codings: Mapping[str, Mapping[str, object]],
    conditions: list[str],
) -> tuple[pd.DataFrame, set[tuple[str, str]]]:
    """The trials, and each (condition, value) that matched no row."""
    separator = raw.attrs.get("separator")
    table = recoding.renamed(raw.set_axis(recoding.headers(raw.columns), axis=1), columns)
    if "stimuli" in table and not {"stimulus", "stimulus_1"} & set(table):
        table = table.rename(columns={"stimuli": "stimulus"})
    table = _with_subject(table, subject)
    unmatched = {(c, v) for c in conditions for v in recoding.unmatched(table, c, separator)}
    kept = [recoding.selected(table, condition, separator) for condition in conditions]
    table = table[np.all(kept, axis=0)] if kept else table
    if table.empty:
        return table, unmatched

    found: dict[str, pd.Series] = {}
    sizes = pd.to_numeric(table["set_size"], errors="coerce") if "set_size" in table else None
    for name, column in ((str(name), column) for name, column in table.items()):
        bare = name in ("stimulus", "reliability", *columns) and name not in ("response", "subject")
        listed = (
            None if name == "subject" or f"{name}_1" in table else cells.items(column, bare, sizes)
        )
        if listed is not None and listed.shape[1] > 1 and name != "response":
            found |= {f"{name}_{number}": listed[i] for number, i in enumerate(listed, 1)}
        else:
            found[name] = listed[0] if listed is not None and listed.shape[1] == 1 else column
    for name, codes in codings.items():
        stem = re.compile(rf"{re.escape(recoding.plain(name))}_\d+")
        each = [n for n in found if stem.fullmatch(n)] if name not in found else []
        for own in each or [recoding.find(pd.DataFrame(columns=list(found)), name)]:
            found[own] = recoding.recoded(found[own].rename(own), codes, separator)
    for name, column in found.items():
        text = name in ("subject", *_SUBJECT_COLUMNS)
        found[name] = cells.labels(column) if text else cells.parse(name, column, separator)
    return _without_totals(pd.DataFrame(found)), unmatched


def _without_totals(trials: pd.DataFrame) -> pd.DataFrame:
    """Refuse a spreadsheet's last row of sums or means, which would pass for an odd trial."""
    numbers = trials.select_dtypes("number")
    last, above = numbers.iloc[-1].dropna(), numbers.iloc[:-1]
    varied = [name for name in last.index if above[name].nunique() > 1]
    novel = any(not above[name].eq(last[name]).any() for name in varied)
    if len(above) >= 10 and len(varied) >= 2 and novel:
        for summary in (above[varied].sum(), above[varied].mean()):
            if np.allclose(last[varied], summary, rtol=1e-6, atol=0):
                place = f"{trials.index.name or 'row'} {trials.index[-1]}"
                raise ValueError(f"{place} holds the sums or means of the rows above. Delete it.")
    return trials


def _with_subject(table: pd.DataFrame, subject: str | None) -> pd.DataFrame:
    if "subject" in table:
        # PsychoPy and jsPsych may write a label once, or never if no one typed it.
        known = cells.labels(table["subject"]).dropna().unique()
        if subject is None or len(known) > 1:
            return table
        return table.assign(subject=known[0] if len(known) else subject)
    for name in _SUBJECT_COLUMNS:
        if name in table and cells.labels(table[name]).notna().any():
            return _with_subject(table.assign(subject=table[name]), subject)
    if {"trial_index", "internal_node_id"} <= set(table) or {"trial_index", "time_elapsed"} <= set(
        table
    ):
        # jsPsych counts from 0 for each visitor. Pooling them would look like one noisy subject.
        run = (pd.to_numeric(table["trial_index"], errors="coerce") == 0).cumsum()
        if run.max() > 1:
            return table.assign(subject=f"{subject or ''} run ".lstrip() + run.astype(str))
    return table if subject is None else table.assign(subject=subject)


def _joined(tables: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    tables = {file: table for file, table in tables.items() if len(table)}
    for name in ("response", "confidence"):
        lacking = [file for file, table in tables.items() if name not in table]
        if 0 < len(lacking) < len(tables):
            raise ValueError(
                f"{lacking[0]} has no column '{name}', though other files do. Rename its column, or"
                " leave the file out."
            )
    # A file's lone stimulus is the first of another's several.
    numbered = {name[:-2] for table in tables.values() for name in table if name.endswith("_1")}
    parts = []
    for file, table in tables.items():
        first = {name: f"{name}_1" for name in numbered if f"{name}_1" not in table}
        lines = pd.Index([f"{line} of {file}" for line in table.index], name=table.index.name)
        parts.append(table.rename(columns=first).set_axis(lines))
    return pd.concat(parts)
