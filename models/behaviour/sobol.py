"""Any model: average a smoothed decision over fixed quasi-random measurements."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfinv

from ..design import Design, Levels
from ..noises import normal_cdf
from ..program import Arguments
from ..world import Values, size, split
from . import roots
from .route import Group, Mixture, Route, Setup, between, example, is_costly, join, pytree, static

_POINTS = (256, 1024, 4096, 16384, 65536)
_BITS = 23
_MOST_UNROLLED = 24
"""Evaluations of the program for one item."""


@pytree
class Sobol(Route):
    name = "quasi-Monte Carlo"
    floor = 1e-4

    setup: Setup = static()
    groups: list[Group]
    points: Array
    """[point, dimension]: scrambled Sobol points as integers, shifted digit by digit per trial."""

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        from scipy.stats import qmc  # slow to import, and only this route needs it

        rng = np.random.default_rng(0)
        dimension = size(setup.world.sources(example(design)))
        points = qmc.Sobol(dimension, bits=_BITS, rng=rng).random(_POINTS[setup.level])
        groups = Group.split(design, lambda g: rng.integers(2**_BITS, size=(len(g), dimension)))
        if setup.summed and is_costly(setup, groups, len(points)):
            unrolled = (
                setup.cost(dict.fromkeys(design.index, 0.0) | {"set_size": 1}) <= _MOST_UNROLLED
            )
            setup = replace(setup, mind=setup.mind.refined(unrolled=unrolled))
        return cls(setup, groups, (points * 2**_BITS).astype(int))

    @property
    def tolerance(self) -> float:
        return 1e-2

    @property
    def costly(self) -> bool:
        return is_costly(self.setup, self.groups, len(self.points))

    def __call__(self, levels: Levels) -> Any:
        def cost(group: Group) -> int:
            return len(self.points) * self.setup.terms(example(group))

        return join([group.map(self._trial, levels, cost(group)) for group in self.groups])

    def _trial(self, arguments: Arguments, stimuli: Values, shift: Array) -> Array | Mixture:
        world, mind = self.setup.world, self.setup.mind
        # Single precision is three times as fast, and far finer than the points' spacing.
        centred = (2 * (self.points ^ shift) + 1 - 2**_BITS).astype("f4") / 2**_BITS
        normals = np.sqrt(2) * erfinv(centred).astype(float)
        sources = world.sources(arguments)

        def decide(z: Array) -> Array:
            seen = world.sense(arguments, stimuli, split(z, sources))
            return (mind.summed if self.setup.summed else mind.variable)(arguments, seen)

        variable = jax.vmap(decide)(normals)
        fraction = 0.1 * (1024 / len(normals)) ** 0.25
        if mind.report == "estimate":
            # Kernels fill the gaps between points, and shrinking the points keeps the variance.
            shrunk = variable.mean() + np.sqrt(1 - fraction**2) * (variable - variable.mean())
            motor = self.setup.motor_noise(arguments, shrunk)
            sd = jnp.sqrt(motor**2 + fraction**2 * variable.var() + 1e-100)
            return Mixture(jnp.full(len(sd), 1 / len(sd)), shrunk, sd)
        thresholds = mind.thresholds(arguments)
        margin = jax.vmap(roots.margins, (0, None))(variable, thresholds)
        width = fraction * _spread(margin)
        if "decision_noise" in arguments:
            width = (width**4 + arguments["decision_noise"] ** 4) ** 0.25
        above = normal_cdf(margin / width).mean(0)
        return between(1 - above) if mind.report == "choice" else above / above.sum()


def _spread(margin: Array) -> Array:
    """The scale on which margins [point, margin] vary near zero, whatever their tails."""
    variance = margin.var(0) + 1e-100
    typical = variance
    for _ in range(4):
        # Converges on a smooth median of the squared margins.
        beyond = jnp.mean(margin**2 / (margin**2 + typical), axis=0)
        typical = typical * jnp.minimum((beyond / (1 - beyond + 1e-9)) ** 1.5, 1e3) + 1e-100
    return jax.lax.rsqrt(1 / variance + 1 / (4 * typical))
