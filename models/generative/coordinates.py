"""Give every continuous latent a coordinate y on the real line, of order 1 under its prior."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from .densities import by_component, log_density, log_weights
from .noises import normal_cdf, period_of, width_of, wrap
from .program import MIXTURES, elementary, finite_support, is_transformed

_LARGEST_POWER = 250.0


def place(distribution: Any, y: Array, component: Array | None = None) -> tuple[Array, Array]:
    """The latent's value at y, and the prior's log density of y (and of the `component`).

    A point mass ignores y, which is then a standard normal that integrates to 1.
    """
    if isinstance(distribution, dist.Normal):
        return distribution.loc + distribution.scale * y, _standard(y)
    if isinstance(distribution, dist.Delta):
        return distribution.v + jnp.zeros(jnp.shape(y)), _standard(y)
    if is_transformed(distribution):
        value, term = place(elementary(distribution.base_dist), y, component)
        for transform in distribution.transforms:
            value = transform(value)
        return value, term
    if component is not None and (values := finite_support(distribution)):
        value = values[0] + component
        return 1.0 * value, log_density(distribution, value) + _standard(y)
    if component is not None and isinstance(distribution, MIXTURES):
        each, terms = by_component(distribution, place, y)
        index = jnp.broadcast_to(component, each.shape[:-1])[..., None]
        value, term = (
            jnp.take_along_axis(a, index, -1)[..., 0]
            for a in (each, terms + log_weights(distribution))
        )
        return value, term
    value, stretch = stretched(distribution, y)
    return value, log_density(distribution, value) + stretch


def place_on_circle(distribution: Any, turns: Array) -> tuple[Array, Array]:
    """`place` for a von Mises or a uniform latent, with the coordinate in turns of its circle."""
    if (period := period_of(distribution)) is None:
        length = distribution.high - distribution.low
        return distribution.low + length * (turns % 1), jnp.zeros_like(turns)
    value = wrap(period * turns, period)
    return value, distribution.log_prob(value) + np.log(period)


def stretched(distribution: Any, y: Array) -> tuple[Array, Array]:
    """A rising map from y onto the support, and the log of its slope."""
    if (period := period_of(distribution)) is not None:
        unit = jnp.minimum(np.pi / period * width_of(distribution), 1)
        value = distribution.loc + period / np.pi * jnp.arctan(unit * y)
        return wrap(value, period), jnp.log(period / np.pi * unit) - jnp.log1p((unit * y) ** 2)
    low = getattr(distribution.support, "lower_bound", None)
    high = getattr(distribution.support, "upper_bound", None)
    if low is not None and high is not None:
        fraction = jnp.clip(normal_cdf(y), 1e-100, 1 - 1e-15)
        return low + (high - low) * fraction, jnp.log(high - low) + _standard(y)
    centre, unit = _location_and_scale(distribution)
    if low is None and high is None:
        return centre + unit * y, jnp.log(unit) + jnp.zeros_like(y)
    power = jnp.clip(y, -_LARGEST_POWER, _LARGEST_POWER)
    distance = unit * jnp.exp(power)
    value = high - distance if low is None else low + distance
    return value, jnp.log(unit) + power - (y - power) ** 2


def _location_and_scale(distribution: Any) -> tuple[Any, Any]:
    """Rough values will do: they only spare the quadrature some searching."""
    base = getattr(distribution, "base_dist", distribution)
    if hasattr(base, "rate"):
        return 0.0, getattr(base, "concentration", 1.0) / base.rate
    return getattr(base, "loc", 0.0), getattr(base, "scale", 1.0)


def _standard(y: Array) -> Array:
    return -0.5 * y**2 - 0.5 * np.log(2 * np.pi)
