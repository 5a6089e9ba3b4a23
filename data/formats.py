"""Each kind of file as a raw table: the lab's own column names, and its cells as they are."""

import json
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from . import matlab, text

MOST_BYTES = 2**30
MOST_ROWS = 4_000_000


def read(path: Path, part: str | None) -> pd.DataFrame:
    """The index is named "line" or "row", and counts from 1."""
    if path.stat().st_size > MOST_BYTES:
        raise ValueError("it is larger than 1 GB. Split it, or leave out the columns not needed.")
    reader = READERS.get(path.suffix.lower(), _text)
    if part is not None and reader not in (_workbook, matlab.read):
        raise ValueError("part names a sheet or a MATLAB variable, and this file has none.")
    try:
        table = reader(path, part)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (ValueError, OSError, ImportError):
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged or misnamed file.
        raise ValueError(
            f"it is not a whole {path.suffix} file ({error}). Save it again."
        ) from None
    if table.empty:
        raise ValueError("it holds no trials.")
    if table.index.name is None:
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    return table


def _text(path: Path, _: None) -> pd.DataFrame:
    content = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    if content.count("\n") > MOST_ROWS:
        raise ValueError(f"it has more than {MOST_ROWS:,} lines. Split it, say by subject.")
    # JATOS saves jsPsych's JSON as .txt.
    is_json = path.suffix.lower() in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', content)
    return _json(content) if is_json else text.delimited(content)


def _json(content: str) -> pd.DataFrame:
    """An array of trials, an object that holds one, an object of columns, or one per line."""
    try:
        try:
            documents = [json.loads(content)]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            documents = [json.loads(line) for line in content.splitlines() if line.strip()]
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error}). Correct it, or save it again.") from None
    several = len(documents) > 1
    return pd.DataFrame([row for one in documents for row in _records(one, several)], dtype=object)


def _records(document: Any, may_be_a_row: bool) -> list[dict[str, Any]]:
    if isinstance(document, list):
        return [row for one in document for row in _records(one, True)]
    if not isinstance(document, dict):
        raise ValueError("it needs an array of trials, each an object with its own values.")
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    nested = [name for name, value in lists.items() if value and isinstance(value[0], dict)]
    if may_be_a_row and not {"trials", "data"} & set(nested):
        return [document]
    shared = {name: value for name, value in document.items() if name not in lists}
    if len(nested) > 1:
        nested = [name for name in nested if name in ("trials", "data")]
    if len(nested) == 1:
        return [shared | row for row in _records(lists[nested[0]], True)]
    if len({len(value) for value in lists.values()}) != 1:
        raise ValueError("it needs one array of trials, or columns that are equally long.")
    rows = zip(*lists.values(), strict=True)
    return [shared | dict(zip(lists, row, strict=True)) for row in rows]


def _workbook(path: Path, part: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    filled = {str(name): sheet for name, sheet in sheets.items() if not sheet.empty}
    if part not in filled and (part is not None or len(filled) != 1):
        raise ValueError(
            f"name the sheet with the trials (part=, or --part). It has: {', '.join(filled)}."
        )
    cells = filled[part or next(iter(filled))].to_numpy().tolist()
    rows = {number: row for number, row in enumerate(cells, 1) if any(map(str.strip, row))}
    return text.under_the_header(rows).rename_axis("row")


def _parquet(path: Path, _: None) -> pd.DataFrame:
    table = pd.read_parquet(path)
    return table.reset_index(drop=table.index.names == [None])


READERS: dict[str, Callable[[Path, Any], pd.DataFrame]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".json", ".jsonl"), _text),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
    ".parquet": _parquet,
    ".mat": matlab.read,
}
