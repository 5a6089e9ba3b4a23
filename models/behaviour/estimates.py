"""An estimate from one measurement: p(r | s) = ∫ Normal(r; ŝ(x), motor noise) p(x | s) dx.

The estimate ŝ(x) is tabulated once for each set of arguments. The integral is a sum over evenly
spaced z = (x − s) / sigma. Where motor noise is too small to fill the gaps between the nodes'
estimates, each node is widened into a Gaussian, and the nodes move in to keep the variance.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..design import Design, Levels, look_up
from ..program import Arguments
from ..world import Values
from .interpolation import Bucket, cubic_weights, probes_for
from .route import Mixture, Route, Setup, blockwise, pytree, static

_TABLE = (32, 80, 256, 640, 1600)
_NODES = (25, 57, 101, 251, 601)
_PROBES = (16, 32, 128, 256, 512)
_REACH = 5.0
_BLUR, _BLUR_AT_A_JUMP = 0.7, 0.52
"""A kernel's SD in node spacings: with no motor noise, and the least where an estimate jumps."""


def _change(values: Array) -> Array:
    """From one node to the next."""
    return jnp.asarray(jnp.gradient(values, axis=1))


@pytree
class Estimates(Route):
    name = "quadrature over the measurement"
    grain = 64

    setup: Setup = static()
    index: Values
    """[cell]"""
    probes: Array
    """[cell, probe]"""
    trials: Bucket

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        cell, index, _ = design.cells()
        stimulus = design.per_item(design.stimuli[setup.world.stimulus[0]])
        probes, rows, weights = probes_for(stimulus, cell, _PROBES[setup.level], focused=False)
        rows = rows + cell[:, None] * probes.shape[1]
        return cls(setup, index, probes, Bucket.of(rows[:, None], weights[:, None], design.shown))  # type: ignore[arg-type]

    def __call__(self, levels: Levels) -> Mixture:
        z = np.linspace(-_REACH, _REACH, _NODES[self.setup.level])
        cells = look_up(levels, self.index), self.probes
        found = blockwise(
            lambda cell: self._cell(cell[0], cell[1], z), cells, 256 * _TABLE[self.setup.level]
        )
        found = tuple(jnp.moveaxis(a.reshape(-1, *a.shape[2:]), 0, -1) for a in found)

        def mixture(estimate: Array, sd: Array, lead: Array, softness: Array) -> Mixture:
            weight = jnp.broadcast_to(jax.nn.softmax(-(z**2) / 2)[:, None, None], sd.shape)
            if sd.shape[-2] > 1:
                # Where the highest mode changes, a node's mass is shared out, to stay smooth.
                weight *= jax.nn.softmax(lead / (jnp.abs(softness) + 1e-6), axis=-2)
            return Mixture(*(a.reshape(-1, a.shape[-1]).T for a in (weight, estimate, jnp.abs(sd))))

        return self.trials.map(mixture, found, (0.0,) * 4)

    def _cell(self, values: Values, probes: Array, z: np.ndarray) -> tuple[Array, ...]:
        """For each probe, node and candidate: estimate, kernel width, lead and its scale."""
        setup, count, arguments = self.setup, _TABLE[self.setup.level], {**values, "set_size": 1}
        (name,) = setup.world.stimulus
        centre, width = jax.vmap(lambda s: setup.world.noise(arguments, {name: s}))(probes)
        # The table is even in asinh(x / unit), to suit stimuli that span decades.
        unit = jax.lax.stop_gradient(jnp.abs(centre).mean() + width.mean())
        span = jax.lax.stop_gradient(jnp.arcsinh((centre + width * z[[0, -1]]) / unit))
        low, step = span.min(), jnp.ptp(span) / (count - 1)
        table = self._tabulate(arguments, unit * jnp.sinh(low + step * np.arange(count)))

        def read(z: Any) -> Array:
            t = jnp.arcsinh((centre + width * z) / unit)
            start, weights = cubic_weights((t - low) / step, count)
            near = table[start[..., None] + np.arange(4)]
            return jnp.moveaxis(jnp.sum(weights[..., None, None] * near, axis=2), 2, 0)

        plain = read(z)[0]
        filled = setup.motor_noise(arguments, plain) / (jnp.abs(_change(plain)) + 1e-100)
        least = _BLUR_AT_A_JUMP**2 * (plain.shape[-1] > 1)
        blur = jax.lax.stop_gradient(jnp.sqrt(jnp.maximum(_BLUR**2 - filled.min() ** 2, least)))
        shrink = jnp.sqrt(1 - (blur * (z[1] - z[0])) ** 2)
        estimate, height = read(shrink * z)

        gap = _change(estimate) * blur / shrink
        sd = jnp.sqrt(setup.motor_noise(arguments, estimate) ** 2 + gap**2 + 1e-100)
        lead = height - height.mean(-1, keepdims=True)
        # A logistic of this scale has the kernel's variance.
        softness = 0.57 * blur * jnp.sqrt(jnp.sum(_change(lead) ** 2, -1, keepdims=True) + 1e-12)
        return estimate, sd, lead, softness

    def _tabulate(self, arguments: Arguments, nodes: Array) -> Array:
        """Candidate estimates and their log heights: [node, 2, candidate]."""
        setup = self.setup

        def at(x: Array) -> Array:
            if setup.mind.rule is not None:
                return jnp.array([[setup.variable_at(arguments, x)], [0.0]])
            seen = setup.world.unflatten(arguments, x[None])
            return jnp.stack(setup.mind.estimates(arguments, seen))

        return jax.vmap(at)(nodes)
