"""Trials out of JSON: an array of them, an object that holds one, or an object of columns."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from .. import limits
from ..people import PART

Record = dict[str, Any]
_SPACE = re.compile(r"\s*")


def read(content: str) -> pd.DataFrame:
    """JATOS writes a document for each visit, one after another."""
    documents = list(_documents(content))
    return table(_records(documents[0] if len(documents) == 1 else documents, False))


def table(rows: list[Record]) -> pd.DataFrame:
    limits.check_shape(len(rows), len(set().union(*rows)))
    return pd.DataFrame(rows, dtype=object)


def _documents(content: str) -> Iterator[Any]:
    decoder, place = json.JSONDecoder(), 0
    while (place := _SPACE.match(content, place).end()) < len(content):  # type: ignore[union-attr]
        try:
            document, place = decoder.raw_decode(content, place)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"it is not valid JSON ({error}). Correct it, or save it again."
            ) from None
        yield document


def _records(document: Any, may_be_a_row: bool) -> list[Record]:
    if isinstance(document, list):
        parts = [_records(one, True) for one in document]
        if len(parts) > 1 and max(map(len, parts)) > 1:
            parts = [[{PART: n} | row for row in part] for n, part in enumerate(parts, 1)]
        return [row for part in parts for row in part]
    if not isinstance(document, dict):
        raise ValueError("it needs an array of trials, each an object with its own values.")
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    nested = [name for name, value in lists.items() if value and isinstance(value[0], dict)]
    if may_be_a_row and not {"trials", "data"} & set(nested):
        return [document]
    shared = {name: value for name, value in document.items() if name not in lists}
    shared |= pd.json_normalize(shared).to_dict("index").get(0, {})
    nested = [name for name in nested if name in ("trials", "data")] or nested
    if nested:
        return [
            shared | ({PART: name} if len(nested) > 1 else {}) | row
            for name in nested
            for row in _records(lists[name], True)
        ]
    if len({len(value) for value in lists.values()}) != 1:
        raise ValueError("it needs one array of trials, or columns that are equally long.")
    rows = zip(*lists.values(), strict=True)
    return [shared | dict(zip(lists, row, strict=True)) for row in rows]
