"""Two measurements: exact crossings along parallel lines, and quadrature across the lines."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.hermite_e import hermegauss

from ..design import Design, Levels
from ..noises import REACH, normal_cdf
from ..program import Arguments
from ..world import Values, split
from . import roots
from .route import Group, Route, Setup, between, example, is_costly, join, pytree, static

_LINES = (7, 16, 40, 100, 250)
_NODES = (16, 24, 40, 64, 128)
_ROOTS = (2, 4, 6, 8, 12)
_TURNS = np.linspace(0, 2 * np.pi, 8, endpoint=False) + 0.1
_COMPASS = np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1)


@pytree
class Plane(Route):
    name = "crossings along lines"

    setup: Setup = static()
    groups: list[Group]

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        return cls(setup, Group.split(design))

    @property
    def costly(self) -> bool:
        return is_costly(self.setup, self.groups, self._points)

    def __call__(self, levels: Levels) -> Array:
        cost = self._points * self.setup.terms(example(self.groups[-1]))
        return join([group.map(self._trial, levels, cost) for group in self.groups])

    @property
    def _points(self) -> int:
        level = self.setup.level
        return _LINES[level] * (_NODES[level] + 32 * _ROOTS[level])

    def _trial(self, arguments: Arguments, stimuli: Values, _: Any) -> Array:
        world, mind, level = self.setup.world, self.setup.mind, self.setup.level
        sources, thresholds = world.sources(arguments), mind.thresholds(arguments)
        count = sum(int(np.prod(site.shape)) for site in sources)

        @jax.jit
        def variable(z: Array) -> Array:
            return mind.variable(
                arguments, world.sense(arguments, stimuli, split(z[:count], sources))
            )

        along = jnp.array([1.0, 0.0])
        if count == 2:
            along = _across_the_boundary(lambda z: roots.margins(variable(z), thresholds)[0])
        aside = jnp.array([-along[1], along[0]])
        offsets, weights = hermegauss(_LINES[level] if count == 2 else 1)
        nodes = jnp.linspace(-REACH, REACH, _NODES[level])

        def line(offset: Array) -> Array:
            found = roots.regions(
                lambda t: variable(t * along + offset * aside), thresholds, nodes, _ROOTS[level]
            )
            return jax.vmap(lambda region: region.mass(normal_cdf))(found)

        above = weights / weights.sum() @ jax.vmap(line)(jnp.asarray(offsets))
        return between(1 - above) if mind.report == "choice" else above


def _across_the_boundary(margin: Any) -> Array:
    """The unit vector along which `margin` changes most around the origin, in noise units."""
    points = 1.5 * _COMPASS[:, None] + 0.01 * np.array([[0, 0], [1, 0], [0, 1]])
    values = jax.lax.stop_gradient(jax.vmap(jax.vmap(margin))(points))
    dx, dy = (values[:, 1:] - values[:, :1]).T
    angle = jnp.arctan2(2 * dx @ dy, dx @ dx - dy @ dy) / 2
    return jnp.array([jnp.cos(angle), jnp.sin(angle)])
