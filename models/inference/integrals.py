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

from ..generative.densities import IMPOSSIBLE
from ..numerics.compiling import computed_once
from ..numerics.series import at_least, log, log_i0e
from . import panels

LogDensity = Callable[[Array], Array]
AtNodes = Callable[[Any], Array]
"""f at each of a few coordinates: [node, ...]."""

_SIGNIFICANT = 22.0
_ZOOMS = 3


def enumerated(at: AtNodes, values: tuple[int, ...]) -> Array:
    """The exact sum over the values of a discrete latent."""
    terms = at(np.array(values))
    return logsumexp(terms, axis=0) if len(values) > 1 else terms[0]


def gaussian(at: AtNodes, recentred: bool) -> Array:
    """Exact when f is a parabola, which three values fix.

    A peak a million of its widths away from those three is lost to rounding, unless `recentred`
    spends a fourth value on it.
    """
    left, middle, right = at(np.array([-1.0, 0.0, 1.0]))
    curvature = at_least(2 * middle - left - right, 1e-3)
    slope = (right - left) / 2
    peak = at((slope / curvature)[None])[0] if recentred else middle + slope**2 / curvature / 2
    return peak + (np.log(2 * np.pi) - log(curvature)) / 2


def circular(at: AtNodes) -> Array:
    """Exact when f = a + R cos(2π y + phase) on y in [0, 1]: the integral is exp(a) I₀(R)."""
    first, second, third = at(np.array([1, 3, 5]) / 6)
    cosine, sine = (2 * first - second - third) / 3, (second - third) / np.sqrt(3)
    amplitude = jnp.sqrt(cosine**2 + sine**2 + 1e-60)
    return (first + second + third) / 3 + amplitude + log_i0e(amplitude)


def adaptive(f: LogDensity, frozen: LogDensity, shape: tuple[int, ...], resolution: int) -> Array:
    """Any f, by adaptive quadrature. `frozen` is f without gradients, for choosing the nodes."""
    nodes, weights = panels.rule(frozen, shape, resolution)
    height = computed_once(jax.vmap(f)(nodes))
    top = jax.lax.stop_gradient(height.max(0))
    return top + jnp.log(jnp.sum(weights * jnp.exp(height - top), axis=0))


def zoomed(f: LogDensity, frozen: LogDensity, shape: tuple[int, ...], count: int) -> Array:
    """The midpoint rule on `count` nodes, after zooming in on where exp f is not negligible.

    It is several times quicker than `adaptive`, and as good if exp f is one smooth hump.
    """
    unit = ((np.arange(count) + 0.5) / count).reshape((-1,) + (1,) * len(shape))

    def zoom(nodes: Array, _: None) -> tuple[Array, None]:
        height = jnp.fmax(jax.vmap(frozen)(nodes), IMPOSSIBLE)
        matters = height >= height.max(0) - _SIGNIFICANT
        gap: Any = jnp.gradient(nodes, axis=0)
        low = jnp.where(matters, nodes - gap, jnp.inf).min(0)
        high = jnp.where(matters, nodes + gap, -jnp.inf).max(0)
        return low + (high - low) * unit, None

    start = jnp.broadcast_to(2 * np.sinh(8 * (unit - 0.5)), (count, *shape))
    nodes, _ = jax.lax.scan(zoom, start, length=_ZOOMS)
    height = jnp.fmax(jax.vmap(f)(nodes), IMPOSSIBLE)
    return logsumexp(height, axis=0) + jnp.log(nodes[1] - nodes[0])
