"""An estimate from one measurement: p(r | s) = ∫ Normal(r; ŝ(x), motor noise) p(x | s) dx.

The integral is a sum over evenly spaced z, where x is the noise's quantile at Φ(z). Where motor
noise is too small to fill the gaps between the nodes' estimates, each node is widened into a
Gaussian, and the nodes move in to keep the variance.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ..generative.noises import wrap
from ..generative.program import Arguments
from ..generative.quantiles import FARTHEST
from ..generative.world import Values, split
from ..numerics.compiling import pytree, static
from ..responses.reproductions import Mixture
from ..trials.design import Design, Levels, look_up
from .interpolation import Bucket, cubic_weights, probes_for
from .route import Group, Integrand, Route, TrialByTrial, blockwise, example

_TABLE = (32, 96, 320, 1000)
_PROBES = (16, 32, 128, 384)
_SPACING = (5 / 12, 0.18, 0.1, 0.04, 0.02)
_REACH = (5.0, 7.0, 11.0, 20.0, 37.0)
_SHORTER_REACH = (5.0, 5.8, 6.6, 7.3, FARTHEST)
_BLUR, _BLUR_AT_A_JUMP = 0.7, 0.52
"""A kernel's SD in node spacings: with no motor noise, and the least where an estimate jumps."""


@pytree
class Estimates(TrialByTrial):
    """For any noise: Step 2 at every node of every trial."""

    name = "quadrature over the measurement"

    integrand: Integrand = static()
    groups: list[Group]

    @property
    def count(self) -> int:
        return 2 * len(self._nodes())

    def _nodes(self) -> np.ndarray:
        (site,) = self.integrand.world.sources(example(self.groups[0]))
        far = site.circular or site.family is dist.Normal
        return _nodes(
            (_REACH if far else _SHORTER_REACH)[self.integrand.resolution],
            self.integrand.resolution,
        )

    def _trial(self, arguments: Arguments, stimuli: Values, _: Any) -> Mixture:
        integrand, z = self.integrand, self._nodes()
        sources = integrand.world.sources(arguments)

        @jax.jit
        def read(z: Array) -> Array:
            def at(z: Array) -> Array:
                seen = integrand.world.sense(arguments, stimuli, split(z[None], sources))
                return _candidates(integrand, arguments, seen)

            return jnp.moveaxis(blockwise(at, z, integrand.terms(arguments)), 1, 0)[:, None]

        parts = (a[0, ..., None] for a in _widened(integrand, arguments, read, z))
        return Mixture(*(a[0] for a in _mixture(z, *parts)))


@pytree
class TabulatedEstimates(Route):
    """For Gaussian noise: ŝ(x) is tabulated once for each set of arguments, and stimuli are
    interpolated between a few probes. The finest level leaves both shortcuts out."""

    name = Estimates.name
    grain = 64

    integrand: Integrand = static()
    index: Values
    """[cell]"""
    probes: Array
    """[cell, probe]"""
    trials: Bucket

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        if integrand.resolution >= len(_TABLE):
            return Estimates.plan(integrand, design, reference)
        cell, index, _ = design.cells()
        stimulus = design.per_item(design.stimuli[integrand.world.stimulus[0]])
        probes, rows, weights = probes_for(
            stimulus, cell, _PROBES[integrand.resolution], focused=False
        )
        rows = rows + cell[:, None] * probes.shape[1]
        trials = Bucket.of(rows[:, None], weights[:, None], design.shown)
        return cls(integrand, index, probes, trials)  # type: ignore[arg-type]

    @property
    def work(self) -> float:
        resolution, terms = (
            self.integrand.resolution,
            self.integrand.terms(dict.fromkeys(self.index, 0.0) | _ONE),
        )
        return len(self.probes) * _TABLE[resolution] * terms + 5000 * self.trials.weights.shape[-1]

    def __call__(self, levels: Levels) -> Mixture:
        resolution = self.integrand.resolution
        z, cells = (
            _nodes(_REACH[resolution], resolution),
            (look_up(levels, self.index), self.probes),
        )
        cost = _TABLE[resolution] * max(
            256, self.integrand.terms(dict.fromkeys(self.index, 0.0) | _ONE)
        )
        found = blockwise(lambda cell: self._cell(cell[0], cell[1], z), cells, cost)
        found = tuple(jnp.moveaxis(a.reshape(-1, *a.shape[2:]), 0, -1) for a in found)
        return self.trials.map(lambda *a: _mixture(z, *(b[0] for b in a)), found, (0.0,) * 4)

    def _cell(self, values: Values, probes: Array, z: np.ndarray) -> tuple[Array, ...]:
        integrand, count, arguments = (
            self.integrand,
            _TABLE[self.integrand.resolution],
            {**values, **_ONE},
        )
        (name,) = integrand.world.stimulus
        centre, width = jax.vmap(lambda s: integrand.world.noise(arguments, {name: s}))(probes)
        # The table is even in asinh(x / unit), to suit noise that grows over decades.
        unit = jnp.abs(centre) + width
        unit = jax.lax.stop_gradient(
            jnp.maximum(unit.mean() * width.min() / width.max(), unit.min())
        )
        span = jax.lax.stop_gradient(jnp.arcsinh((centre + width * z[[0, -1]]) / unit))
        low, step = span.min(), jnp.ptp(span) / (count - 1)
        table = jax.vmap(
            lambda x: _candidates(
                integrand, arguments, integrand.world.unflatten(arguments, x[None])
            )
        )(unit * jnp.sinh(low + step * np.arange(count)))

        def read(z: Any) -> Array:
            t = jnp.arcsinh((centre + width * z) / unit)
            start, weights = cubic_weights((t - low) / step, count)
            near = table[start[..., None] + np.arange(4)]
            return jnp.moveaxis(jnp.sum(weights[..., None, None] * near, axis=2), 2, 0)

        return _widened(integrand, arguments, read, z)


