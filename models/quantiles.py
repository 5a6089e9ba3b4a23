"""Draw from a distribution as a smooth function of a standard normal number: F⁻¹(Φ(z))."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.ndimage import map_coordinates
from scipy import special

from .compiling import kept
from .noises import normal_cdf, period_of
from .program import finite_support

_Z = np.linspace(-6, 6, 481)
_LOG_KAPPA = np.linspace(-10, 10, 201)
_LOG_SHAPE = np.linspace(-10, 10, 201)


def from_normal(distribution: Any, z: Array) -> Array:
    """A draw from `distribution` for each standard normal `z`, which has the site's shape."""
    if isinstance(distribution, dist.Normal):
        return distribution.loc + distribution.scale * z
    if (period := period_of(distribution)) is not None:
        kappa = distribution.concentration
        angle = _look_up(_von_mises_table(), _LOG_KAPPA, kappa, z) / jnp.sqrt(1 + kappa)
        turns = distribution.loc / period + angle / (2 * np.pi)
        return kept(period * (turns - jnp.round(turns)))
    if isinstance(distribution, dist.Gamma):
        shape = distribution.concentration
        log_ratio = _look_up(_gamma_table(), _LOG_SHAPE, shape, z) * jnp.sqrt(1 + shape) / shape
        return shape / distribution.rate * jnp.exp(jnp.maximum(log_ratio, -200))
    if (support := finite_support(distribution)) is not None:
        values = jnp.array(support)
        chance = jnp.exp(distribution.log_prob(values.reshape((-1,) + (1,) * z.ndim)))
        return values[jnp.sum(jnp.cumsum(chance, 0)[:-1] < normal_cdf(z), 0)]
    try:
        return distribution.icdf(normal_cdf(z))
    except (NotImplementedError, ImportError):
        # No quantile function: the distribution's own sampler, seeded by z.
        key = jax.random.key(jax.lax.bitcast_convert_type(z.sum(), jnp.int64))
        return distribution.expand(z.shape[: z.ndim - distribution.event_dim]).sample(key)


def _look_up(table: np.ndarray, log_nodes: np.ndarray, parameter: Any, z: Array) -> Array:
    row = (jnp.log(parameter) - log_nodes[0]) / (log_nodes[1] - log_nodes[0])
    column = (z - _Z[0]) / (_Z[1] - _Z[0])
    return map_coordinates(table, jnp.broadcast_arrays(row, column), order=1, mode="nearest")


@cache
def _von_mises_table() -> np.ndarray:
    """Quantiles times √(1 + κ), which settle to a limit at both ends of κ; [κ, z]."""
    rows = []
    for kappa in np.exp(_LOG_KAPPA):
        edges = np.linspace(-min(np.pi, 12 / np.sqrt(kappa)), 0, 1001)
        mass = np.exp(-2 * kappa * np.sin((edges[1:] + edges[:-1]) / 4) ** 2)
        below = np.append(0, np.cumsum(mass)) / (2 * mass.sum())
        angle = -np.sign(_Z) * np.interp(special.ndtr(-abs(_Z)), below, edges)
        rows.append(angle * np.sqrt(1 + kappa))
    return np.array(rows)


@cache
def _gamma_table() -> np.ndarray:
    """log(quantile / mean) times a / √(1 + a), which settles at both ends of shape a; [a, z]."""
    shape, z = np.exp(_LOG_SHAPE)[:, None], _Z[::4]
    quantile = special.gammaincinv(shape, special.ndtr(z))
    near_zero = (special.log_ndtr(z) + special.gammaln(shape + 1)) / shape
    log_quantile = np.where(quantile > 1e-30, np.log(np.maximum(quantile, 1e-30)), near_zero)
    coarse = (log_quantile - np.log(shape)) * shape / np.sqrt(1 + shape)
    return np.array([np.interp(_Z, z, row) for row in coarse])
