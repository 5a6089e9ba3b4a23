"""What cells mean: blanks, numbers however they are written, labels, and lists of items."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

WORDS = {"true": 1, "yes": 1, "present": 1, "false": 0, "no": 0, "absent": 0}
BLANKS = {"", "na", "n/a", "nan", "null", "#n/a", "[]"}
MOST_ITEMS = 128
_BINARY = ("response", "target_present")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:[., ]\d{3})+(?:[.,]\d+)?"


def as_text(column: pd.Series) -> pd.Series:
    """Any column as stripped text, with "" for a blank."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(_spelled)
    codes, distinct = pd.factorize(column)
    spelled = np.array([*(_spelled(cell).strip() for cell in distinct), ""], object)
    return pd.Series(spelled[codes], column.index, object)


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | dict):
        return json.dumps(
            cell, default=lambda value: np.asarray(value).tolist(), ensure_ascii=False
        )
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
    if name in _BINARY:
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
    flat = re.compile(r"[\[(][^\[\](){}]*[\])]")
    bracketed = any(map(flat.fullmatch, filled[:200])) and all(
        flat.fullmatch(cell) or _is_number(cell) for cell in filled
    )
    if not (bracketed or (bare and re.search(r"[\s,;|]", "".join(filled)))):
        return None
    marks = next((m for m in (";", "|", ",") if any(m in cell for cell in filled)), None)
    lists = [[p.strip(" '\"") for p in cell.strip("[]()").split(marks)] for cell in distinct]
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


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+\-\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text))
