"""The distribution of one item's decision variable, given its stimulus, as a histogram."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative import noises
from ..generative.program import Arguments, elementary
from ..generative.world import Values
from ..numerics.compiling import computed_once, jit_once, pytree, static
from .interpolation import cubic_weights
from .route import Integrand

MOST_PROBES = (64, 64, 64, 96, 160)
"""The most stimuli that a `GammaTable` holds."""

_CHUNK = 16
_BINS = (96, 176, 352, 1024, 3072)
_FINENESS = (1.0, 1.6, 2.5, 3.0, 3.0)
_SHARP_LADDER, _SUBNODES = 25, 5
_NO_INFORMATION = 1e-30


class Histogram(NamedTuple):
    """The distribution of an item's decision variable."""

    edges: Array
    """[bin + 1]: the variable at the bins' ends, in `Integrand.unit`. It need not be in order."""
    mass: Array
    """[stimulus, bin]"""

    def below(self, thresholds: Any, blur: Array | None = None, xp: Any = jnp) -> Array:
        """P(variable + Normal(0, blur) ≤ each threshold): [stimulus, threshold]."""
        low = xp.minimum(self.edges[:-1], self.edges[1:])[:, None]
        # A bin of no width is half below a threshold that it lies on.
        low, length = low - 5e-13, xp.abs(xp.diff(self.edges))[:, None] + 1e-12
        if blur is None:
            return self.mass @ xp.clip((thresholds - low) / length, 0, 1)

        def ramp(z: Array) -> Array:
            return z * noises.normal_cdf(z) + jnp.exp(-z * z / 2) / np.sqrt(2 * np.pi)

        z, step = (thresholds - low) / (blur + 1e-9), length / (blur + 1e-9) + 1e-6
        return self.mass @ ((ramp(z) - ramp(z - step)) / step)


def histogram(
    integrand: Integrand,
    arguments: Arguments,
    probes: Array,
    focus: Array,
    known: Values | None = None,
) -> Histogram:
    """Cut the measurement axis into bins, finest where the variable passes `focus`."""
    count, (name,) = _BINS[integrand.resolution], integrand.world.stimulus
    centre, width = jax.vmap(
        lambda s: integrand.world.noise(arguments, {name: s, **(known or {})})
    )(probes)
    low, high = noises.span(centre, width, integrand.period)
    even = jnp.linspace(0, 1, count + 1)
    variable = jax.jit(
        jax.vmap(
            lambda y: (
                integrand.variable_at(arguments, low + (high - low) * y, known) / integrand.unit
            )
        )
    )

    def adapt(y: Array, _: None) -> tuple[Array, None]:
        excess = computed_once(variable(y) - focus)
        rise = jnp.diff(computed_once(jnp.arctan((excess + 1) / 2.5) + 0.1 * jnp.arcsinh(excess)))
        length = jnp.diff(y) + 1e-15
        # At a peak the variable hardly changes, yet its density is infinite: follow curvature too.
        turn = jnp.abs(jnp.diff(rise / length))
        bend = jnp.sqrt((jnp.append(turn, 0) + jnp.append(0, turn)) * length) + 1e-12
        change = jnp.abs(rise) + 1e-12
        effort = jnp.cumsum(0.4 * change / change.sum() + 0.45 * bend / bend.sum() + 0.15 * length)
        return jax.lax.stop_gradient(jnp.interp(even, jnp.append(0, effort), y)), None

    y = jax.lax.stop_gradient(jax.lax.scan(adapt, even, length=3)[0])
    below = noises.cdf(low + (high - low) * y - centre, width, integrand.period)
    return Histogram(computed_once(variable(y)), jnp.diff(computed_once(below), axis=1))


def ladder(fineness: float, extra: float = 0.0) -> np.ndarray:
    """Fixed values of a log likelihood ratio, dense where evidence is weak and where it decides.

    Items of very low precision pile up at 0, so the spacing there shrinks with the distance from 0.
    `extra` adds values wherever a fitted criterion may lie.
    """
    core = max(1e-6, 10 ** (-1.5 - 1.5 * fineness))
    fine = core * np.sinh(np.linspace(-1, 1, 4001) * np.arcsinh(2000 / core))
    position = fineness * (1.5 * np.arcsinh(fine / core) + 16 * np.arctan((fine - 1) / 3))
    position += fineness * extra * np.arcsinh(fine / 2)
    return np.interp(np.arange(position[0], position[-1]), position, fine)


