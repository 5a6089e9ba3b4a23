"""One measurement: find where the decision variable crosses each criterion, and add up the noise.

P(variable > c) = Σ ± F(root − stimulus), with F the noise's CDF. When the decision is the maximum
over independent items, it stays below c only if each item does, so their probabilities multiply.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import noises
from ..design import Design, Levels, look_up
from ..world import Values
from . import roots
from .route import Route, Setup, between, blockwise, pytree, static

_NODES = (64, 160, 400, 1000, 2500)
_MOST_DENSE = 32
_ROOTS = (2, 6, 16, 40, 100)


@pytree
class Crossings(Route):
    name = "criterion crossings"
    grain = 128

    setup: Setup = static()
    stimuli: Values
    """[item], over all trials."""
    cell: Array
    """[item]: which set of arguments an item has."""
    index: Values
    """[cell]"""
    items: Array
    """[trial, slot]: a trial's items, and −1 for padding."""

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        cell, index, _ = design.cells()
        items = np.full(design.shown.shape, -1)
        items[design.shown] = np.arange(len(cell))
        stimuli = {name: design.per_item(values) for name, values in design.stimuli.items()}
        return cls(setup, stimuli, cell, index, items)  # type: ignore[arg-type]

    def __call__(self, levels: Levels) -> Array:
        setup, period = self.setup, self.setup.period
        cells = look_up(levels, self.index)

        def spread(arguments: Values, stimuli: Values) -> tuple[Array, ...]:
            (centre,), (width,) = setup.world.noise({**arguments, "set_size": 1}, stimuli)
            return centre, width, *noises.span(centre, width, period)

        own = {name: values[self.cell] for name, values in cells.items()}
        centre, width, low, high = jax.vmap(spread)(own, self.stimuli)
        count = len(self.index["lapse"])
        low = jax.ops.segment_min(low, self.cell, count)
        high = jax.ops.segment_max(high, self.cell, count)
        if period is not None:
            low = (low + high - period) / 2
            high = low + period
        regions = blockwise(self._regions, (cells, low, high), 64 * _NODES[setup.level])

        def per_item(table: Array) -> Array:
            """[cell, ...] as [..., item]. A product, unlike a gather, lets XLA vectorize."""
            if count > _MOST_DENSE:
                return jnp.moveaxis(table[self.cell], 0, -1)
            return jnp.tensordot(table, 1.0 * (jnp.arange(count)[:, None] == self.cell), (0, 0))

        def cdf(x: Array) -> Array:
            start = 0 if period is None else noises.cdf(per_item(low) - centre, width, period)
            return noises.cdf(x - centre, width, period) - start

        regions = jax.tree.map(lambda a: per_item(a.astype(float)), regions)
        above = jax.vmap(lambda region: region.mass(cdf))(regions).T
        if setup.mind.report != "choice":
            return above
        if self.items.shape[1] == 1:
            return between(1 - above)
        return between(jnp.where(self.items[..., None] < 0, 1, 1 - above[self.items]).prod(1))

    def _regions(self, cell: tuple[Values, Array, Array]) -> roots.Positive:
        setup, (arguments, low, high) = self.setup, cell
        arguments = {**arguments, "set_size": 1}
        thresholds = setup.mind.thresholds(arguments)
        nodes = low + (high - low) * np.linspace(0, 1, _NODES[setup.level])
        return roots.regions(
            partial(setup.variable_at, arguments), thresholds, nodes, _ROOTS[setup.level]
        )
