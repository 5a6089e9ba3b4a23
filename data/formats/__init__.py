"""Each kind of file as a raw table: the lab's own column names, and its cells as they are."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from .. import limits
from . import eprime, records, stored, text

_WITH_PARTS: dict[str, Callable[[Path, str | None, Sequence[str]], pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), stored.workbook),
    ".mat": stored.matlab,
    **dict.fromkeys((".npz", ".npy"), stored.numpy),
    **dict.fromkeys((".rds", ".rda", ".rdata"), stored.r),
}
ENDINGS = {".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".parquet", *_WITH_PARTS}


def read(path: Path, part: str | None, separator: str | None, names: Sequence[str]) -> pd.DataFrame:
    """The index is named "line" or "row", and counts from 1."""
    limits.check_bytes(path.stat().st_size)
    ending = path.suffix.lower()
    if part is not None and ending not in _WITH_PARTS:
        raise ValueError("part names a sheet or a stored variable, and this file has none.")
    try:
        if ending in _WITH_PARTS:
            table = _WITH_PARTS[ending](path, part, names)
        else:
            table = stored.parquet(path) if ending == ".parquet" else _text(path, separator, names)
    except ValueError, OSError, ImportError:
        raise
    except MemoryError:
        raise ValueError(f"it does not fit in memory. {limits.SPLIT}") from None
    except Exception as error:
        # Each library has errors of its own for a damaged or misnamed file.
        raise ValueError(
            f"it is not a whole {path.suffix} file ({error}). Save it again."
        ) from None
    if table.empty:
        raise ValueError("it holds no trials.")
    limits.check_shape(*table.shape)
    if table.index.name is None:
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    return table


def _text(path: Path, separator: str | None, names: Sequence[str]) -> pd.DataFrame:
    limits.check_text(path)
    content = text.decoded(path)
    # JATOS saves jsPsych's JSON as .txt.
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', content):
        return records.read(content)
    if content.startswith(eprime.START):
        return eprime.read(content)
    return text.delimited(content, path.suffix.lower(), separator, names)
