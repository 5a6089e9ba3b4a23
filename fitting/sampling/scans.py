"""Scans of the posterior: its potential across one unknown's prior, with the others held."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...models import compiling
from .target import Target

_STATIONS = np.sinh(np.linspace(-1.6, 1.6, 12)) * 1.3
"""In prior SDs from the prior's median."""


class Scan(NamedTuple):
    """The potential along one line."""

    line: np.ndarray
    """[point, unknown], with the point that was scanned through among them."""
    potential: np.ndarray


def scans(
    target: Target, y: np.ndarray, axes: Iterable[int], centre: np.ndarray, unit: np.ndarray
) -> list[Scan]:
    """Through y along each of `axes`, for a prior with this `centre` and SD `unit`."""

    def along(axis: int) -> Scan:
        values = np.sort(np.append(centre[axis] + unit[axis] * _STATIONS, y[axis]))
        line = np.where(np.arange(len(y)) == axis, values[:, None], y)
        return Scan(line, np.array([target.potential(point) for point in line]))

    return compiling.in_parallel(along, axes)


def valleys(scanned: list[Scan], y: np.ndarray) -> list[np.ndarray]:
    """The low points of scans through y, other than y."""
    found = []
    for line, potential in scanned:
        height = np.pad(potential, 1, constant_values=np.inf)
        lowest = (potential < height[:-2]) & (potential < height[2:])
        found += list(line[lowest & (line != y).any(1)])
    return found
