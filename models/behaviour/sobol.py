"""Any model: average a smoothed decision over fixed quasi-random measurements."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfinv

from ..generative.noises import wrap
from ..generative.program import Arguments
from ..generative.world import Values, size, split
from ..numerics.compiling import pytree, static
from ..responses.reproductions import Mixture
from ..trials.design import Design, Levels
from . import roots
from .route import Group, Integrand, Route, TrialByTrial, blockwise, example

_POINTS = (256, 1024, 4096, 16384, 65536)
_BLUR = (0.14, 0.1, 0.05, 0.02, 0.0)
"""The SD of the smoothing of a threshold, as a fraction of the decision variable's. The finest
level has none, so its only error is that of sampling, at most 0.002."""
_POINTS_IN_A_KERNEL = 60
_DECISIVE, _RULED_OUT = 300.0, 1e12
_BITS = 23
_MOST_UNROLLED = 24
"""Evaluations of the program for one item."""


@pytree
class Sobol(TrialByTrial):
    """The general route, which needs no structure."""

    name = "quasi-Monte Carlo"
    floor = 1e-4

    integrand: Integrand = static()
    groups: list[Group]
    points: Array
    """[point, dimension]: scrambled Sobol points as integers, shifted digit by digit per trial."""

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        from scipy.stats import qmc  # slow to import, and only this route needs it

        rng = np.random.default_rng(0)
        dimension = size(integrand.world.sources(example(design)))
        points = qmc.Sobol(dimension, bits=_BITS, rng=rng).random(_POINTS[integrand.resolution])
        groups = Group.split(design, lambda g: rng.integers(2**_BITS, size=(len(g), dimension)))
        route = cls(integrand, groups, (points * 2**_BITS).astype(int))
        if integrand.summed and route.costly:
            unrolled = (
                integrand.cost(dict.fromkeys(design.index, 0.0) | {"set_size": 1}) <= _MOST_UNROLLED
            )
            integrand = replace(integrand, decision=integrand.decision.refined(unrolled=unrolled))
        return replace(route, integrand=integrand)

    @property
    def tolerance(self) -> float:
        return 5e-3

    @property
    def count(self) -> int:
        return len(self.points)

    def _trial(self, arguments: Arguments, stimuli: Values, shift: Array) -> Array | Mixture:
        world, decision = self.integrand.world, self.integrand.decision
        # Single precision is three times as fast, and far finer than the points' spacing.
        centred = (2 * (self.points ^ shift) + 1 - 2**_BITS).astype("f4") / 2**_BITS
        normals = np.sqrt(2) * erfinv(centred).astype(float)
        sources = world.sources(arguments)

        def decide(z: Array) -> tuple[Array, Array]:
            seen, log_chance = world.weigh(arguments, stimuli, split(z, sources))
            variable = (decision.summed if self.integrand.summed else decision.variable)(
                arguments, seen
            )
            return variable, log_chance

        variable, log_chance = blockwise(decide, normals, self.integrand.terms(arguments))
        weight = jnp.full(len(normals), 1 / len(normals))
        if any(site.discrete for site in sources):
            # A discrete draw has no slope in the parameters, but its chance has.
            weight = jax.nn.softmax(log_chance - jax.lax.stop_gradient(log_chance))
        smooth = not all(site.discrete for site in sources)
        if decision.response.continuous:
            return self._estimates(arguments, variable, weight, smooth)
        margin = jax.vmap(roots.margins, (0, None))(variable, decision.thresholds(arguments))
        width = arguments.get("decision_noise")
        if smooth and _BLUR[self.integrand.resolution]:
            # Where a hypothesis is ruled out the margin is huge, and says nothing of the scale.
            limit = _DECISIVE if self.integrand.in_log_odds else np.inf
            undecided = jnp.abs(margin) < limit * _RULED_OUT
            least = _BLUR[self.integrand.resolution] * _spread(
                margin.clip(-limit, limit), undecided + 1e-30
            )
            width = least if width is None else _larger(least, width)
        return self.integrand.responses(margin, width, weight)

    def _estimates(
        self, arguments: Arguments, variable: Array, weight: Array, smooth: bool
    ) -> Mixture:
        """Kernels fill the gaps between points where motor noise does not."""
        count, period = len(variable), self.integrand.decision.period
        centre = variable.mean()
        if period is not None:
            angle = 2 * np.pi / period * variable
            centre = period / (2 * np.pi) * jnp.arctan2(jnp.sin(angle).sum(), jnp.cos(angle).sum())
        offset = variable - centre if period is None else wrap(variable - centre, period)
        sd = jnp.sqrt(jnp.mean(offset**2) + 1e-100)
        covered = jnp.mean(self.integrand.motor_noise(arguments, variable)) * count / sd
        fraction = smooth * 0.1 * (1024 / count) ** 0.25
        fraction *= jnp.exp(-(jnp.minimum(covered / _POINTS_IN_A_KERNEL, 10) ** 2))
        # Shrinking the points keeps the variance.
        shrunk = centre + jnp.sqrt(1 - fraction**2) * offset
        motor = self.integrand.motor_noise(arguments, shrunk)
        return Mixture(weight, shrunk, jnp.sqrt(motor**2 + (fraction * sd) ** 2 + 1e-100))


def _larger(a: Array, b: Array) -> Array:
    """A smooth maximum of two widths, in any unit."""
    unit = jax.lax.stop_gradient(a + b)
    return unit * ((a / unit) ** 4 + (b / unit) ** 4) ** 0.25


def _spread(margin: Array, weight: Array) -> Array:
    """The scale on which margins [point, margin] vary near zero, whatever their tails."""
    weight = weight / weight.sum(0)
    variance = jnp.sum(weight * (margin - jnp.sum(weight * margin, axis=0)) ** 2, axis=0) + 1e-100
    typical = variance
    for _ in range(4):
        # Converges on a smooth median of the squared margins.
        beyond = jnp.sum(weight * margin**2 / (margin**2 + typical), axis=0)
        typical = typical * jnp.minimum((beyond / (1 - beyond + 1e-9)) ** 1.5, 1e3) + 1e-100
    return jax.lax.rsqrt(1 / variance + 1 / (4 * typical))
