"""Where a function of one number changes sign, and so how much noise falls where it is positive."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_WAYS = 8
_ROUNDS = 4
_TIE = 1e-200
"""A tie among k responses is written as a margin of this over k, which is 0 for all else."""


class Positive(NamedTuple):
    """The set where a function is positive."""

    roots: Array
    """[root]"""
    rises: Array
    """[root]: the change in `share` there: ±1, less at the edge of a tie, and 0 if unused."""
    first: Array
    """The `share` before the first root. NaN if there are too many roots to list."""

    def mass(self, cdf: Callable[[Array], Array]) -> Array:
        """The set's probability under a distribution with this CDF."""
        # Adding term by term keeps XLA from fusing the CDF into a scalar loop.
        return sum(self.rises * (1 - cdf(self.roots)), self.first)


def positive(f: Callable[[Array], Array], nodes: Array, most: int, smooth: bool) -> Positive:
    """Find up to `most` roots of `f` among evenly spaced `nodes`, differentiably.

    `smooth` says that f has no corners.
    """

    def signs(x: Array) -> Array:
        return jax.lax.stop_gradient(jax.vmap(f)(x.ravel())).reshape(x.shape)

    values = signs(nodes)
    # Two roots may hide between neighbouring nodes: move a node to the closest approach to zero.
    left, middle, right = values[:-2], values[1:-1], values[2:]
    near = (middle * (left - middle) > 0) & (middle * (right - middle) >= 0)
    bend = jnp.where(near, left - 2 * middle + right, 1.0)
    closest = jnp.argmin(jnp.where(near, middle / bend, jnp.inf))
    shift = jnp.where(near, (left - right) / (2 * bend), 0.0)[closest] * (nodes[1] - nodes[0])
    if smooth:
        nearest = signs(nodes[closest + 1] + shift)
    else:

        def close_in(best: Array, step: Array) -> tuple[Array, Array]:
            options = best + step * jnp.arange(-4, 5)
            found = signs(nodes[closest + 1] + options)
            lowest = jnp.argmin(found * jnp.sign(middle[closest]))
            return options[lowest], found[lowest]

        steps = near[closest] * 0.99 * (nodes[1] - nodes[0]) / 5.0 ** jnp.arange(1, 7)
        shift, found = jax.lax.scan(close_in, 0 * shift, steps)
        nearest = found[-1]
    moved = jnp.arange(len(nodes)) == closest + 1
    nodes = nodes + moved * shift
    above = share(jnp.where(moved, nearest, values))

    passed = jnp.cumsum(above[1:] != above[:-1])
    before = jnp.sum(passed[:-1] <= jnp.arange(most)[:, None], axis=1)
    rises = jnp.where(jnp.arange(most) < passed[-1], above[before + 1] - above[before], 0)

    def narrow(bracket: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        """A root may lie in a thin band of ties, which the bracket then keeps inside."""
        low, step = bracket[0], bracket[1] / _WAYS
        inside = share(signs(low[:, None] + step[:, None] * jnp.arange(1, _WAYS)))
        first = jnp.sum(jnp.cumsum(inside != above[before][:, None], axis=1) == 0, axis=1)
        last = jnp.sum(jnp.cumsum(inside == above[before + 1][:, None], axis=1) == 0, axis=1)
        return (low + step * first, step * (last + 1 - jnp.minimum(first, last))), None

    bracket = nodes[before], nodes[before + 1] - nodes[before]
    low, step = jax.lax.stop_gradient(jax.lax.scan(narrow, bracket, length=_ROUNDS)[0])
    # The last step is a secant through values that carry the parameters' gradients.
    start, end = jax.vmap(f)(jnp.concatenate([low, low + step])).reshape(2, -1)
    fraction = start / jnp.where((rises != 0) & (start != end), start - end, jnp.inf)
    fraction = jnp.where(jnp.abs(fraction) < 2, fraction, 0.5)
    first = jnp.where(passed[-1] > most, jnp.nan, above[0])
    return Positive(low + step * fraction, rises, first)


def margins(variable: Array, thresholds: Array) -> Array:
    """How far a scalar exceeds each criterion, or each score the best of the others."""
    if variable.ndim == 0:
        return variable - thresholds + jnp.where(variable == thresholds, _TIE / 2, 0)
    others = jnp.where(jnp.eye(len(variable), dtype=bool), variable - 1e30, variable).max(1)
    tied = jnp.sum(variable == variable.max())
    return variable - others + jnp.where(variable == others, _TIE / tied, 0)


def share(margin: Array) -> Array:
    """The chance of the response that a margin speaks for: 1 or 0, and equal shares in a tie."""
    return jax.lax.stop_gradient(jnp.where(margin > 0, jnp.minimum(margin, _TIE) / _TIE, 0))


def regions(
    variable: Callable[[Array], Array], thresholds: Array, nodes: Array, most: int, smooth: bool
) -> Positive:
    """The positive set of each margin of `variable`: a `Positive` with a leading axis [margin]."""
    variable = jax.jit(variable)
    scores = jax.eval_shape(variable, nodes[0]).shape

    most *= scores[0] - 1 if scores else 1

    def one(j: Array) -> Positive:
        return positive(
            lambda x: margins(variable(x), thresholds)[j], nodes, most, smooth and not scores
        )

    return jax.vmap(one)(jnp.arange((scores or thresholds.shape)[0]))
