"""One or two measurements with any continuous noise: exact crossings along parallel lines in the
plane of their standard normal scores, and quadrature across the lines."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.hermite_e import hermegauss

from ..generative.noises import REACH, normal_cdf
from ..generative.program import Arguments
from ..generative.world import Values, size, split
from ..numerics.compiling import pytree, static
from . import roots
from .route import Group, Integrand, TrialByTrial, between, example

_LINES = (7, 16, 40, 100, 250)
_NODES = (16, 24, 40, 64, 128)
_ROOTS = (2, 4, 6, 8, 12)
_TURNS = np.linspace(0, 2 * np.pi, 8, endpoint=False) + 0.1
_COMPASS = np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1)


@pytree
class Plane(TrialByTrial):
    """The route for one or two measurements with any continuous noise."""

    name = "crossings along lines"

    integrand: Integrand = static()
    groups: list[Group]

    @property
    def count(self) -> int:
        resolution, sources = (
            self.integrand.resolution,
            self.integrand.world.sources(example(self.groups[-1])),
        )
        return _LINES[resolution] ** (size(sources) - 1) * (
            _NODES[resolution] + 32 * _ROOTS[resolution]
        )

    def _trial(self, arguments: Arguments, stimuli: Values, _: Any) -> Array:
        world, decision, resolution = (
            self.integrand.world,
            self.integrand.decision,
            self.integrand.resolution,
        )
        sources, thresholds = world.sources(arguments), decision.thresholds(arguments)
        count = size(sources)

        @jax.jit
        def variable(z: Array) -> Array:
            return decision.variable(
                arguments, world.sense(arguments, stimuli, split(z[:count], sources))
            )

        along = jnp.array([1.0, 0.0])
        if count == 2:
            along = _across_the_boundary(lambda z: roots.margins(variable(z), thresholds)[0])
        aside = jnp.array([-along[1], along[0]])
        offsets, weights = hermegauss(_LINES[resolution] if count == 2 else 1)
        nodes = jnp.linspace(-REACH, REACH, _NODES[resolution])

        def line(offset: Array) -> Array:
            found = roots.regions(
                lambda t: variable(t * along + offset * aside),
                thresholds,
                nodes,
                _ROOTS[resolution],
                smooth=decision.rule is None,
            )
            return jax.vmap(lambda region: region.mass(normal_cdf))(found)

        above = jnp.asarray(weights / weights.sum()) @ jax.vmap(line)(jnp.asarray(offsets))
        return between(1 - above) if decision.response.by_criteria else above


def _across_the_boundary(margin: Any) -> Array:
    """The unit vector along which `margin` changes most around the origin, in noise units."""
    points = 1.5 * _COMPASS[:, None] + 0.01 * np.array([[0, 0], [1, 0], [0, 1]])
    values = jax.lax.stop_gradient(jax.vmap(jax.vmap(margin))(points))
    dx, dy = (values[:, 1:] - values[:, :1]).T
    angle = jnp.arctan2(2 * dx @ dy, dx @ dx - dy @ dy) / 2
    return jnp.array([jnp.cos(angle), jnp.sin(angle)])
