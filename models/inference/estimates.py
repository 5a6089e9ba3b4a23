"""Read-outs of the posterior over a continuous site: its mean, and its modes."""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..program import Arguments
from ..world import Values
from .marginal import Marginal

_NEWTON_STEPS = 12


def _derivative(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: jax.jvp(f, (x,), (jnp.ones(()),))[1]


def mean(marginal: Marginal, site: str, arguments: Arguments, fixed: Values) -> Array:
    """E[s | fixed], as the slope of log E[exp(t s)] at t = 0, which keeps Gaussians conjugate."""
    return _derivative(lambda t: marginal.log_density(arguments, fixed, {site: t}))(jnp.zeros(()))


def variance(marginal: Marginal, site: str, arguments: Arguments, fixed: Values) -> Array:
    """Var[s | fixed], as the curvature of the same function."""
    slope = _derivative(lambda t: marginal.log_density(arguments, fixed, {site: t}))
    return _derivative(slope)(jnp.zeros(()))


def modes(
    marginal: Marginal, site: str, arguments: Arguments, fixed: Values
) -> tuple[Array, Array]:
    """Local maxima of p(s | fixed) and their log heights, both [start].

    One ascent starts at the posterior mean of each combination of the discrete latents, so every
    component of a mixture is visited.
    """
    discrete = [s for s, _ in marginal.latents(arguments, fixed) if s.values and not s.shape]
    combinations = np.array(list(itertools.product(*(s.values or () for s in discrete))), int)

    def climb(combination: Array) -> tuple[Array, Array]:
        told = {**fixed, **{s.name: combination[i] for i, s in enumerate(discrete)}}

        def height(s: Array) -> Array:
            whole = marginal.log_density(arguments, {**fixed, site: s})
            own = marginal.log_density(arguments, {**told, site: s})
            # At the highest mode some component has at least an even share and pays nothing. The
            # others stay near home, so each ascent's result is a smooth function of what is seen.
            return whole - jnp.maximum(whole - own - np.log(len(combinations)), 0) ** 2

        # Between two modes the curvature vanishes; the component's own then bounds the step.
        least = 0.3 / variance(marginal, site, arguments, told)

        def newton(s: Array, _: None) -> tuple[Array, None]:
            slope, curvature = jax.jvp(_derivative(height), (s,), (jnp.ones(()),))
            options = s + slope / jnp.maximum(-curvature, least) * np.array([1, 0.3, 0.05])
            return options[jnp.argmax(jax.vmap(height)(options))], None

        peak = jax.lax.scan(newton, mean(marginal, site, arguments, told), length=_NEWTON_STEPS)[0]
        return peak, height(peak)

    return jax.vmap(climb)(jnp.asarray(combinations))
