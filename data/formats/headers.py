"""The table among the rows of a text file or a sheet: its header, and the cells below."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, zip_longest
from typing import Any, NamedTuple

import pandas as pd

from .. import cells, limits, recoding

Rows = dict[int, list[str]]
"""By line."""

_SAMPLE_CELLS, _LAST = 100_000, 5
_FAMILIAR = re.compile(rf"{recoding.OURS.pattern}|participant|trial|rt")
_NUMBER = re.compile(r"[\[(]?\s*[+\-\N{MINUS SIGN}]?[.,]?\d[\d\s.,eE+\-\])%]*")
_GORILLAS_END = "END OF FILE"


def table(rows: Rows, names: Sequence[str], separator: str | None = None) -> pd.DataFrame:
    """The text under the header. Without a header, the columns are `names`, or column_1 …"""
    rows = _without_footer(rows)
    width = max(map(len, islice(rows.values(), 100)), default=1)
    sample = dict(islice(rows.items(), max(min(2000, _SAMPLE_CELLS // width), 20)))
    line, is_header = _start(sample, bool(names)) if rows else (0, True)
    body = {number: row for number, row in rows.items() if number >= line + is_header}
    if not body:
        raise ValueError("it needs a header of column names, and one row for each trial below it.")
    if not is_header:
        used = max(map(_extent, body.values()))
        header = [f"column_{i + 1}" for i in range(max(used, min(len(names), len(rows[line]))))]
        return named(_filled(header, body, separator), names)
    # A file that was appended to repeats its header, and the columns may then be others.
    header = _names(rows[line])
    own = set(filter(None, header))
    sections: list[tuple[list[str], Rows]] = [(header, {})]
    for number, row in body.items():
        if not own.isdisjoint(row) and _repeats(own, row) or row == rows[line]:
            sections.append((_names(row), {}))
        else:
            sections[-1][1][number] = row
    if all(names_there == header for names_there, _ in sections):
        sections = [(header, {n: row for _, part in sections for n, row in part.items()})]
    parts = [_filled(*section, separator) for section in sections]
    if len(parts) > 1:
        parts = [part.set_axis(recoding.headers(part.columns), axis=1) for part in parts]
    return named(pd.concat(parts) if len(parts) > 1 else parts[0], names)


def named(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if names and len(names) != table.shape[1]:
        raise ValueError(f"it has {table.shape[1]} columns, but {len(names)} names are given.")
    return table.set_axis(list(names), axis=1) if names else table


def _names(row: list[str]) -> list[str]:
    """NumPy and MATLAB write a header as a comment."""
    first = re.sub(r"^[#%]\s*(?=\w)", "", row[0].strip())
    return [first, *(cell.strip() for cell in row[1:])]


def _repeats(header: set[str], row: list[str]) -> bool:
    filled = {cell.strip() for cell in row} - {""}
    return len(filled & header) > max(1, min(len(header), len(filled)) / 2)


def _extent(row: Sequence[str]) -> int:
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _without_footer(rows: Rows) -> Rows:
    """Leave out remarks below the table, which are words in one cell."""
    rows = {number: row for number, row in rows.items() if row[0] != _GORILLAS_END}
    footer: list[int] = []
    for number, row in reversed(rows.items()):
        if _extent(row) > 1:
            for line in footer:
                del rows[line]
        if _extent(row) > 1 or " " not in row[0].strip() or _NUMBER.fullmatch(row[0]):
            break
        footer.append(number)
    return rows


class _Column(NamedTuple):
    """What the cells of a column look like, for judging whether a row is its header."""

    counts: Counter[str]
    """Of its cells, in distinct rows."""
    numeric: bool
    """Whether most of its last cells, which are surely below any header, are numbers."""

    @classmethod
    def of(cls, column: Iterable[str]) -> _Column:
        filled = [cell for cell in column if cell.lower() not in cells.BLANKS]
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in _last(filled)]
        return cls(Counter(filled), 2 * sum(numbers) > len(numbers))


def _last(things: list[Any]) -> list[Any]:
    return things[max(len(things) // 2, len(things) - _LAST) :]


def _start(rows: Rows, has_names: bool) -> tuple[int, bool]:
    """The line where the table starts, and whether that is a header.

    A header's cells are unlike those below them: words above numbers, or words that never recur.
    """
    stripped = {line: tuple(cell.strip() for cell in row) for line, row in rows.items()}
    last = _last(list(rows.values()))
    width, extent = (
        max(map(len, last)),
        max(min(map(_extent, last)), max(map(_extent, last)) // 2 + 1),
    )
    by_column = zip_longest(*dict.fromkeys(stripped.values()), fillvalue="")
    columns = [_Column.of(column) for column in islice(by_column, width)]
    numeric = sum(column.numeric for column in columns)
    used = sum(bool(column.counts) for column in columns)

    scores, first_trial = dict[int, tuple[int, int, bool]](), None
    for line, row in stripped.items():
        pairs = zip(row, columns, strict=False)
        words = [
            (c, column) for c, column in pairs if column.counts[c] and not _NUMBER.fullmatch(c)
        ]
        over_numbers = sum(column.numeric for _, column in words)
        unlike = sum(column.numeric or column.counts[c] == 1 for c, column in words)
        familiar = sum(bool(_FAMILIAR.fullmatch(recoding.plain(c))) for c, _ in words)
        pairs = zip(row, columns, strict=False)
        numbers = sum(column.numeric and bool(_NUMBER.fullmatch(c)) for c, column in pairs)
        full = _extent(row) >= extent
        is_trial = full and not over_numbers and not familiar and (numeric or has_names)
        if is_trial and scores:
            break
        if is_trial or (numbers >= max(over_numbers, 1) and len(row) >= extent):
            first_trial = first_trial or line
        named = 2 * unlike > used or (familiar and full and len(words) > 1)
        if named and not is_trial and not (has_names and (numbers or _extent(row) < used)):
            scores[line] = unlike, familiar, len(row) == width
    if scores:
        return max(scores, key=scores.__getitem__), True
    return first_trial or next(iter(rows)), False


def _filled(header: list[str], body: Rows, separator: str | None) -> pd.DataFrame:
    lengths = set(map(len, body.values()))
    if separator == " " and header[0] in ("#", "%"):
        header = header[1:]
    if separator in (" ", "\t") and lengths == {len(header) + 1}:
        numbers = [int(row[0]) if row[0].isdecimal() else 0 for row in body.values()]
        if all(a < b for a, b in pairwise([0, *numbers])):
            header = ["", *header]  # R names every column but its row numbers
    width = len(header)
    limits.check_shape(len(body), width)
    for line, row in body.items() if lengths != {width} else ():
        if _extent(row) > width or (separator == " " and len(row) < width):
            raise ValueError(
                f"line {line} has {len(row)} values, but the table has {width} columns. Put quotes"
                " around any value that holds the separator, or name the separator (separator=, or"
                " --separator)."
            )
        body[line] = (row + [""] * (width - len(row)))[:width]
    found = pd.DataFrame(list(body.values()), pd.Index(body, name="line"), header, dtype=object)
    return found.loc[:, found.columns != ""]
