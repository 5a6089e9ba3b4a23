"""Independent items: summarize each item's evidence alone, then pool the items of each trial.

Items that share their arguments form a cell. A cell is summarized at a few probe stimuli, and each
item is interpolated between probes with weights that the data fix.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..design import Design, Levels, distinct_rows, look_up
from ..world import Values
from .evidence import MOST_PROBES, GammaTable, histogram
from .interpolation import stimulus_stencil
from .pooling import POOLINGS, Summary
from .route import Route, Setup, between, blockwise, in_blocks, join, pytree, static

_PROBES = (20, 36, 64, 128, 256)
_JITTERS = (9, 19, 41, 81, 161)
_MOST_DENSE = 128
_MOST_BUCKETS = 6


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
    def of(cls, rows: np.ndarray, weights: np.ndarray, shown: np.ndarray) -> "Bucket":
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

    def map(self, pool: Any, summaries: Summary, neutral: tuple[float, ...]) -> Array:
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

            return pool(*map(items, summaries, neutral)).astype(float)

        numbers = self.width * sum(part[..., 0].size for part in summaries)
        cost = numbers * (1 if self.rows is None else self.rows.shape[1])
        return in_blocks(block, (self.rows, self.weights, self.padding), cost, axis=-1)


@pytree
class Items(Route):
    name = "independent items"
    floor = 1e-5

    setup: Setup = static()
    index: Values
    """[cell]"""
    set_size: Array
    """[cell]"""
    probes: Array
    """[cell, probe]"""
    buckets: list[Bucket]
    table: GammaTable | None

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        first, cell = design.cells()
        index = {name: design.per_item(where)[first] for name, where in design.index.items()}
        stimulus = design.per_item(design.stimuli[setup.world.stimulus[0]])
        count, table = _PROBES[setup.level], None
        if setup.world.known:
            shared, rows, weights = _probes(stimulus, 0 * cell, min(count, MOST_PROBES))
            arguments = {name: reference[name][where[0]] for name, where in index.items()}
            table = GammaTable.build(setup, arguments, shared[0], setup.unit)
            probes = np.repeat(shared, len(first), axis=0)
        else:
            probes, rows, weights = _probes(stimulus, cell, count)

        all_rows = np.zeros((*design.shown.shape, rows.shape[1]), int)
        # Single precision is far finer than the coarsest level, and twice as fast.
        all_weights = np.zeros(all_rows.shape, np.float64 if setup.level else np.float32)
        all_rows[design.shown] = rows + cell[:, None] * probes.shape[1]
        all_weights[design.shown] = weights
        kind = design.set_size
        if len(np.unique(kind)) > _MOST_BUCKETS:
            kind = np.ceil(np.log2(kind))
        buckets = []
        for trials in (kind == k for k in np.unique(kind)):
            width = design.set_size[trials].max()
            parts = (a[trials, :width] for a in (all_rows, all_weights, design.shown))
            buckets.append(Bucket.of(*parts))
        set_size = design.per_item(design.set_size)[first].astype(float)
        return cls(setup, index, set_size, probes, buckets, table)  # type: ignore[arg-type]

    @property
    def tolerance(self) -> float:
        return 2e-4 if self.table is None else 1.5e-3

    def __call__(self, levels: Levels) -> Array:
        setup = self.setup
        pooling = POOLINGS[setup.pooling or "max"](setup.level)
        # One measurement needs no pooling, and takes its decision noise exactly.
        alone = [bucket.width == 1 and setup.pooling != "argmax" for bucket in self.buckets]
        if setup.pooling == "sum" and self.table is None and not all(alone):
            alone = [False] * len(alone)
        noisy = "decision_noise" in self.index
        z = np.linspace(-4.5, 4.5, _JITTERS[setup.level]) if noisy else np.zeros(1)

        def summarize(cell: tuple[Values, Array, Array]) -> tuple[Summary, Summary]:
            arguments, set_size = {**cell[0], "set_size": 1}, cell[1]
            thresholds, blur = setup.mind.thresholds(arguments), cell[0].get("decision_noise")
            if self.table is None:
                shift = jnp.log(set_size) * (setup.pooling == "sum")
                item = histogram(setup, arguments, cell[2], thresholds.mean() + shift)
            else:
                item = self.table.histogram(arguments)
            jittered = (thresholds[:, None] + z * (blur if noisy else 0)).ravel()
            return (item.below(thresholds, blur),), pooling.summarize(item, jittered, set_size)

        def pool(*items: Array) -> Array:
            pooled = pooling.pool(*items)
            if setup.pooling == "argmax":
                return pooled.T
            pooled = pooled.T.reshape(pooled.shape[1], -1, len(z))
            return between(jnp.sum(pooled * jax.nn.softmax(-(z**2) / 2), axis=-1))

        cost = 100 * 3**setup.level * len(z) * pooling.size
        cells = look_up(levels, self.index), self.set_size, self.probes
        single, summaries = jax.tree.map(
            lambda a: jnp.moveaxis(a.reshape(-1, *a.shape[2:]), 0, -1),
            blockwise(summarize, cells, cost),
        )
        return join(
            [
                bucket.map(lambda items: between(items[0].T), single, (1.0,))
                if by_itself
                else bucket.map(pool, summaries, pooling.neutral)
                for bucket, by_itself in zip(self.buckets, alone, strict=True)
            ]
        )


def _probes(
    stimulus: np.ndarray, cell: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Probe stimuli [cell, probe], and each item's neighbours among them with their weights."""
    first, kind = distinct_rows([cell, stimulus])
    rank = np.arange(len(first)) - np.searchsorted(cell[first], cell[first])
    if rank.max() >= count:
        probes, rows, weights = stimulus_stencil(stimulus, count)
        return np.tile(probes, (cell.max() + 1, 1)), rows, weights
    # Few enough distinct stimuli: each is its own probe.
    probes = np.repeat(stimulus[first][rank == 0, None], rank.max() + 1, axis=1)
    probes[cell[first], rank] = stimulus[first]
    return probes, rank[kind, None], np.ones((len(kind), 1))
