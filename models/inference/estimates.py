"""Read-outs of the posterior over the target site s: its mean, its spread, and its modes."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ..generative.noises import wrap
from ..generative.program import Arguments
from ..generative.world import Values
from ..numerics.series import at_least
from . import panels
from .marginal import Marginal

_NEWTON_STEPS = 12
_PEAKS, _ZOOMS = 3, 10


def _derivative(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: jax.jvp(f, (x,), (jnp.ones(()),))[1]


def _tilted_mean(marginal: Marginal, arguments: Arguments, fixed: Values, centre: Any) -> Any:
    """t ↦ the slope of log E[exp(tilt)]. At 0 it is a mean, and it keeps closed forms closed."""
    return _derivative(lambda t: marginal.log_density(arguments, fixed, (t, centre)))


def _resultant(marginal: Marginal, arguments: Arguments, fixed: Values, period: float) -> Array:
    """E[cos] and E[sin] of the angle 2π s / period: [2]."""
    return jax.vmap(lambda c: _tilted_mean(marginal, arguments, fixed, c)(jnp.zeros(())))(
        jnp.array([0, period / 4])
    )


def mean(marginal: Marginal, arguments: Arguments, fixed: Values) -> Array:
    """E[s | fixed]; on a circle, the direction of the mean vector."""
    if (period := marginal.joint.period) is None:
        return _tilted_mean(marginal, arguments, fixed, jnp.zeros(()))(jnp.zeros(()))
    cosine, sine = _resultant(marginal, arguments, fixed, period)
    return _on_circle(marginal, arguments, period / (2 * np.pi) * jnp.arctan2(sine, cosine))


def variance(marginal: Marginal, arguments: Arguments, fixed: Values) -> Array:
    """Var[s | fixed]; on a circle, −2 log R × (period / 2π)², with R the mean vector's length."""
    if (period := marginal.joint.period) is not None:
        squared = jnp.sum(_resultant(marginal, arguments, fixed, period) ** 2)
        return -jnp.log(jnp.clip(squared, 1e-300, 1 - 1e-16)) * (period / (2 * np.pi)) ** 2
    # Around the mean, or rounding would swamp a narrow posterior far from zero.
    centre = jax.lax.stop_gradient(mean(marginal, arguments, fixed))
    return _derivative(_tilted_mean(marginal, arguments, fixed, centre))(jnp.zeros(()))


def modes(marginal: Marginal, arguments: Arguments, fixed: Values) -> tuple[Array, Array]:
    """Maxima of p(s | fixed), the highest among them, and their log heights: both [candidate].

    One search starts from each combination of the discrete latents, so that it visits every
    component of a mixture, however narrow.
    """
    name = str(marginal.joint.target)
    site, latents = marginal.program.sites(arguments)[name], marginal.latents(arguments, fixed)
    if site.values:
        values = jnp.array(site.values)
        heights = jax.vmap(lambda s: marginal.log_density(arguments, {**fixed, name: s}))(values)
        return 1.0 * values[jnp.argmax(heights), None], jnp.zeros(1)
    discrete = [s for s, _ in latents if s.values and not s.shape]
    combinations = np.array(list(itertools.product(*(s.values or () for s in discrete))), int)
    components = {s.name: jnp.asarray(combinations[:, i]) for i, s in enumerate(discrete)}
    if site.family is dist.Normal and all(m == "gaussian" or s in discrete for s, m in latents):
        find = partial(_climb, marginal, name, arguments, fixed, len(combinations))
        return jax.vmap(find, axis_size=len(combinations))(components)
    find = partial(_search, marginal, name, arguments, fixed)
    peaks, heights = jax.vmap(find, axis_size=len(combinations))(components)
    return peaks[jnp.nanargmax(heights), None], jnp.zeros(1)


def _on_circle(marginal: Marginal, arguments: Arguments, value: Array) -> Array:
    """The equal angle that is nearest to the middle of the prior's range."""
    if (period := marginal.joint.period) is None:
        return value
    middle = marginal.program.sites(arguments)[str(marginal.joint.target)].middle
    return middle + wrap(value - middle, period)


