"""The loop behind every prediction and query: refine each row until it stops changing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

_MOST_REMEMBERED = 1024


class Course(NamedTuple):
    """How far each row had to be refined."""

    needed: np.ndarray
    """[row]: the coarsest resolution that the next agrees with; else the finest."""
    change: np.ndarray
    """[row]: its last change if it never settled; else 0."""
    reached: int
    """The finest resolution that any row was worked out at."""


def settle(
    found: Any, step: Callable[..., tuple[Any, Any, Any]], start: int, finest: int
) -> Course:
    """Improve `found`, a tree of arrays [row, ...] at the resolution `start`, in place.

    `step(resolution, rows, their values)` gives their finer values, how much each has changed, and
    which are to go on.
    """
    count = len(jax.tree.leaves(found)[0])
    rows, needed, left = np.arange(count), np.full(count, finest), np.zeros(count)
    while len(rows) and start < finest:
        start += 1
        finer, change, going = step(start, rows, jax.tree.map(lambda a, rows=rows: a[rows], found))
        for whole, part in zip(jax.tree.leaves(found), jax.tree.leaves(finer), strict=True):
            whole[rows] = part
        needed[rows[~going]], left[rows], rows = start - 1, np.where(going, change, 0), rows[going]
    return Course(needed, left, start)


def remember(passed: dict[Any, Any], key: Any, how: Any) -> None:
    """Note how a check was passed, so that it is not made again."""
    if len(passed) >= _MOST_REMEMBERED:
        passed.clear()
    passed[key] = how
