"""Two Gaussian measurements: Step 2 once per condition on a lattice, which all its trials share.

The noise is a Gaussian sum (Alspach and Sorenson): weights on the lattice, each node blurred by a
small Gaussian of SD b. Within that blur the decision variable f is close to Gaussian too, with mean
f + Σ b² f″ / 2 and variance Σ b² f′² + Σ b⁴ f″² / 2. So a trial only weights the nodes near it.
Where the stimuli span more noise widths than the lattice resolves, each trial gets a small one.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.noises import normal_cdf
from ..generative.world import Values
from ..numerics.compiling import computed_once, pytree, static
from ..responses.reproductions import Mixture
from ..trials.design import Design, Levels, distinct_rows, look_up
from .route import MOST_TERMS_PER_GRADIENT, Group, Integrand, Route, between, blockwise, example

_NODES = (44, 68, 112, 192, 320)
_WINDOW = (16, 24, 40, 64, 96)
"""Along each measurement: the nodes of a lattice, and those that one trial weights."""
_REACH = (5.0, 5.5, 6.2, 7.0, 8.0)
_BLUR = 0.65
"""In spacings."""
_MOST_STRETCH = 1.3
"""Of a shared lattice's spacing, over that of a trial's own."""
_LEAST_SHARING = 8


@pytree
class Lattice(Route):
    """The route for a smooth decision variable of two Gaussian measurements."""

    name = "a lattice over two measurements"
    floor = 1e-6
    grain = 64

    integrand: Integrand = static()
    trials: Group
    """Each with the number of its cell."""
    cells: Values
    """The index of each distinct set of arguments."""

    @staticmethod
    def suits(design: Design) -> bool:
        """Whether enough distinct trials would share each lattice."""
        design, _ = design.distinct()
        cells, _ = distinct_rows(list(design.index.values()))
        return not np.ptp(design.set_size) and len(design) >= _LEAST_SHARING * len(cells)

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        first, cell = distinct_rows(list(design.index.values()))
        (trials,) = Group.split(design, lambda _: cell)
        return cls(integrand, trials, {name: index[first] for name, index in design.index.items()})

    @property
    def _step_2(self) -> int:
        nodes = _NODES[self.integrand.resolution] ** 2
        return len(self.cells["lapse"]) * nodes * self.integrand.terms(example(self.trials))

    @property
    def work(self) -> float:
        return self._step_2 + 10 * len(self.trials.extra) * _WINDOW[self.integrand.resolution] ** 2

    @property
    def costly(self) -> bool:
        return self._step_2 > 4 * MOST_TERMS_PER_GRADIENT

    def __call__(self, levels: Levels) -> Any:
        world, resolution, cell = self.integrand.world, self.integrand.resolution, self.trials.extra
        nodes, window, count = _NODES[resolution], _WINDOW[resolution], len(self.cells["lapse"])
        centre, width = self.trials.map(lambda own, stimuli, _: world.noise(own, stimuli), levels)
        step = jax.lax.stop_gradient(2 * _REACH[resolution] / window * width)
        low, finest = (jax.ops.segment_min(a, cell, count) for a in (centre, step))
        high, widest = (jax.ops.segment_max(a, cell, count) for a in (centre, step))
        spacing = jax.lax.stop_gradient(jnp.maximum(widest, (high - low) / (nodes - window - 1)))
        # An odd margin keeps evenly spaced stimuli from lying just between two windows.
        low = jax.lax.stop_gradient(low - spacing * (window / 2 - 1 / np.pi))

        def shared(levels: Levels, centre: Array, width: Array) -> Any:
            cells = look_up(levels, self.cells), low, spacing
            tables = blockwise(
                lambda own: self._table(own[0], own[1], own[2], nodes), cells, self._step_2 // count
            )

            def trial(row: tuple[Array, Array, Array]) -> Any:
                centre, width, cell = row
                place = computed_once((centre - low[cell]) / spacing[cell])
                start = jnp.clip(jnp.round(place - (window - 1) / 2), 0, nodes - window).astype(int)
                size = 1, tables.shape[1], window, window
                near = jax.lax.dynamic_slice(tables, (cell, 0, *start), size)
                return self._weighted(near, place - start, width / spacing[cell])

            return blockwise(trial, (centre, width, cell), window**2)

        def apart(levels: Levels, centre: Array, width: Array) -> Any:
            def trial(row: tuple[Values, Array, Array, Array]) -> Any:
                values, centre, width, step = row
                low = jax.lax.stop_gradient(centre - step * (window - 1) / 2)
                near = self._table(values, low, step, window)
                return self._weighted(near, (centre - low) / step, width / step)

            cost = window**2 * self.integrand.terms(example(self.trials))
            return blockwise(trial, (look_up(levels, self.trials.index), centre, width, step), cost)

        resolved = jnp.all(spacing <= _MOST_STRETCH * finest)
        return jax.lax.cond(resolved, shared, jax.checkpoint(apart), dict(levels), centre, width)

    def _weighted(self, near: Array, centre: Array, width: Array) -> Any:
        """One trial's result from a window of a table. Its noise, [2], is in the window's nodes."""
        offset = np.arange(near.shape[-1]) - centre[:, None]
        along = jax.nn.softmax(-(offset**2) / (2 * (width**2 - _BLUR**2)[:, None]))
        weight, near = jnp.outer(*along).ravel(), near.reshape(-1, along.shape[1] ** 2)
        if self.integrand.decision.response.continuous:
            return Mixture(weight, *near)
        return between(near @ weight)

    def _table(self, values: Values, low: Array, spacing: Array, nodes: int) -> Array:
        """An estimate's mean and SD, or P(variable ≤ each criterion): [those, node, node]."""
        integrand, arguments = self.integrand, {**values, "set_size": self.trials.set_size}
        steps = np.arange(-1, nodes + 1)
        x = low + spacing * np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)
        f = blockwise(lambda x: integrand.variable_at(arguments, x), x, integrand.terms(arguments))
        f = f.reshape(len(steps), -1)
        mean, variance = f[1:-1, 1:-1], 1e-200
        for after, before in ((f[2:, 1:-1], f[:-2, 1:-1]), (f[1:-1, 2:], f[1:-1, :-2])):
            slope, bend = (
                _BLUR * (after - before) / 2,
                _BLUR**2 * (after + before - 2 * f[1:-1, 1:-1]),
            )
            mean, variance = mean + bend / 2, variance + slope**2 + bend**2 / 2
        twist = _BLUR**2 * (f[2:, 2:] + f[:-2, :-2] - f[2:, :-2] - f[:-2, 2:]) / 4
        sd = jnp.sqrt(variance + twist**2 + integrand.response_noise(arguments, mean) ** 2)
        if integrand.decision.response.continuous:
            return jnp.stack([mean, sd])
        return normal_cdf((integrand.decision.thresholds(arguments)[:, None, None] - mean) / sd)
