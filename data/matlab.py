"""Trials out of a MATLAB file: a matrix, vectors side by side, or structs of either."""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_TABLES = "MATLAB tables and strings cannot be read outside MATLAB; save those with writetable."


def read(path: Path, part: str | None) -> pd.DataFrame:
    """`part` names a variable, or a field such as "data.block" or "subjects.3" (from 1)."""
    import pymatreader  # slow to import

    with warnings.catch_warnings(action="ignore"):
        content: Any = {n: v for n, v in pymatreader.read_mat(path).items() if n[:2] != "__"}
    for step in part.split(".") if part else ():
        content = _inside(content, step)
    leaves = dict(_leaves((), content))
    arrays = {name: value for name, value in leaves.items() if np.ndim(value)}
    if len(arrays) == 1 and (matrix := next(iter(arrays.values()))).ndim == 2:
        leaves = {n: v for n, v in leaves.items() if n not in arrays} | {("column",): matrix}
        count = len(matrix)
    else:
        count = _trial_count(arrays)
    ends, table = Counter(name[-1:] for name in leaves), {}
    for place, value in leaves.items():
        name = "_".join(place if ends[place[-1:]] > 1 else place[-1:])
        if np.ndim(value) == 0 or value.shape == (count,):
            table[name] = value
        elif value.ndim == 2 and count in value.shape:
            wide = value.T if len(value) == count else value
            table |= {f"{name}_{number}": column for number, column in enumerate(wide, 1)}
    return pd.DataFrame(table, range(count))


def _inside(content: Any, step: str) -> Any:
    if isinstance(content, dict) and step in content:
        return content[step]
    if step.isdecimal() and isinstance(content, dict):
        return {name: _inside(value, step) for name, value in content.items()}
    if step.isdecimal() and isinstance(content, list) and 0 < int(step) <= len(content):
        return content[int(step) - 1]
    known = f" There are: {', '.join(content)}." if isinstance(content, dict) else ""
    raise ValueError(f"it has no part '{step}'.{known}")


def _leaves(place: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves((*place, name), inner)
    elif isinstance(value, list):
        yield place, pd.Series(value, dtype=object).to_numpy()
    elif np.isscalar(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufU"):
        yield place, value


def _trial_count(arrays: dict[tuple[str, ...], np.ndarray]) -> int:
    """The length that most arrays share, if no other length could be another table's."""
    lengths = Counter(max(array.shape) for array in arrays.values() if array.size)
    if not lengths:
        raise ValueError(f"it holds no arrays of numbers. {_TABLES}")
    ranked = sorted(lengths, key=lambda n: -n * lengths[n] ** 2)
    # Two long tables, such as practice and test trials, or two subjects.
    rivals = [n for n in ranked[1:] if n >= 10 and 2 * lengths[n] > lengths[ranked[0]]]
    names = Counter(n[-1:] for n, array in arrays.items() if max(array.shape) == ranked[0])
    if rivals or min(names.values()) > 1:
        shapes = [f"{'.'.join(n)} {'×'.join(map(str, a.shape))}" for n, a in arrays.items()]
        raise ValueError(
            "it holds several tables. Name the variable with the trials (part=, or --part). It"
            f" has: {', '.join(shapes[:12])}."
        )
    return ranked[0]