def _climb(
    marginal: Marginal,
    site: str,
    arguments: Arguments,
    fixed: Values,
    count: int,
    component: Values,
) -> tuple[Array, Array]:
    """Newton's method, for a posterior that is a mixture of `count` Gaussians."""
    told = {**fixed, **component}

    def height(s: Array) -> Array:
        whole = marginal.log_density(arguments, {**fixed, site: s})
        own = marginal.log_density(arguments, {**told, site: s})
        # At the highest mode some component has at least an even share and pays nothing. The
        # others stay near home, so each ascent's result is a smooth function of what is seen.
        return whole - at_least(whole - own - np.log(count), 0) ** 2

    # Between two modes the curvature vanishes; the component's own then bounds the step.
    least = 0.3 / variance(marginal, arguments, told)

    def newton(s: Array, _: None) -> tuple[Array, None]:
        slope, curvature = jax.jvp(_derivative(height), (s,), (jnp.ones(()),))
        options = s + slope / jnp.maximum(-curvature, least) * np.array([1, 0.3, 0.05])
        return options[jnp.argmax(jax.vmap(height)(options))], None

    peak = jax.lax.scan(newton, mean(marginal, arguments, told), length=_NEWTON_STEPS)[0]
    return peak, height(peak)


def _search(
    marginal: Marginal, site: str, arguments: Arguments, fixed: Values, component: Values
) -> tuple[Array, Array]:
    """Any posterior. Adaptive quadrature puts nodes on every peak; the highest few are narrowed."""
    set_size, period = arguments["set_size"], marginal.joint.period

    def height(inputs: Any, s: Array) -> Array:
        seen = {**inputs[1], site: _on_circle(marginal, arguments, s)}
        return marginal.log_density({**inputs[0], "set_size": set_size}, seen)

    frozen = jax.lax.stop_gradient((dict(arguments), dict(fixed)))
    still = {**frozen[0], "set_size": set_size}, {**frozen[1], **component}
    centre, unit = mean(marginal, *still), jnp.sqrt(jnp.abs(variance(marginal, *still)))
    unit = jnp.fmin(unit + 1e-14 * jnp.abs(centre), (period or np.inf) / 4)

    def at(y: Array) -> Array:
        past_the_far_side = jnp.maximum(jnp.abs(unit * y) / (period or np.inf) - 0.55, 0)
        found = height(frozen, centre + unit * y) - 1e6 * past_the_far_side**2
        return jnp.where(jnp.isnan(found), -jnp.inf, found)

    nodes = jnp.sort(panels.rule(at, (), marginal.resolution)[0])
    # Panels share their ends, and spare panels are copies.
    new = jnp.diff(nodes, prepend=-jnp.inf) > 1e-13 * jnp.abs(nodes)
    nodes = jnp.sort(jnp.where(new, nodes, nodes[-1]))
    heights = jnp.pad(jax.vmap(at)(nodes), 1, constant_values=-jnp.inf)
    peaks = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    best = jax.lax.top_k(jnp.where(peaks, heights[1:-1], -jnp.inf), _PEAKS)[1]
    gaps = jnp.diff(nodes, prepend=nodes[0], append=nodes[-1])

    def zoom(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        options = state[0][:, None] + state[1][:, None] * np.linspace(-1, 1, 9)
        found = jax.vmap(jax.vmap(at))(options)
        return (options[np.arange(_PEAKS), found.argmax(1)], state[1] / 4), found.max(1)

    start = nodes[best], jnp.maximum(gaps[best], gaps[best + 1])
    (tops, _), found = jax.lax.scan(zoom, start, length=_ZOOMS)
    top = centre + unit * tops[jnp.argmax(found[-1])]

    # The vertex of a parabola through the top carries its slope in the parameters.
    step = 1e-3 * unit
    left, middle, right = jax.vmap(lambda s: height((arguments, fixed), s))(
        top + step * np.array([-1.0, 0.0, 1.0])
    )
    vertex = step * (right - left) / (2 * at_least(2 * middle - left - right, 1e-12))
    # At the edge of a support it is huge, and rounding would keep the next line from adding 0.
    vertex = jnp.clip(vertex, -step, step)
    top += vertex - jax.lax.stop_gradient(vertex)
    return _on_circle(marginal, arguments, top), found[-1].max()
