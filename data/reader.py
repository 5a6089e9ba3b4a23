"""Read tables of trials as labs save them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from . import cells, formats, limits, people, recoding, sources, tidying
from .sources import Source

APART = "observerzoo_apart"
"""In `DataFrame.attrs`: a column whose values each need a model of their own."""


def read_trials(
    path: Source | Sequence[Source] | pd.DataFrame,
    line_numbers: bool = False,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    coding: recoding.Coding | None = None,
    select: str | Iterable[str] = (),
    swap: str | Iterable[str] = (),
    part: str | None = None,
    subjects: str | None = None,
    counts: str | None = None,
    missing: Any = (),
    derive: str | Iterable[str] | Mapping[str, str] = (),
    separator: str | None = None,
    names: str | Sequence[str] = (),
) -> pd.DataFrame:
    """One row per trial, from text, Excel, JSON, Parquet, MATLAB, NumPy or R files.

    Headers become lower case with underscores. Subject labels stay text, as written.

    Parameters
    ----------
    path
        A file; several, as a list, a folder or a pattern like `data/*.csv`; or a DataFrame to tidy.
        Among several, a file that names no one is one subject, named after the file.
    line_numbers
        Index each trial by its line in the file, which messages then name.
    columns
        Our names to yours, such as `{"response": "key_resp.keys"}`. Items may be a range of
        columns, "left..right", or a list.
    coding
        What responses mean, such as "f=absent,j=present"; or another column's values, such as
        "side:left=-1,right=1". A list gives several; so do dictionaries.
    select
        Conditions that every kept row meets, such as "phase=test", "block>1" or "phase!=practice".
    swap
        Conditions such as "subject=S2". On the rows that meet one, the two responses change places.
    part
        The sheet of a workbook, or a stored variable. A `*` in it stacks all that match.
    subjects
        "one" takes all trials as one person's. A pattern such as "{subject}_session*" takes the
        subject from each file's name.
    counts
        For rows that stand for many trials: "count", "n_yes/n_total" or "n_no,n_yes". "none" says
        that each row is one trial.
    missing
        Values that pad the stimuli, such as 999; or another column's, such as "response:-10".
    derive
        Columns to work out, in order, such as "stimulus = degrees(stimulus)".
    separator, names
        For text: the character between cells, or "tab" or "space"; and every column's name.
    """
    options = tidying.Options.of(coding, select, missing, derive, counts)
    header = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)
    files = [] if isinstance(path, pd.DataFrame) else sources.files(path)
    raws: dict[Path | None, pd.DataFrame] = {}
    each: Sequence[Path | None] = files
    for file in each or [None]:
        with _blamed(file):
            raw: Any = formats.read(file, part, separator, header) if file else path
            raws[file] = _renamed(raw, columns or {}, file)
        with _blamed("The set of files"):
            limits.check_cells(sum(one.size for one in raws.values()) * bool(files))

    hows, tables, absent = _name_subjects(raws, subjects, columns or {}), {}, []
    for file in list(raws):
        with _blamed(file):
            tables[file], unmatched = tidying.tidy(raws.pop(file), options)
        absent.append(unmatched)
    for condition, value in sorted(set.intersection(*absent)):
        raise ValueError(f"select '{condition}': no row has '{value}'. Check its spelling.")
    if not any(map(len, tables.values())):
        raise ValueError(f"No row meets all of: {', '.join(options.select)}. Loosen the selection.")
    trials = _joined(tables) if len(files) > 1 else next(iter(tables.values()))
    with _blamed("swap"):
        trials = recoding.swapped(trials, tidying.listed(swap)) if swap else trials
    if isinstance(path, pd.DataFrame):
        trials.attrs = {**path.attrs, **trials.attrs}
    elif len({sources.bids_columns(file).get("task") for file in files}) > 1:
        trials.attrs[APART] = "task"
    trials = people.noted(trials, *filter(None, hows))
    return trials if line_numbers or not files else trials.reset_index(drop=True)


@contextmanager
def _blamed(source: Path | str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source or 'The table'}: {error}") from None


def _renamed(raw: pd.DataFrame, columns: Mapping[str, Any], file: Path | None) -> pd.DataFrame:
    headers = recoding.headers(raw.columns)
    table = recoding.renamed(raw.set_axis(headers, axis=1), columns)
    if "stimuli" in table and not {"stimulus", "stimulus_1"} & set(table):
        table = table.rename(columns={"stimuli": "stimulus"})
    named = sources.bids_columns(file) if file else {}
    table = table.assign(**{name: value for name, value in named.items() if name not in table})
    written = dict(zip(headers, map(str, raw.columns), strict=True))
    table.attrs = {**raw.attrs, "written": written, "mapped": list(map(recoding.plain, columns))}
    return table


def _name_subjects(
    raws: dict[Path | None, pd.DataFrame], subjects: str | None, columns: Mapping[str, Any]
) -> list[str]:
    """Give each table its `subject` column, if it can have one, and say what each came from."""
    files = [file for file in raws if file]
    fallbacks = dict(zip(files, sources.subjects(files), strict=True)) if len(files) > 1 else {}
    mapped = {recoding.plain(ours): str(theirs) for ours, theirs in columns.items()}
    if subjects is not None and "subject" in mapped:
        raise ValueError("Give either subjects or a column for 'subject', and not both.")
    skip = {*map(recoding.plain, mapped.values()), *(_uninformative(raws) if fallbacks else ())}
    hows = []
    for file, table in raws.items():
        with _blamed(file):
            if subjects == "one":
                labels, how = "all", "your choice"
            elif subjects is not None:
                labels = sources.subject_by_pattern(file or Path(), subjects)
                how = f"the pattern '{subjects}'"
            else:
                labels, how = _found(table, skip, fallbacks.get(file), mapped.get("subject"))  # type: ignore[arg-type]
        raws[file] = table if labels is None else table.assign(subject=labels)
        hows.append(how)
    return hows


def _uninformative(raws: Mapping[Path | None, pd.DataFrame]) -> set[str]:
    """Columns with one label in all the files, unless nothing else could name their one person."""
    labels: dict[str, set[str]] = {}
    for table in raws.values():
        for name, column in people.candidates(table).items():
            labels.setdefault(name, set()).update(column.dropna())
    certain = {name for name in labels if people.sign(name) == people.Sign.CERTAIN}
    constant = {name for name in labels if len(labels[name]) == 1}
    return constant if certain - constant else constant - certain


def _found(
    table: pd.DataFrame, skip: set[str], fallback: str | None, mapped: str | None
) -> tuple[Any, str]:
    """One file's labels. `fallback` is its name, if there are several files."""
    if "subject" in table:
        found = people.Finding(table["subject"], f"the column '{mapped}'" if mapped else "")
    else:
        found = people.find(table, skip, alone=fallback is None)
    how = found.how
    for name, written in table.attrs["written"].items():
        how = how.replace(f"'{name}'", f"'{written}'")
    if fallback is None:
        return None if found.labels is None else found.labels.to_numpy(), how
    if found.question:
        raise ValueError(
            f"{found.question} If each file is one person's, --subjects '{{subject}}'."
        )
    # PsychoPy and jsPsych may write a label once, or never if no one typed it.
    known = [] if found.labels is None else cells.labels(found.labels).dropna().unique()
    if found.labels is None or not len(known):
        return fallback, "their files' names"
    if not how.startswith("the column") and how:
        return f"{fallback} " + cells.labels(found.labels).to_numpy(object), how
    return known[0] if len(known) == 1 else found.labels.to_numpy(), how or "the column 'subject'"


def _joined(tables: Mapping[Path | None, pd.DataFrame]) -> pd.DataFrame:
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
