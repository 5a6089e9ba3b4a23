"""The variables of MATLAB, NumPy and R in one form, whichever library opened them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


class Several(dict[str, Any]):
    """A struct array's or cell array's elements, under their numbers from 1: "3", or "3,2"."""


def plain(value: Any) -> Any:
    """Any library's types as numbers, text, arrays, tables, dictionaries and `Several`."""
    if isinstance(value, pd.DataFrame):
        nested = {n: value[n].map(plain) for n in value if value[n].dtype == object}
        return value.assign(**nested).reset_index(drop=True).rename(columns=str)
    if isinstance(value, Mapping):
        return {str(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        value = pd.Series(value, dtype=object).to_numpy()
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    if not hasattr(value, "__array__"):
        return value if np.isscalar(value) else None
    array = np.asarray(value).squeeze()
    if array.dtype.kind in "ST":
        array = np.array(array.tolist()).astype(str)
    if not array.size:
        return np.nan
    if array.dtype.names and array.ndim == 1 and not array.dtype.hasobject:
        return {name: plain(array[name]) for name in array.dtype.names}
    if not array.dtype.hasobject and not array.dtype.names:
        return array if array.ndim else array.item()
    return _elements(array)


def _elements(array: np.ndarray) -> Any:
    """A cell array or struct array. The longer axis runs fastest, as trials do within a block."""
    step, fields = -1 if array.shape[:1] >= array.shape[-1:] else 1, array.dtype.names
    order = sorted(np.ndindex(array.shape), key=lambda i: i[::step])
    each = (dict(zip(fields, array[i].item(), strict=True)) if fields else array[i] for i in order)
    elements = {
        ",".join(str(n + 1) for n in i): plain(one) for i, one in zip(order, each, strict=True)
    }
    if not array.ndim:
        return elements[""]
    if all(one is None or np.isscalar(one) for one in elements.values()):
        values = np.empty(array.shape, object)
        for i, one in zip(order, elements.values(), strict=True):
            values[i] = one
        return values
    return Several(elements)
