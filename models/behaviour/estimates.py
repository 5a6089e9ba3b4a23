"""A continuous estimate from one measurement: p(r | s) = ∫ Normal(r; ŝ(x), motor noise) p(x | s) dx.

The estimate ŝ(x) is tabulated once for each set of arguments. The integral is a sum over evenly
spaced z = (x − s) / sigma, each node widened into a Gaussian so that no motor noise is too small.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..design import Design, Levels, look_up
from ..noises import REACH
from ..world import Values
from .interpolation import cubic_weights
from .route import Mixture, Route, Setup, blockwise, pytree, static

_TABLE = (40, 96, 256, 640, 1600)
_NODES = (27, 53, 131, 327, 801)


@pytree
class Estimates(Route):
    name = "quadrature over the measurement"

    setup: Setup = static()
    stimuli: Values
    cell: Array
    index: Values

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        first, cell = design.cells()
        index = {name: design.per_item(where)[first] for name, where in design.index.items()}
        return cls(setup, design.stimuli, cell, index)  # type: ignore[arg-type]

    def __call__(self, levels: Levels) -> Mixture:
        setup, count = self.setup, _TABLE[self.setup.level]
        cells = look_up(levels, self.index)
        own = {name: values[self.cell] for name, values in cells.items()}
        centre, width = jax.vmap(lambda a, s: setup.world.noise({**a, "set_size": 1}, s))(
            own, self.stimuli
        )
        z = np.linspace(-REACH, REACH, _NODES[setup.level])
        blur = 0.7 * (z[1] - z[0])
        x = centre + width * np.sqrt(1 - blur**2) * z

        # The table is even in asinh(x / unit), to suit stimuli that span decades.
        unit = jax.lax.stop_gradient(jnp.abs(centre).mean() + width.mean())
        t = jnp.arcsinh(x / unit)
        ends, cell_count = jax.lax.stop_gradient(t), len(self.index["lapse"])
        low = jax.ops.segment_min(ends[:, 0], self.cell, cell_count)[:, None]
        step = (jax.ops.segment_max(ends[:, -1], self.cell, cell_count)[:, None] - low) / (count - 1)
        table = blockwise(
            self._tabulate, (cells, unit * jnp.sinh(low + step * np.arange(count))), 256 * count
        )
        start, weights = cubic_weights((t - low[self.cell]) / step[self.cell], count)
        near = table[self.cell[:, None, None], start[..., None] + np.arange(4)]
        estimate, height = jnp.einsum("tnk,tnkqc->qtnc", weights, near)

        # Where the highest mode changes, a node's mass is shared out, which keeps it smooth.
        lead = height - height.mean(-1, keepdims=True)
        softness = 0.6 * jnp.abs(jnp.gradient(lead, axis=1)).sum(-1, keepdims=True) + 1e-6
        weight = jax.nn.softmax(-(z**2) / 2)[:, None] * jax.nn.softmax(lead / softness)
        motor = jax.vmap(setup.motor_noise)(own, estimate)
        sd = jnp.sqrt(motor**2 + (_slope(estimate) * 0.7) ** 2 / (1 - blur**2) + 1e-100)
        return Mixture(*(a.reshape(len(a), -1) for a in (weight, estimate, sd)))

    def _tabulate(self, cell: tuple[Values, Array]) -> Array:
        """Candidate estimates and their log heights: [node, 2, candidate]."""
        setup, arguments = self.setup, {**cell[0], "set_size": 1}

        def at(x: Array) -> Array:
            if setup.mind.rule is not None:
                return jnp.array([[setup.variable_at(arguments, x)], [0.0]])
            seen = setup.world.unflatten(arguments, x[None])
            return jnp.stack(setup.mind.estimates(arguments, seen))

        return jax.vmap(at)(cell[1])


def _slope(estimate: Array) -> Array:
    """The estimate's change from node to node, taken on the calmer side of any jump."""
    change = jnp.diff(estimate, axis=1) ** 2 + 1e-100
    left = jnp.concatenate([change[:, :1], change], axis=1)
    right = jnp.concatenate([change, change[:, -1:]], axis=1)
    return jnp.sqrt(2 / (1 / left + 1 / right))
