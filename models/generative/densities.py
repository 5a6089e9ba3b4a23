"""A site's log density, with impossible values marked whatever NumPyro's settings."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp

from ..numerics.series import log
from .noises import wrap
from .program import MIXTURES, elementary, is_transformed

IMPOSSIBLE = -1e30
"""Stands for log 0, which would make gradients NaN."""

OUTSIDE = -1e19
"""Log densities below this are impossible too. They fall with the distance from the support, so
that a search can find a support that is narrow."""

_SOFT_REACH = 30
_CONCENTRATIONS, _MOST_CONCENTRATED = ("concentration", "concentration0", "concentration1"), 1e12


def log_density(distribution: Any, value: Array, softness: float = 0.0) -> Array:
    """`distribution.log_prob(value)`.

    `softness` blurs a uniform distribution's edges, by that fraction of its length. An integral
    across an edge then has the right slope in the parameters that move the edge.
    """
    if isinstance(distribution, dist.VonMises):
        return distribution.log_prob(wrap(value, 2 * np.pi))
    if isinstance(distribution, MIXTURES):
        each = by_component(distribution, lambda d, x: log_density(d, x, softness), value)
        return logsumexp(log_weights(distribution) + each, axis=-1)
    if isinstance(distribution, dist.Uniform) and softness:
        return _soft_uniform(distribution, value, softness)
    support = distribution.support
    if support is dist.constraints.real and not is_transformed(distribution):
        return distribution.log_prob(value)

    possible = support(value)
    if not support.is_discrete and not distribution.event_dim:
        # A value outside may give NaN, which would reach the gradient although it is not used.
        inside = jnp.where(possible, value, support.feasible_like(jnp.asarray(value, float)))
    else:
        inside = value
    if is_transformed(distribution):
        found = _transformed(distribution, inside, softness)
    else:
        found = distribution.log_prob(inside)
    # NumPyro keeps a probability of 0 or 1 off its bound, which strong evidence would exploit.
    if isinstance(distribution, dist.BernoulliProbs):
        possible &= distribution.probs != 1 - value
    if isinstance(distribution, dist.CategoricalProbs):
        possible &= found > np.log(np.finfo(float).tiny) + 1
    if support.is_discrete:
        possible &= _has_valid_arguments(distribution)
    if support.is_discrete or distribution.event_dim:
        return jnp.where(possible, found, IMPOSSIBLE)
    for name in (name for name in _CONCENTRATIONS if name in vars(distribution)):
        # A far tail of another latent can ask for this. The density is then all rounding error.
        found = jnp.where(getattr(distribution, name) < _MOST_CONCENTRATED, found, IMPOSSIBLE)
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return jnp.where(possible, found, _outside(jnp.maximum(low - value, value - high)))


def log_prob(distribution: Any, value: Array) -> Array:
    """`log_density`, with impossible values at −∞."""
    found = log_density(distribution, value)
    return jnp.where(found < OUTSIDE, -jnp.inf, found)


def by_component(mixture: Any, f: Callable[[Any, Array], Any], x: Array) -> Any:
    """`f(component, x)` for each component of a mixture: arrays [..., component]."""
    shape = (*jnp.broadcast_shapes(jnp.shape(x), mixture.batch_shape), mixture.mixture_size)
    if isinstance(mixture, dist.MixtureSameFamily):
        found = f(elementary(mixture.component_distribution), jnp.expand_dims(x, -1))
        return jax.tree.map(lambda a: jnp.broadcast_to(a, shape), found)
    each = [f(elementary(part), x) for part in mixture.component_distributions]
    return jax.tree.map(
        lambda *parts: jnp.stack([jnp.broadcast_to(a, shape[:-1]) for a in parts], -1), *each
    )


def log_weights(mixture: Any) -> Array:
    """[..., component]"""
    mixing = elementary(mixture.mixing_distribution)
    numbers = jnp.arange(mixture.mixture_size).reshape((-1,) + (1,) * len(mixing.batch_shape))
    return jnp.moveaxis(log_density(mixing, numbers), 0, -1)


def _has_valid_arguments(distribution: Any) -> Any:
    """A negative scale gives NaN by itself, but a negative rate gives a count of 0 a chance."""
    valid = True
    for name, allowed in distribution.arg_constraints.items():
        if (
            name in vars(distribution)
            and hasattr(allowed, "lower_bound")
            and not allowed.is_discrete
        ):
            value = getattr(distribution, name)
            valid &= (value >= allowed.lower_bound) & (
                value <= getattr(allowed, "upper_bound", np.inf)
            )
    return valid


def _transformed(distribution: Any, value: Array, softness: float) -> Array:
    """The base's density and support, which NumPyro's own `log_prob` does not keep to."""
    stretch: Any = 0.0
    for transform in reversed(distribution.transforms):
        value, result = transform.inv(value), value
        stretch += transform.log_abs_det_jacobian(value, result)
    base = elementary(distribution.base_dist)
    if base.support.is_discrete:
        whole = jnp.round(value)
        found = log_density(base, whole.astype(int))
        return jnp.where(jnp.abs(value - whole) < 1e-6, found, IMPOSSIBLE)
    return log_density(base, value, softness) - stretch


def _soft_uniform(uniform: Any, value: Array, softness: float) -> Array:
    length = uniform.high - uniform.low
    above, below = (
        (end / (softness * length)) for end in (value - uniform.low, uniform.high - value)
    )
    beyond = -jnp.minimum(above, below)
    found = -log(1 + jnp.exp(jnp.minimum(beyond, _SOFT_REACH))) - jnp.log(length)
    return jnp.where(beyond < _SOFT_REACH, found, _outside(beyond))


def _outside(distance: Array) -> Array:
    """A logarithm tells near from far in any unit."""
    far = log(jnp.maximum(jax.lax.stop_gradient(distance), 1e-40) / 1e-40)
    return OUTSIDE * (10 + far)