_ONE = {"set_size": 1}


def _nodes(reach: float, resolution: int) -> np.ndarray:
    return np.linspace(-reach, reach, 2 * round(reach / _SPACING[resolution]) + 1)


def _candidates(integrand: Integrand, arguments: Arguments, seen: Values) -> Array:
    """Candidate estimates and their log heights: [2, candidate]."""
    if integrand.decision.rule is not None:
        return jnp.array([[integrand.decision.variable(arguments, seen)], [0.0]])
    return jnp.stack(integrand.decision.estimates(arguments, seen))


def _widened(
    integrand: Integrand, arguments: Arguments, read: Callable[[Any], Array], z: np.ndarray
) -> tuple[Array, ...]:
    """Estimate, kernel width, lead and the lead's scale: four of [probe, node, candidate].

    `read(z)` gives `_candidates` as [2, probe, node, candidate].
    """

    def gaps(estimate: Array) -> Array:
        """The harmonic mean of the steps to either side, so that a jump widens nothing."""
        step = jnp.diff(estimate, axis=1)
        step = step if integrand.decision.period is None else wrap(step, integrand.decision.period)
        step = jnp.pad(jnp.abs(step) + 1e-100, ((0, 0), (1, 1), (0, 0)), "edge")
        return 2 * step[:, 1:] * (step[:, :-1] / (step[:, 1:] + step[:, :-1]))

    plain = jax.lax.stop_gradient(read(z)[0])
    filled = integrand.motor_noise(arguments, plain) / gaps(plain)
    least = _BLUR_AT_A_JUMP**2 * (plain.shape[-1] > 1)
    needed = jax.lax.stop_gradient(jnp.sqrt(jnp.maximum(_BLUR**2 - filled**2, least)))
    # The far tails widen their own nodes, for they hold too little mass to change the variance.
    blur = jnp.max(needed * (np.abs(z) <= _REACH[0])[:, None])
    shrink = jnp.sqrt(1 - (blur * (z[1] - z[0])) ** 2)
    estimate, height = read(shrink * z)

    gap = gaps(estimate) * jnp.maximum(blur, needed) / shrink
    sd = jnp.sqrt(integrand.motor_noise(arguments, estimate) ** 2 + gap**2 + 1e-100)
    lead = height - height.mean(-1, keepdims=True)
    change = jnp.asarray(jnp.gradient(lead, axis=1))
    # A logistic of this scale has the kernel's variance.
    return estimate, sd, lead, 0.57 * blur * jnp.sqrt(jnp.sum(change**2, -1, keepdims=True) + 1e-12)


def _mixture(z: np.ndarray, estimate: Array, sd: Array, lead: Array, softness: Array) -> Mixture:
    """From `_widened` laid out as [node, candidate, trial]."""
    chance = np.exp(-(z**2) / 2)
    weight = jnp.broadcast_to((chance / chance.sum())[:, None, None], sd.shape)
    if sd.shape[-2] > 1:
        # Where the highest mode changes, a node's mass is shared out, to stay smooth.
        weight *= jax.nn.softmax(lead / (jnp.abs(softness) + 1e-6), axis=-2)
    return Mixture(*(a.reshape(-1, a.shape[-1]).T for a in (weight, estimate, jnp.abs(sd))))
