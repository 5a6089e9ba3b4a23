"""Rows of cells out of delimited text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from .. import limits
from . import headers

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t| "
_USUAL = {".csv": ",;\t|", ".tsv": "\t"}
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE = 20_000
_LONGEST_CELL = 2**30


def decoded(path: Path) -> str:
    import charset_normalizer  # slow to import

    # Any bytes are Windows-1252, so it comes last, however odd the text looks in UTF-8.
    readings = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=math.inf)
    found = min(readings, key=lambda one: _ENCODINGS.index(one.encoding), default=None)
    if found is None or str(found)[:_SAMPLE].count("\0") > 5:
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. Export the trials as 'CSV UTF-8'."
        )
    # Files that were joined keep their byte-order marks.
    return unicodedata.normalize("NFC", str(found).replace("\ufeff", ""))


def delimited(text: str, ending: str, separator: str | None, names: Sequence[str]) -> pd.DataFrame:
    """The cells as text, indexed by line. `attrs` holds the separator."""
    import clevercsv  # slow to import

    sample = text[:_SAMPLE]
    # Spaces are in any title or label, so they count only where nothing likelier does.
    usual = _USUAL.get(ending, ",;\t|" if "\t" in sample else _SEPARATORS)
    marks = [mark for mark in usual if mark in sample] or list(_SEPARATORS)
    if separator is not None:
        marks = [_NAMED.get(separator.lower(), separator)]
        if len(marks[0]) != 1 or marks[0] in '"\r\n':
            raise ValueError(f"the separator is one character, tab or space, not '{separator}'.")
    dialect = clevercsv.Detector().detect(sample, marks)
    mark = dialect and dialect.delimiter or marks[0]
    escaped = dialect is not None and dialect.escapechar == "\\" and '\\"' in sample

    usual_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        rows = dict(_rows(io.StringIO(text, newline=None).readlines(), mark, escaped))
    finally:
        csv.field_size_limit(usual_limit)
    table = headers.table(rows, names, mark)
    table.attrs["separator"] = mark
    return table


def _rows(lines: list[str], mark: str, escaped: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with its line's number."""
    remaining = iter([line.strip() + "\n" for line in lines] if mark == " " else lines)
    limits.check_shape(len(lines), 0)
    for line in (line for line in lines if len(line) > limits.MOST_COLUMNS):
        limits.check_shape(1, _width(line, mark))
    reader = csv.reader(
        remaining,
        delimiter=mark,
        escapechar="\\" if escaped else None,
        skipinitialspace=mark != "\t",
        strict=True,
    )
    skipped = 0
    while (start := reader.line_num + skipped) < len(lines):
        try:
            row = next(reader)
        except csv.Error:
            record = "".join(lines[start : reader.line_num + skipped])
            while record.count('"') % 2 and len(record) < _SAMPLE and (more := next(remaining, "")):
                record, skipped = record + more, skipped + 1
            row = _with_bare_quotes(record.rstrip("\n"), mark, start + 1)
        # A table copied from a page may keep its code fence.
        if "".join(row).strip() and not (row[0][:3] == "```" and not "".join(row[1:])):
            yield reader.line_num + skipped, row


def _width(line: str, mark: str) -> int:
    bare = "".join(line.split('"')[::2])
    return len(bare.split(None, limits.MOST_COLUMNS)) if mark == " " else bare.count(mark) + 1


def _with_bare_quotes(record: str, mark: str, line: int) -> list[str]:
    """PsychoPy puts quotes around a cell, and leaves those inside it as they are."""
    pattern = rf'{re.escape(mark)}((?:"[^"]*"|[^"{re.escape(mark)}])*)'
    found = [cell.strip() for cell in re.findall(pattern, mark + record)]
    quoted = [re.fullmatch(r'"(.*)"', cell, re.DOTALL) for cell in found]
    broken = any("\n" in cell and not whole for cell, whole in zip(found, quoted, strict=True))
    if broken or record.count('"') % 2:
        raise ValueError(f"line {line} opens a quote that is not closed. Close or remove it.")
    return [whole[1] if whole else cell for cell, whole in zip(found, quoted, strict=True)]
