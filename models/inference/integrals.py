"""Ways to sum or integrate one latent variable out of a log density.

With f the log density at a coordinate y, each returns log Σ exp f or log ∫ exp f dy.
Both are scalars, or [item] for a latent in a plate, whose items are then integrated side by side.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from ..series import log, log_i0e

LogDensity = Callable[[Array], Array]
AtNodes = Callable[[Any], Array]
"""f at each of a few coordinates: [node, ...]."""

IMPOSSIBLE = -1e30
"""Stands for log 0, which would make gradients NaN."""

_SIGNIFICANT = 22.0
_ZOOMS = 3


def enumerated(at: AtNodes, values: tuple[int, ...]) -> Array:
    """The exact sum over the values of a discrete latent."""
    terms = at(np.array(values))
    return logsumexp(terms, axis=0) if len(values) > 1 else terms[0]


def gaussian(at: AtNodes, nudge: Array | float = 0.0) -> Array:
    """Exact when f is a parabola, which three values fix. `nudge` moves the three points."""
    step = 1 + 2 * nudge
    left, middle, right = at(0.7 * nudge + step * np.array([-1.0, 0.0, 1.0]))
    curvature = jnp.maximum(2 * middle - left - right, 1e-3)
    slope = (right - left) / 2
    return middle + (slope**2 / curvature - log(curvature) + jnp.log(2 * np.pi * step**2)) / 2


def circular(at: AtNodes, nudge: Array | float = 0.0) -> Array:
    """Exact when f = a + R cos(2π y + phase) on y in [0, 1]: the integral is exp(a) I₀(R)."""
    first, second, third = at(np.array([1, 3, 5]) / 6 + 0.11 * nudge)
    cosine, sine = (2 * first - second - third) / 3, (second - third) / np.sqrt(3)
    amplitude = jnp.sqrt(cosine**2 + sine**2 + 1e-60)
    return (first + second + third) / 3 + amplitude + log_i0e(amplitude)


def quadrature(f: LogDensity, shape: tuple[int, ...], count: int, periodic: bool) -> Array:
    """The midpoint rule on `count` nodes, after zooming in on where exp f is not negligible.

    Zooming resolves whichever is narrower, the prior or the noise. y is any real number, of order
    1 under the prior, or a fraction of a turn if `periodic`.
    """
    unit = ((np.arange(count) + 0.5) / count).reshape((-1,) + (1,) * len(shape))

    def zoom(nodes: Array, _: None) -> tuple[Array, None]:
        height = jax.lax.stop_gradient(jax.vmap(f)(nodes))
        matters = height >= height.max(0) - _SIGNIFICANT
        gap: Any = jnp.gradient(nodes, axis=0)
        if periodic:
            peak = jnp.take_along_axis(nodes, height.argmax(0)[None], 0)
            nodes = peak + (nodes - peak + 0.5) % 1 - 0.5
        low = jnp.where(matters, nodes - gap, jnp.inf).min(0)
        high = jnp.where(matters, nodes + gap, -jnp.inf).max(0)
        length = jnp.minimum(high - low, 1) if periodic else high - low
        return low + length * unit, None

    start = unit if periodic else 2 * np.sinh(8 * (unit - 0.5))
    nodes, _ = jax.lax.scan(zoom, jnp.broadcast_to(start, (count, *shape)), length=_ZOOMS)
    nodes = jax.lax.stop_gradient(nodes)
    return logsumexp(jax.vmap(f)(nodes), axis=0) + jnp.log(nodes[1] - nodes[0])
