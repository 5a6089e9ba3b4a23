"""The table in a text file or a sheet: its separator, its header, and the cells below."""

import csv
import io
import re

import pandas as pd

_SEPARATORS = ",;\t|"


def delimited(text: str) -> pd.DataFrame:
    """The cells as text, indexed by line. `attrs` holds the separator."""
    separator = max(_SEPARATORS, key=lambda s: _regularity(_rows(text[:50_000], s)))
    table = under_the_header(_rows(text, separator, strict=True))
    table.attrs["separator"] = separator
    return table


def _rows(text: str, separator: str, strict: bool = False) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    dialect = {"delimiter": separator, "skipinitialspace": separator != "\t", "strict": strict}
    reader, rows = csv.reader(io.StringIO(text), **dialect), {}  # type: ignore[arg-type]
    try:
        for row in reader:
            # A table copied from a page may keep its code fence.
            if any(map(str.strip, row)) and not re.fullmatch(r"```\w*", "".join(row)):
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


def under_the_header(rows: dict[int, list[str]]) -> pd.DataFrame:
    """The text under the header, which is the first row of names at least half the widest."""
    widest = _regularity(rows)
    start = next((n for n, row in rows.items() if _names(row) > widest / 2), None)
    if start is None or start == max(rows):
        raise ValueError("it needs a header of column names, and one row for each trial below it.")
    names = [cell.strip() for cell in rows[start]]
    body = {line: row for line, row in rows.items() if line > start and row != rows[start]}
    for line, row in body.items():
        if any(map(str.strip, row[len(names) :])):
            raise ValueError(
                f"line {line} has {len(row)} values, but the header names {len(names)}. Put quotes"
                " around any value that holds the separator."
            )
    cells = [(row + [""] * (len(names) - len(row)))[: len(names)] for row in body.values()]
    table = pd.DataFrame(cells, pd.Index(body, name="line"), names, dtype=object)
    return table.loc[:, table.columns != ""]