@pytree
class GammaTable:
    """Histograms for an item whose noise depends on a gamma-distributed site that is known.

    Given that site, parameters only shift the variable. So the histograms are made once, at fixed
    values of the site, and the parameters set no more than the weight of each value.
    """

    integrand: Integrand = static()
    edges: Array
    mass: Array
    """[stimulus, bin, value]"""
    unit: Array
    """The site's mean under the reference parameters."""

    @classmethod
    def build(cls, integrand: Integrand, reference: Values, probes: np.ndarray) -> GammaTable:
        fineness, sharp = _FINENESS[integrand.resolution], integrand.pooling in (None, "max")
        edges = ladder(fineness, _SHARP_LADDER if sharp else 0)
        # At one threshold, a row has a cusp where the variable's peak passes it. Sampling the cusp
        # would alias, so each row is then a weighted mean of several.
        count, each = _node_count(fineness), _SUBNODES if sharp else 1
        y, position = np.linspace(*_LOG_RANGE, 2001), np.arange((count - 1) * each + 1) / each
        nodes = np.interp(position, _position(y, fineness, np), y)
        # Fixed shapes let the coarser levels share one compiled function.
        padded, rows = np.resize(probes, MOST_PROBES[integrand.resolution]), []
        setup_of_rows = integrand.at(1 + (integrand.resolution > 2))
        for chunk in np.resize(nodes, (-(-len(nodes) // _CHUNK), _CHUNK)):
            (ends, mass), unit = jax.device_get(_tabulate(setup_of_rows, reference, padded, chunk))
            found = map(Histogram, ends, mass[:, : len(probes)], strict=True)
            rows += [row.below(edges[1:-1], xp=np) for row in found]
        # The cardinal function of cubic interpolation, which keeps every cubic as it is.
        gap = np.abs(position - np.arange(count)[:, None])
        kernel = (gap - 1) * (gap - 2) * np.where(gap < 1, (gap + 1) / 2, (3 - gap) / 6) * (gap < 2)
        below = np.tensordot(kernel / kernel.sum(1, keepdims=True), rows[: len(nodes)], 1)
        mass = np.diff(below, prepend=0.0, append=1.0).astype(
            float if integrand.resolution > 1 else "f4"
        )
        return cls(integrand, edges, np.ascontiguousarray(np.moveaxis(mass, 0, -1)), unit)  # type: ignore[arg-type]

    def histogram(self, arguments: Arguments) -> Histogram:
        (shape, mean), rows = _gamma(self.integrand, arguments), self.mass.shape[-1]
        centre, frozen = jnp.log(mean / self.unit), jax.lax.stop_gradient(shape)
        low = jax.lax.stop_gradient(centre) - 6 / jnp.sqrt(frozen) - 16 / frozen
        high = jax.lax.stop_gradient(centre) + jnp.log1p(6 / jnp.sqrt(frozen) + 16 / frozen)
        low, count = jnp.maximum(low, _LOG_RANGE[0]), 3 * rows
        step = jnp.maximum(high - low, 1e-6) / count
        y = low + step * (np.arange(count) + 0.5)
        log_density = shape * (y - centre - jnp.expm1(y - centre)) + _log_gamma_peak(shape)
        chance = step * jnp.exp(log_density)
        position = _position(
            jnp.minimum(y, _LOG_RANGE[1]), _FINENESS[self.integrand.resolution], jnp
        )
        start, weights = cubic_weights(position, rows)
        where = start[:, None] + np.arange(4)
        weight = jnp.zeros(rows).at[where].add(weights * chance[:, None])
        # Whatever lies below the table carries no information, like its first row.
        weight = weight.at[0].add(1 - chance.sum())
        mass = self.mass @ weight.astype(self.mass.dtype)
        return Histogram(self.edges + offset(self.integrand, arguments), mass.astype(float))


_LOG_RANGE = (-24.0, 12.0)
"""The table's span in log(site / its reference mean)."""


def _position(y: Array | np.ndarray, fineness: float, xp: Any) -> Array:
    """The table's row, as a real number, for y = log(site / unit): dense near the reference."""

    def warp(y: Array | np.ndarray | float) -> Array:
        return fineness * (0.8 * y + 11 * xp.tanh((y + 1) / 5))

    return warp(y) - warp(_LOG_RANGE[0])


def _node_count(fineness: float) -> int:
    return int(_position(np.array(_LOG_RANGE[1]), fineness, np)) + 1


def _log_gamma_peak(shape: Array) -> Array:
    """log(aᵃ e⁻ᵃ / Γ(a)), by Stirling's series where the exact terms would cancel."""
    exact = shape * (jnp.log(shape) - 1) - jax.lax.lgamma(shape)
    return jnp.where(shape < 1e4, exact, 0.5 * jnp.log(shape / (2 * np.pi)) - 1 / (12 * shape))


def _gamma(integrand: Integrand, arguments: Arguments) -> tuple[Array, Array]:
    """The known site's shape and mean."""
    gamma = elementary(integrand.world.run(arguments, {}, {})[integrand.world.known[0]]["fn"])
    return jnp.reshape(gamma.concentration, ()), jnp.reshape(gamma.mean, ())


def offset(integrand: Integrand, arguments: Arguments) -> Array:
    """The variable at one fixed, uninformative measurement."""
    known = {integrand.world.known[0]: jnp.full(1, _NO_INFORMATION)}
    return integrand.variable_at(arguments, jnp.zeros(()), known) / integrand.unit


@partial(jit_once, static_argnums=0)
def _tabulate(
    integrand: Integrand, reference: Values, probes: Array, nodes: Array
) -> tuple[Histogram, Array]:
    arguments = {**reference, "set_size": 1}
    zero, unit = offset(integrand, arguments), _gamma(integrand, arguments)[1]

    def row(y: Array) -> Histogram:
        known = {integrand.world.known[0]: unit * jnp.exp(y)[None]}
        edges, mass = histogram(integrand, arguments, probes, zero + 2, known)
        return Histogram(edges - zero, mass)

    return jax.vmap(row)(nodes), unit
