"""What cells mean: blanks, numbers however they are written, labels, and lists of items."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

WORDS = {"true": 1, "yes": 1, "present": 1, "false": 0, "no": 0, "absent": 0}
BLANKS = {"", "na", "n/a", "nan", "null", "[]"}
MOST_ITEMS = 128
TRUTHS = ("target_present", "category", "same", "common", "change", "object")
"""The columns that hold the right answer in the zoo's tasks."""
BINARY = ("response", *TRUTHS)
_OF_NUMPY = re.compile(r"\bnp\.\w+\(([^()]*)\)|^array\((\[.*\])[^\]]*\)$", re.DOTALL)
_LIST = re.compile(r"[\[(][^\[\](){}]*[\])]")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:[., ]\d{3})+(?:[.,]\d+)?"


def as_text(column: pd.Series) -> pd.Series:
    """Any column as stripped text, with "" for a blank."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(_spelled)
    codes, distinct = pd.factorize(column)
    spelled = [_spelled(cell).strip() for cell in distinct]
    # PsychoPy writes the repr of NumPy's values, as in [np.float64(0.5)].
    spelled = [_OF_NUMPY.sub(r"\1\2", cell) if "(" in cell else cell for cell in spelled]
    return pd.Series(np.array([*spelled, ""], object)[codes], column.index, object)


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | dict):
        return json.dumps(
            cell, default=lambda value: np.asarray(value).tolist(), ensure_ascii=False
        )
    if isinstance(cell, pd.DataFrame):
        return cell.to_json(orient="records")
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def labels(column: pd.Series) -> pd.Series:
    """Text as written."""
    text = as_text(column)
    return text.astype(str).mask(text == "")


def parse(name: str, column: pd.Series, separator: str | None) -> pd.Series:
    """Numbers where every cell is one, else text; blank cells become NaN."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return _narrowest(column)
    codes, distinct = pd.factorize(as_text(column))
    return (
        _values(name, pd.Series(distinct, dtype=str), separator).iloc[codes].set_axis(column.index)
    )


def _values(name: str, text: pd.Series, separator: str | None) -> pd.Series:
    lower = text.str.lower()
    blank = lower.isin(BLANKS)
    if name == "response" and lower[~blank].nunique() > 2:
        blank |= lower == "none"  # PsychoPy's word for no key, unless it is one of two answers
    plain = text.mask(blank).str.replace("\N{MINUS SIGN}", "-")
    commas = plain.dropna()[plain.dropna().str.fullmatch(r"[+-]?\d*,\d+([eE][+-]?\d+)?")]
    # Beside separating commas, "1,234" may be a thousand; it stays text, and is refused if used.
    decimal = separator not in (",", None) or not commas.str.fullmatch(_THOUSANDS).all()
    if len(commas) and decimal and not plain.str.contains(".", regex=False).any():
        plain = plain.str.replace(",", ".")
    numbers = pd.to_numeric(plain, errors="coerce")
    if name in BINARY:
        numbers = numbers.fillna(lower.map(WORDS))
    if (numbers.isna() & ~blank).any():
        return text.mask(blank)
    # pandas's own conversion may be off in the last digit.
    return _narrowest(plain.mask(lower.isin(WORDS)).astype(float).fillna(numbers))


def _narrowest(numbers: pd.Series) -> pd.Series:
    whole = bool(np.all(numbers % 1 == 0)) and numbers.abs().max() < 2**53
    return numbers.astype(int if whole else float)


def items(column: pd.Series, bare: bool, set_size: pd.Series | None) -> pd.DataFrame | None:
    """A column of lists as text [trial, item]; None if it is not one.

    With `bare`, lists of numbers need no brackets, unless they could be read as single numbers.
    """
    if column.dtype.kind in "biuf":
        return None
    codes, distinct = pd.factorize(as_text(column))
    filled = [cell for cell in distinct if cell.lower() not in BLANKS]
    bracketed = any(map(_LIST.fullmatch, filled[:200]))
    if bracketed:
        # A stray word becomes an item, so that it is blamed and not the lists around it.
        odd = [cell for cell in filled if not (_LIST.fullmatch(cell) or _is_number(cell))]
        rare = np.isin(codes, distinct.get_indexer(odd)).mean() < 0.5
        bracketed = rare and all(re.fullmatch(r"[\w#/!?.-]+", cell) for cell in odd)
    if not (bracketed or (bare and re.search(r"[\s,;|]", "".join(filled)))):
        return None
    marks = next((m for m in (";", "|", ",") if any(m in cell for cell in filled)), None)
    lists = [_split(cell, marks) for cell in distinct]
    lengths = np.array([len(one) for one in lists])
    if lengths.max() == 1 and any(cell.startswith("(") for cell in filled):
        return None  # a spreadsheet may show −8 as (8)
    if not bracketed:
        numeric = all(_is_number(p) or p.lower() in BLANKS for one in lists for p in one)
        counted = set_size is not None and bool((lengths[codes] == set_size)[set_size > 0].all())
        single = any(_is_number(c) and "," in c or re.fullmatch(_THOUSANDS, c) for c in filled)
        plain = counted or marks in (";", "|") or (not single and np.mean(lengths[codes] > 1) > 0.5)
        if not (numeric and plain and lengths.max() > 1):
            return None
    if lengths.max() > MOST_ITEMS:
        return None
    padded = [one + [""] * (lengths.max() - len(one)) for one in lists]
    return pd.DataFrame(padded, dtype=object).iloc[codes].set_axis(column.index)


def keys(column: pd.Series) -> pd.Series:
    """Responses out of PsychoPy's lists: ['f'] is f, None is blank, and two keys are f+j."""
    if column.dtype.kind in "biuf":
        return column
    text = as_text(column)
    lists = [cell for cell in text.unique() if cell[:1] == "[" and _LIST.fullmatch(cell)]
    if not set(lists) - {"[]"}:
        return column
    meant = {"None": ""} | {cell: "+".join(_split(cell, ",")) for cell in lists}
    return text.map(lambda cell: meant.get(cell, cell))


def _split(cell: str, marks: str | None) -> list[str]:
    parts = [re.sub(r"^u'", "'", part.strip()) for part in cell.strip("[]()").split(marks)]
    return ["" if part == "None" else part.strip(" '\"") for part in parts]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+\-\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text))
