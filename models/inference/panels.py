"""Globally adaptive quadrature: cut the line into panels, and keep halving the worst one.

Each panel has the 13-point Clenshaw-Curtis rule, whose error is its distance from the 7-point rule
on every other node. The integrand exp f may hide a peak far narrower than the nodes' spacing, but f
itself shows where. So a panel is also halved where f has a sharp maximum, or is not smooth.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from numpy.polynomial import chebyshev

from ..generative.densities import IMPOSSIBLE, OUTSIDE
from ..numerics.compiling import computed_once

TOLERANCE = (1e-4, 1e-4, 1e-5, 1e-6, 1e-7)
"""At each level, the largest error of a panel as a share of the integral."""

_PANELS = (20, 20, 32, 64, 128)
_MOST_HALVINGS = (100, 100, 150, 300, 600)
_START = np.array([-40, -6, -2, 0.01, 2, 6, 40])
"""Edges in t = asinh y, reaching to 1e17. They avoid 0, where programs often have a singularity."""

_ORDER = 12
_NODES = -np.cos(np.pi * np.arange(_ORDER + 1) / _ORDER)
_WITH_NEIGHBOURS = np.array([-1.04, *_NODES, 1.04])
"""A node just outside each end shows whether that end is a maximum."""


def _weights(nodes: np.ndarray) -> np.ndarray:
    integrals = [2 / (1 - k**2) if k % 2 == 0 else 0.0 for k in range(len(nodes))]
    return np.linalg.solve(chebyshev.chebvander(nodes, len(nodes) - 1).T, integrals)


_WEIGHTS = _weights(_NODES)
_ERROR = _WEIGHTS - np.insert(_weights(_NODES[::2]), np.arange(1, _ORDER // 2 + 1), 0)
_LAST_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER))[-2:]


class _Panels(NamedTuple):
    """Four of [panel, ...]."""

    low: Array
    high: Array
    mass: Array
    """The log of the integral over the panel."""
    doubt: Array
    """The log of how wrong that integral could be."""


def cost(resolution: int) -> int:
    """About how many times `rule` and its user evaluate the integrand."""
    return _PANELS[resolution] * (2 * _ORDER + 10)


def rule(
    f: Callable[[Array], Array], shape: tuple[int, ...], resolution: int
) -> tuple[Array, Array]:
    """Nodes y and weights for ∫ exp f dy over the real line: two of [node, *shape].

    `f` maps an array of `shape` to one of the same shape, and must carry no gradient.
    """
    count, log_tolerance = _PANELS[resolution], np.log(TOLERANCE[resolution])
    slots = _column(np.arange(count), shape)

    def unsettled(panels: _Panels) -> Array:
        worst, lost = panels.doubt.max(0), jnp.maximum(panels.mass, panels.doubt).min(0)
        return (worst > logsumexp(panels.mass, axis=0) + log_tolerance) & (worst > lost)

    def halve(state: tuple[_Panels, int]) -> tuple[_Panels, int]:
        panels, done = state
        # A rough tail can hint at any number of peaks. They must neither take every turn from the
        # panels that hold the mass found so far, nor take their places.
        enough = logsumexp(panels.mass, axis=0) + log_tolerance
        heavy = panels.mass > enough
        first = heavy & (panels.doubt > enough) & (done % 2 == 1)
        worst = slots == jnp.where(first | ~first.any(0), panels.doubt, -jnp.inf).argmax(0)
        # The second half takes the place of the panel that matters least.
        staying = worst | heavy & (~heavy & ~worst).any(0)
        worth = jnp.where(staying, jnp.inf, jnp.maximum(panels.mass, panels.doubt))
        least = slots == worth.argmin(0)
        low, high = (jnp.sum(end * worst, axis=0) for end in panels[:2])
        middle, active = (low + high) / 2, unsettled(panels)
        halves = _assess(f, jnp.stack([low, middle]), jnp.stack([middle, high]))
        updated = (
            jnp.where(active & worst, new[0], jnp.where(active & least, new[1], old))
            for old, new in zip(panels, halves, strict=True)
        )
        return _Panels(*updated), done + 1

    spare = count - len(_START) + 1
    start = (
        np.pad(_START[:-1], (0, spare)),
        np.pad(_START[1:], (0, spare)),
        np.full(count, -np.inf),
        np.where(np.arange(count) < count - spare, np.inf, -np.inf),
    )
    panels, _ = jax.lax.while_loop(
        lambda state: unsettled(state[0]).any() & (state[1] < _MOST_HALVINGS[resolution]),
        halve,
        (_Panels(*(jnp.broadcast_to(_column(a, shape), (count, *shape)) for a in start)), 0),
    )
    # A panel of no weight may hold NaN, which would reach the gradient. Repeat the best instead.
    used, best = panels.mass >= panels.mass.max(0) - 60, slots == panels.mass.argmax(0)
    low, high = (jnp.where(used, end, jnp.sum(end * best, axis=0)) for end in panels[:2])
    t = (low + high) / 2 + (high - low) / 2 * _column(_NODES, low.shape)
    y, slope = _unwarped(t)
    weight = used * _column(_WEIGHTS, low.shape) * (high - low) / 2 * slope
    return y.reshape(-1, *shape), weight.reshape(-1, *shape)


def _unwarped(t: Array) -> tuple[Array, Array]:
    """sinh t and cosh t, from the one function that XLA works out quickly."""
    power = jnp.exp(t)
    sinh = jnp.where(jnp.abs(t) < 1e-3, t + t**3 / 6, (power - 1 / power) / 2)
    return computed_once(sinh), (power + 1 / power) / 2


def _assess(f: Callable[[Array], Array], low: Array, high: Array) -> _Panels:
    half = (high - low) / 2
    t = low + half * (1 + _column(_WITH_NEIGHBOURS, low.shape))
    y, slope = _unwarped(t)
    height = computed_once(jax.vmap(f)(y.reshape(-1, *low.shape[1:])).reshape(t.shape))
    defined = (height > IMPOSSIBLE) & (height < jnp.inf)
    height = jnp.where(defined, height, IMPOSSIBLE)
    own, possible = height[1:-1], height > OUTSIDE
    top = own.max(0)
    size, relative = top + jnp.log(half), computed_once(jnp.exp(own - top) * slope[1:-1])
    mass = size + jnp.log(_apply(_WEIGHTS, relative))
    error = size + jnp.log(jnp.abs(_apply(_ERROR, relative)) + 1e-300)

    # A heavy-tailed spike on a slope makes no maximum, but it makes f rough.
    rough = sum(jnp.abs(_apply(row, own - top)) for row in _LAST_COEFFICIENTS)
    doubt = error + jnp.where(possible[1:-1].all(0), jnp.minimum(100 * rough, 100), 0)
    whole = defined[1:-1].all(0)
    doubt = jnp.where(top > OUTSIDE, jnp.where(whole, doubt, mass), -jnp.inf)

    falls = own - height[:-2], own - height[2:]
    fall = jnp.maximum(falls[0] * possible[:-2], falls[1] * possible[2:])
    peak = jnp.where(fall > 2, own + 2 * fall + jnp.log(half) + jnp.abs(t[1:-1]), -jnp.inf)
    nearing = jnp.where(jnp.maximum(*falls) > -1e-6 * own, -OUTSIDE, -jnp.inf)
    peak = jnp.where(possible[1:-1], peak, nearing)
    doubt = jnp.maximum(doubt, jnp.where(jnp.minimum(*falls) > 0, peak, -jnp.inf).max(0))
    divisible = half > 1e-14 * jnp.abs(low)
    return _Panels(
        low, high, jnp.where(whole, mass, -jnp.inf), jnp.where(divisible, doubt, -jnp.inf)
    )


def _apply(weights: np.ndarray, values: Array) -> Array:
    return jnp.sum(_column(weights, values.shape[1:]) * values, axis=0)


def _column(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return values.reshape((-1,) + (1,) * len(shape))
