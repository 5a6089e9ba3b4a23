"""Draw from a distribution as a function of a standard normal number: F⁻¹(Φ(z))."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.ndimage import map_coordinates
from jax.scipy.special import ndtri
from scipy import special

from ..numerics.compiling import computed_once
from .coordinates import stretched
from .densities import by_component, log_density, log_weights
from .noises import normal_cdf, period_of
from .program import MIXTURES, elementary, finite_support, is_transformed

FARTHEST = 8.0
"""The z past which Φ(z) rounds to 1. Gaussian and von Mises noise go further."""

_COLUMNS = np.linspace(-9.2, 9.2, 737)
"""Tables are even in z / (1 + |z| / 12), which reaches z = 39."""
_Z = _COLUMNS / (1 - np.abs(_COLUMNS) / 12)
_ROWS = np.linspace(-10, 10, 201)
"""The logarithm of a concentration or a shape."""
_CELLS = 2048


def from_normal(distribution: Any, z: Array) -> Array:
    """A draw from `distribution` for each standard normal `z`, which has the site's shape.

    It is smooth in z and in the parameters, unless the distribution is discrete or a mixture.
    """
    if isinstance(distribution, dist.Normal):
        return distribution.loc + distribution.scale * z
    if isinstance(distribution, dist.Delta):
        return distribution.v + 0 * z
    if (period := period_of(distribution)) is not None:
        kappa = distribution.concentration
        angle = _look_up(_von_mises_table(), kappa, z) / jnp.sqrt(1 + kappa)
        turns = distribution.loc / period + angle / (2 * np.pi)
        return computed_once(period * (turns - jnp.round(turns)))
    if isinstance(distribution, dist.Gamma):
        shape = distribution.concentration
        log_ratio = _look_up(_gamma_table(), shape, z) * jnp.sqrt(1 + shape) / shape
        return shape / distribution.rate * jnp.exp(jnp.maximum(log_ratio, -200))
    if isinstance(distribution, dist.TransformedDistribution):
        value = from_normal(elementary(distribution.base_dist), z)
        if is_transformed(distribution) or isinstance(distribution, dist.FoldedDistribution):
            return dist.transforms.ComposeTransform(distribution.transforms)(value)
    if isinstance(distribution, dist.ImproperUniform):
        raise ValueError(
            "Nothing can be drawn from a flat prior. Give the trials their stimuli, or draw from a"
            " proper distribution and put the flat one in beliefs=."
        )
    if (support := finite_support(distribution)) is not None:
        values = jnp.array(support)
        chance = jnp.exp(distribution.log_prob(values.reshape((-1,) + (1,) * z.ndim)))
        return values[jnp.sum(jnp.cumsum(chance, 0)[:-1] < normal_cdf(z), 0)]
    z = jnp.clip(z, -FARTHEST, FARTHEST)
    if isinstance(distribution, MIXTURES):
        return _from_mixture(distribution, z)
    if isinstance(distribution, dist.MultivariateNormal):
        return distribution.loc + jnp.einsum("...ij,...j->...i", distribution.scale_tril, z)
    if distribution.event_dim:
        # There is no quantile function: the distribution's own sampler, seeded by z.
        key = jax.random.key(jax.lax.bitcast_convert_type(z.sum(), jnp.int64))
        return distribution.expand(z.shape[: z.ndim - distribution.event_dim]).sample(key)
    if distribution.support.is_discrete:
        return _from_counts(distribution, z)
    try:
        return distribution.icdf(normal_cdf(z))
    except NotImplementedError, ImportError:
        return _from_density(distribution, z)


def pick(probability: Array, z: Array) -> Array:
    """A column of each row of `probability`, [row, column], from standard normals [row]."""
    below = jnp.cumsum(probability, axis=1)
    return jnp.sum(below[:, :-1] < normal_cdf(z)[:, None] * below[:, -1:], axis=1)


def _from_mixture(mixture: Any, z: Array) -> Array:
    """Each component owns a stretch of Φ(z) as long as its weight, and is drawn from within it."""
    weight = jnp.exp(log_weights(mixture))
    end, u = jnp.cumsum(weight, -1), normal_cdf(z)[..., None]
    index = jnp.sum(end[..., :-1] < u, -1, keepdims=True)
    within = jnp.take_along_axis(1 - (end - u) / (weight + 1e-300), index, -1)[..., 0]
    own = ndtri(jnp.clip(jax.lax.stop_gradient(within), 1e-15, 1 - 1e-15))

    def draw(component: Any, z: Array) -> Array:
        shape = jnp.broadcast_shapes(z.shape, component.batch_shape)
        return from_normal(component, jnp.broadcast_to(z, shape))

    return jnp.take_along_axis(by_component(mixture, draw, own), index, -1)[..., 0]


def _from_counts(distribution: Any, z: Array) -> Array:
    """From the chance of each count around the mean, or of every few if they are very many."""
    mean, sd = jax.lax.stop_gradient((distribution.mean, jnp.sqrt(distribution.variance)))
    low = jnp.maximum(jnp.floor(mean - 10 * sd), getattr(distribution.support, "lower_bound", 0))
    stride = 1 + 2 * jnp.floor((mean + 25 * sd + 25 - low) / (2 * _CELLS) + 0.5)
    edges = low - 0.5 + stride * _cells(z)
    chance = jnp.exp(log_density(distribution, ((edges[1:] + edges[:-1]) / 2).astype(int)))
    below = jnp.cumsum(jax.lax.stop_gradient(chance), 0)
    below = jnp.concatenate([0 * below[:1], below / below[-1]])
    return jnp.round(_interpolate(normal_cdf(z), below, edges)).astype(int)


def _from_density(distribution: Any, z: Array) -> Array:
    """By adding the density up, on cells that have zoomed in on where its mass is."""

    def heights(edges: Array) -> Array:
        t = (edges[1:] + edges[:-1]) / 2
        value, stretch = stretched(distribution, jnp.sinh(t))
        return log_density(distribution, value) + stretch + jnp.log(jnp.cosh(t))

    unit = _cells(z) / _CELLS
    edges = jnp.asarray(60 * unit - 30)
    for _ in range(2):
        height = jax.lax.stop_gradient(heights(edges))
        matters, gap = height > height.max(0) - 36, edges[1] - edges[0]
        low = jnp.where(matters, edges[:-1], jnp.inf).min(0) - gap
        edges = low + (jnp.where(matters, edges[1:], -jnp.inf).max(0) + gap - low) * unit
    mass = jax.nn.softmax(heights(edges), axis=0) + 1e-30
    below, above = jnp.cumsum(mass, 0)[:-1], jnp.cumsum(mass[::-1], 0)[-2::-1]
    knots = jnp.sign(above - below) * ndtri(jnp.minimum(below, above))
    return stretched(distribution, jnp.sinh(_interpolate(z, knots, edges[1:-1])))[0]


def _cells(z: Array) -> np.ndarray:
    return np.arange(_CELLS + 1.0).reshape((-1,) + (1,) * z.ndim)


def _interpolate(x: Array, knots: Array, values: Array) -> Array:
    """`jnp.interp` for each element of `x`, with its own table along the first axis."""
    tables = (jnp.broadcast_to(a, (len(a), *x.shape)).reshape(len(a), -1) for a in (knots, values))
    return jax.vmap(jnp.interp, (0, 1, 1))(x.ravel(), *tables).reshape(x.shape)


def _look_up(table: np.ndarray, parameter: Any, z: Array) -> Array:
    row = (jnp.log(parameter) - _ROWS[0]) / (_ROWS[1] - _ROWS[0])
    column = (z / (1 + jnp.abs(z) / 12) - _COLUMNS[0]) / (_COLUMNS[1] - _COLUMNS[0])
    return map_coordinates(table, jnp.broadcast_arrays(row, column), order=1, mode="nearest")


@cache
def _von_mises_table() -> np.ndarray:
    """Quantiles times √(1 + κ), which settle to a limit at both ends of κ; [κ, z]."""
    rows = []
    for kappa in np.exp(_ROWS):
        edges = np.linspace(-1, 0, 1501) ** 2 * -min(np.pi, 60 / np.sqrt(kappa))
        log_mass = np.log(np.diff(edges)) - 2 * kappa * np.sin((edges[1:] + edges[:-1]) / 4) ** 2
        below = np.logaddexp.accumulate(log_mass)
        knots = special.ndtri_exp(below - below[-1] - np.log(2))
        angle = -np.sign(_Z) * np.interp(-abs(_Z), [knots[0] - 1, *knots], edges)
        rows.append(angle * np.sqrt(1 + kappa))
    return np.array(rows)


@cache
def _gamma_table() -> np.ndarray:
    """log(quantile / mean) times a / √(1 + a), which settles at both ends of shape a; [a, z]."""
    shape, z = np.exp(_ROWS)[:, None], np.linspace(-FARTHEST, FARTHEST, 161)
    quantile = special.gammaincinv(shape, special.ndtr(z))
    near_zero = (special.log_ndtr(z) + special.gammaln(shape + 1)) / shape
    log_quantile = np.where(quantile > 1e-30, np.log(np.maximum(quantile, 1e-30)), near_zero)
    coarse = (log_quantile - np.log(shape)) * shape / np.sqrt(1 + shape)
    return np.array([np.interp(_Z, z, row) for row in coarse])
