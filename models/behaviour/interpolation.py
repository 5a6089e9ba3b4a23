"""Interpolation: between evenly spaced nodes, and from a few probe stimuli to every item."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.compiling import pytree, static
from ..trials.design import distinct_rows
from .route import in_blocks

_MOST_DENSE = 128


def lagrange(position: Any, order: int) -> list[Any]:
    """The weight of each of the nodes 0 … order − 1 at `position`."""
    weights = []
    for node in range(order):
        weight = 1.0
        for other in set(range(order)) - {node}:
            weight = weight * (position - other) / (node - other)
        weights.append(weight)
    return weights


def cubic_weights(position: Array, count: int) -> tuple[Array, Array]:
    """The first of four neighbours among `count` nodes, and their weights: [...], [..., 4]."""
    start = jnp.clip(jnp.floor(position) - 1, 0, count - 4)
    return start.astype(int), jnp.stack(lagrange(position - start, 4), axis=-1)


def _stencil(
    stimulus: np.ndarray, count: int, focused: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`count` probe stimuli, and for each stimulus its neighbours and their weights, [n, 6].

    `focused` probes crowd near the commonest stimulus, which in a search is the target. Others
    crowd towards 0 if the stimuli span decades.
    """
    values, counts = np.unique(stimulus, return_counts=True)
    origin = values[counts.argmax()] if focused and counts.max() > 2 * np.median(counts) else 0.0
    distance = np.abs(stimulus - origin)
    unit = distance.max() / (24 if focused else 2)
    if not focused and values[0] > 0 and np.median(values) < values[-1] / 4:
        unit = values[0]
    t = np.arcsinh((stimulus - origin) / unit)
    nodes, step = np.linspace(t.min(), t.max(), count, retstep=True)
    position = (t - nodes[0]) / step
    start = np.clip(np.floor(position).astype(int) - 2, 0, count - 6)
    weights = np.stack(lagrange(position - start, 6), axis=-1)
    return origin + unit * np.sinh(nodes), start[:, None] + np.arange(6), weights


def probes_for(
    stimulus: np.ndarray, cell: np.ndarray, count: int, focused: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Probe stimuli [cell, probe], and each item's neighbours among them with their weights."""
    first, kind = distinct_rows([cell, stimulus])
    rank = np.arange(len(first)) - np.searchsorted(cell[first], cell[first])
    if rank.max() >= count:
        probes, rows, weights = _stencil(stimulus, count, focused)
        return np.tile(probes, (cell.max() + 1, 1)), rows, weights
    # Few enough distinct stimuli: each is its own probe.
    probes = np.repeat(stimulus[first][rank == 0, None], rank.max() + 1, axis=1)
    probes[cell[first], rank] = stimulus[first]
    return probes, rank[kind, None], np.ones((len(kind), 1))


@pytree
class Bucket:
    """Trials of similar set size, padded to one width. Trials come last, for vector arithmetic."""

    start: int = static()
    """The first probe that these trials use."""
    rows: Array | None
    """[item, neighbour, trial]: each item's probes; None if `weights` spans them all."""
    weights: Array
    """[item, probe or neighbour, trial]"""
    padding: Array | None
    """[item, trial]"""

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, shown: np.ndarray) -> Bucket:
        """`rows` and `weights` are [trial, item, neighbour]."""
        start, count = int(rows[shown].min()), np.ptp(rows[shown]) + 1
        rows = np.where(shown[..., None], rows - start, 0)
        rows, weights = (np.ascontiguousarray(np.moveaxis(a, 0, -1)) for a in (rows, weights))
        padding: Any = None if shown.all() else (~shown.T).astype(weights.dtype)
        if count > _MOST_DENSE:
            return cls(start, rows, weights, padding)  # type: ignore[arg-type]
        # With few probes a matrix product beats looking each item's neighbours up.
        dense = np.zeros((len(rows), count, len(shown)), weights.dtype)
        np.put_along_axis(dense, rows, weights, axis=1)
        return cls(start, None, dense, padding)  # type: ignore[arg-type]

    @property
    def width(self) -> int:
        return len(self.weights)

    def map(self, pool: Any, summaries: tuple[Array, ...], neutral: tuple[float, ...]) -> Any:
        """Pool each trial's items. Each part of `summaries` is [..., probe]."""

        def block(stencil: Any) -> Array:
            rows, weights, padding = stencil

            def items(part: Array, fill: float) -> Array:
                part = part.astype(weights.dtype)
                if rows is None:
                    used = part[..., self.start :][..., : weights.shape[1]]
                    # One product per item: flattening items into trials stops XLA vectorizing.
                    used = jnp.broadcast_to(used, (self.width, *used.shape))
                    found = jnp.einsum("i...p,ipt->i...t", used, weights)
                else:
                    found = jnp.einsum("...int,int->i...t", part[..., self.start + rows], weights)
                if padding is None:
                    return found
                return found + fill * jnp.expand_dims(padding, range(1, part.ndim))

            return jax.tree.map(
                lambda a: a.astype(float), pool(*map(items, summaries, neutral, strict=True))
            )

        numbers = self.width * sum(part[..., 0].size for part in summaries)
        cost = numbers * (1 if self.rows is None else self.rows.shape[1])
        return in_blocks(block, (self.rows, self.weights, self.padding), cost, axis=-1)
