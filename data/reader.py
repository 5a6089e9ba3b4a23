"""Read a table of trials from a text file, as people save them."""

import csv
import io
import re
from collections import Counter
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

_SEPARATORS = ",;\t|"
_BLANKS = {"", "na", "n/a", "nan", "null", "#n/a"}
_WORDS = {"true": 1, "yes": 1, "present": 1, "false": 0, "no": 0, "absent": 0}
_BINARY = ("response", "target_present")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def read_trials(path: str | PathLike[str], line_numbers: bool = False) -> pd.DataFrame:
    """Read a CSV or TSV file in UTF-8, one row per trial.

    Headers become lower case with underscores. Subject labels stay text, as written. With
    `line_numbers` the index is each trial's line in the file, which messages then name.
    """
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    try:
        separator = max(_SEPARATORS, key=lambda s: _regularity(_rows(text[:50_000], s)))
        cells = _cells(_rows(text, separator, strict=True))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    trials = pd.DataFrame({name: _parse(name, cells[name], separator) for name in cells})
    return trials if line_numbers else trials.reset_index(drop=True)


def _rows(text: str, separator: str, strict: bool = False) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    dialect = {"delimiter": separator, "skipinitialspace": separator != "\t", "strict": strict}
    reader, rows = csv.reader(io.StringIO(text), **dialect), {}  # type: ignore[arg-type]
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows[reader.line_num] = row
    except csv.Error:
        line = max(rows, default=0) + 1
        raise ValueError(
            f"line {line} opens a quote that is not closed. Close or remove it."
        ) from None
    return rows


def _regularity(rows: dict[int, list[str]]) -> int:
    """How well a separator splits the text: the widest row made only of names."""
    return max(map(_names, list(rows.values())[:30]), default=0)


def _names(row: list[str]) -> int:
    filled = [cell.strip() for cell in row if cell.strip()]
    numeric = sum(bool(re.match(r"[+-]?\.?\d", cell)) for cell in filled)
    return 0 if numeric > len(filled) / 4 else len(filled)


def _cells(rows: dict[int, list[str]]) -> pd.DataFrame:
    """The text under the header, which is the first row of names at least half the widest."""
    widest = _regularity(rows)
    start = next((n for n, row in rows.items() if _names(row) > widest / 2), None)
    if start is None or start == max(rows):
        raise ValueError("it needs a header of column names, and one row for each trial below it.")
    names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in rows[start]]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"{count} columns are named '{name}'. Rename or remove all but one.")
    body = {line: row for line, row in rows.items() if line > start and row != rows[start]}
    for line, row in body.items():
        if any(map(str.strip, row[len(names) :])):
            raise ValueError(
                f"line {line} has {len(row)} values, but the header names {len(names)}. Put quotes"
                " around any value that holds the separator."
            )
    table = pd.DataFrame(list(body.values()), pd.Index(body, name="line"), dtype=object)
    table = table.reindex(columns=range(len(names))).fillna("").set_axis(names, axis=1)
    return table.loc[:, table.columns != ""]


def _parse(name: str, cells: pd.Series, separator: str) -> pd.Series:
    """Numbers where every cell is one, else text; blank cells become NaN."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype=str).str.strip()
    values = text.mask(text == "") if name == "subject" else _values(name, text, separator)
    return values.iloc[codes].set_axis(cells.index)


def _values(name: str, text: pd.Series, separator: str) -> pd.Series:
    lower = text.str.lower()
    blank = lower.isin(_BLANKS)
    plain = text.mask(blank).str.replace("\N{MINUS SIGN}", "-")
    commas = plain.dropna()[plain.dropna().str.fullmatch(r"[+-]?\d*,\d+([eE][+-]?\d+)?")]
    # In a comma-separated file "1,234" may be a thousand; it stays text, and is refused if used.
    if len(commas) and (separator != "," or not commas.str.fullmatch(_THOUSANDS).all()):
        plain = (
            plain.str.replace(",", ".") if not plain.str.contains(".", regex=False).any() else plain
        )
    numbers = pd.to_numeric(plain, errors="coerce")
    if name in _BINARY:
        numbers = numbers.fillna(lower.map(_WORDS))
    if (numbers.isna() & ~blank).any():
        return text.mask(blank)
    whole = not blank.any() and bool(np.all(numbers % 1 == 0)) and numbers.abs().max() < 2**53
    return numbers.astype(int if whole else float)
