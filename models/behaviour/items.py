"""Independent items: summarize each item's evidence alone, then pool the items of each trial.

Items that share their arguments form a cell. A cell is summarized at a few probe stimuli, and each
item is interpolated between probes with weights that the data fix.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.world import Values
from ..numerics.compiling import pytree, static
from ..trials.design import Design, Levels, look_up
from .evidence import MOST_PROBES, GammaTable, histogram
from .interpolation import Bucket, probes_for
from .pooling import POOLINGS, Summary
from .route import Integrand, Route, between, blockwise, join

_PROBES = (20, 28, 44, 128, 512)
_JITTERS = (9, 19, 41, 81, 161)
_MOST_BUCKETS = 6
_MOST_RUNGS_PER_GRADIENT = 100_000


@pytree
class Items(Route):
    """The route that pools the distributions of independent items' evidence."""

    name = "independent items"
    affordable = True
    floor = 1e-5
    grain = 32

    integrand: Integrand = static()
    index: Values
    """[cell]"""
    set_size: Array
    """[cell]"""
    probes: Array
    """[cell, probe]"""
    buckets: list[Bucket]
    table: GammaTable | None

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        cell, index, set_size = design.cells()
        stimulus = design.per_item(design.stimuli[integrand.world.stimulus[0]])
        count, table, focused = _PROBES[integrand.resolution], None, integrand.pooling is not None
        if integrand.world.known:
            shared, rows, weights = probes_for(
                stimulus, 0 * cell, min(count, MOST_PROBES[integrand.resolution]), focused
            )
            arguments = {name: reference[name][where[0]] for name, where in index.items()}
            table = GammaTable.build(integrand, arguments, shared[0])
            probes = np.repeat(shared, len(set_size), axis=0)
        else:
            probes, rows, weights = probes_for(stimulus, cell, count, focused)

        all_rows = np.zeros((*design.shown.shape, rows.shape[1]), int)
        # Single precision is far finer than the two coarsest levels, and twice as fast.
        all_weights = np.zeros(
            all_rows.shape, np.float64 if integrand.resolution > 1 else np.float32
        )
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
        return cls(integrand, index, 1.0 * set_size, probes, buckets, table)  # type: ignore[arg-type]

    @property
    def tolerance(self) -> float:
        return 2e-4 if self.table is None else 1.5e-3

    @property
    def costly(self) -> bool:
        """Only localization at equal precision: the others are too far from polynomials."""
        items = sum(bucket.width * bucket.weights.shape[-1] for bucket in self.buckets)
        rungs = items * POOLINGS["argmax"](self.integrand.resolution).size
        located = self.integrand.pooling == "argmax" and self.table is None
        return located and rungs > _MOST_RUNGS_PER_GRADIENT

    def __call__(self, levels: Levels) -> Array:
        integrand = self.integrand
        pooling = POOLINGS[integrand.pooling or "max"](integrand.resolution)
        # One measurement needs no pooling, and takes its decision noise exactly.
        alone = [bucket.width == 1 and integrand.pooling != "argmax" for bucket in self.buckets]
        if integrand.pooling == "sum" and self.table is None and not all(alone):
            alone = [False] * len(alone)
        noisy = "decision_noise" in self.index
        z = np.linspace(-4.5, 4.5, _JITTERS[integrand.resolution]) if noisy else np.zeros(1)

        def summarize(cell: tuple[Values, Array, Array]) -> tuple[Summary, Summary]:
            arguments, set_size = {**cell[0], "set_size": 1}, cell[1]
            thresholds = integrand.decision.thresholds(arguments) / integrand.unit
            blur = cell[0]["decision_noise"] / integrand.unit if noisy else None
            if self.table is None:
                shift = jnp.log(set_size) * (integrand.pooling == "sum")
                item = histogram(integrand, arguments, cell[2], thresholds.mean() + shift)
            else:
                item = self.table.histogram(arguments)
            jittered = (thresholds[:, None] + z * (0.0 if blur is None else blur)).ravel()
            return (item.below(thresholds, blur),), pooling.summarize(item, jittered, set_size)

        def pool(*items: Array) -> Array:
            pooled = pooling.pool(*items)
            if integrand.pooling == "argmax":
                return pooled.T
            pooled = pooled.T.reshape(pooled.shape[1], -1, len(z))
            return between(jnp.sum(pooled * jax.nn.softmax(-(z**2) / 2), axis=-1))

        cost = 100 * 3**integrand.resolution * len(z) * pooling.size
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
