"""One measurement: find where the decision variable crosses each criterion, and add up the noise.

P(variable > c) = Σ ± F(root − stimulus), with F the noise's CDF. When the decision is the maximum
over independent items, it stays below c only if each item does, so their probabilities multiply.
"""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative import noises
from ..generative.world import Values
from ..numerics.compiling import pytree, static
from ..trials.design import Design, Levels, blocks, look_up
from . import roots
from .route import Integrand, Route, between, blockwise

_NODES = (64, 160, 400, 1000, 2500)
_ROOTS = (2, 6, 16, 40, 100)
_ONE = {"set_size": 1}


@pytree
class Crossings(Route):
    """The route for one measurement, or for the maximum over independent items."""

    name = "criterion crossings"
    grain = 128
    exact = kinked = True

    integrand: Integrand = static()
    stimuli: Values
    """[block, slot]: the items of all trials, in blocks that share their arguments."""
    cell: Array
    """[block]: which set of arguments."""
    index: Values
    """[cell]"""
    items: Array
    """[item, trial]: where a trial's items are among the slots, and −1 for padding."""

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        cell, index, _ = design.cells()
        rows, place = blocks(cell)
        items = np.full(design.shown.shape, -1)
        items[design.shown] = place
        stimuli = {name: design.per_item(values)[rows] for name, values in design.stimuli.items()}
        return cls(integrand, stimuli, cell[rows[:, 0]], index, items.T)  # type: ignore[arg-type]

    def rows(self, trials: np.ndarray) -> np.ndarray:
        return np.asarray(self.items[0])[trials] if len(self.items) == 1 else trials

    @property
    def work(self) -> float:
        resolution, terms = (
            self.integrand.resolution,
            self.integrand.terms(dict.fromkeys(self.index, 0.0) | _ONE),
        )
        slots = next(iter(self.stimuli.values())).size
        return (
            len(self.index["lapse"]) * 3 * _NODES[resolution] * terms
            + 30 * _ROOTS[resolution] * slots
        )

    def __call__(self, levels: Levels) -> Array:
        integrand, period = self.integrand, self.integrand.period
        cells, count = look_up(levels, self.index), len(self.index["lapse"])
        centre, width = jax.vmap(self._noise)(
            look_up(cells, dict.fromkeys(cells, self.cell)), self.stimuli
        )
        low, high = jax.vmap(lambda c, w: noises.span(c, w, period))(centre, width)
        low = jax.ops.segment_min(low, self.cell, count)
        high = jax.ops.segment_max(high, self.cell, count)
        if period is not None:
            low = (low + high - period) / 2
            high = low + period
        unit = None
        if period is None and width.shape == centre.shape and width.shape[1] > 1:
            nearest = jnp.min(jnp.abs(centre) + width, axis=1)
            unit = jax.lax.stop_gradient(jax.ops.segment_min(nearest, self.cell, count))
        cost = _NODES[integrand.resolution] * max(
            64, integrand.terms(dict.fromkeys(cells, 0.0) | _ONE)
        )
        regions = blockwise(self._regions, (cells, low, high, unit), cost)

        def per_block(table: Array) -> Array:
            """[cell, ...] as [..., block, 1]."""
            return jnp.moveaxis(table[self.cell].astype(float), 0, -1)[..., None]

        def cdf(x: Array) -> Array:
            start = 0 if period is None else noises.cdf(per_block(low) - centre, width, period)
            return noises.cdf(x - centre, width, period) - start

        above = jax.vmap(lambda region: region.mass(cdf))(jax.tree.map(per_block, regions))
        above = above.reshape(len(above), -1)
        if not integrand.decision.response.by_criteria:
            return above.T
        if len(self.items) == 1:
            return between(1 - above.T)
        below = jnp.where(self.items < 0, 1, 1 - above[:, self.items])
        return between(reduce(jnp.multiply, jnp.moveaxis(below, 1, 0)).T)

    def _noise(self, arguments: Values, stimuli: Values) -> tuple[Array, Array]:
        """One block's centres [slot], and its widths: [slot], or [1] if they are all one."""

        def one(own: Values) -> tuple[Array, Array]:
            (centre,), (width,) = self.integrand.world.noise({**arguments, "set_size": 1}, own)
            return centre, width

        try:
            centre, width = jax.vmap(one, out_axes=(0, None))(stimuli)
        except ValueError:
            return jax.vmap(one)(stimuli)
        return centre, width[None]

    def _regions(self, cell: tuple[Values, Array, Array, Array | None]) -> roots.Positive:
        """Noise that grows with the stimulus has a `unit`: nodes are even in asinh(x / unit)."""
        integrand, (arguments, low, high, unit) = self.integrand, cell
        arguments = {**arguments, **_ONE}

        def at(t: Any) -> Array:
            return t if unit is None else unit * jnp.sinh(t)

        if unit is not None:
            low, high = jnp.arcsinh(low / unit), jnp.arcsinh(high / unit)
        found = roots.regions(
            lambda t: integrand.variable_at(arguments, at(t)),
            integrand.decision.thresholds(arguments),
            low + (high - low) * np.linspace(0, 1, _NODES[integrand.resolution]),
            _ROOTS[integrand.resolution],
            smooth=integrand.decision.rule is None,
        )
        return found._replace(roots=at(found.roots))
