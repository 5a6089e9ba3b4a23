"""Find out whether a site lies on a circle: it does if it is measured with circular noise."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.coordinates import place
from ..generative.noises import period_of
from ..generative.program import Arguments, Program, ancestors, elementary, parts_of
from ..numerics.compiling import jit_once

_STARTS = np.array([0.13, 0.41, 0.77])
_STEP = 1e-4


def period(
    program: Program, name: str, measurements: tuple[str, ...], arguments: Arguments
) -> float | None:
    """The step in a site's value that takes its measurements once round their circle."""
    sites, parents = program.sites(arguments), program.parents(arguments)
    site = sites[name]
    if site.circular or site.discrete:
        return site.period
    measured = tuple(m for m in measurements if name in ancestors(parents, (m,)))
    if not measured or not all(sites[m].circular for m in measured):
        return None
    noise = float(sites[measured[0]].period or 0)
    values = {n: np.full(np.shape(v), 0.7) for n, v in arguments.items() if n != "set_size"}
    turns = partial(_turns, program, name, measured, arguments["set_size"], values)
    starts = site.middle + (site.period or noise) * (_STARTS - 0.5)
    first = np.asarray(turns(starts))
    slope = np.abs(turns(starts + _STEP * noise) - first).max() / (_STEP * noise)
    if not slope > 0:
        return None
    # A linear link gives its own period, which is rounded to a likely one if it is near.
    likely = [site.period or noise, noise, noise / 2, 180.0, 360.0, np.pi, 2 * np.pi]
    linear = next((length for length in likely if abs(length * slope - 1) < 1e-6), 1 / slope)
    for length in (linear, *likely[:2]):
        moved = np.asarray(turns(starts + length)) - first
        if np.abs(moved - moved.round()).max() < 1e-6:
            return float(length)
    return None


@partial(jit_once, static_argnums=(0, 1, 2, 3))
def _turns(
    program: Program, name: str, measured: tuple[str, ...], set_size: int, read: Any, values: Array
) -> Array:
    """Where the noise is centred, in turns, with discrete sites at either end: [value, n]."""
    arguments = {**read, "set_size": set_size}
    sites = program.sites(arguments)

    def centres(end: int, value: Array) -> Array:
        def choose(other: str, distribution: Any) -> Any:
            if distribution is None or other == name:
                return value if other == name else None
            if sites[other].discrete:
                return jnp.full(sites[other].shape, (sites[other].values or (0,))[end])
            base = elementary(distribution)
            if period_of(base) is not None:
                return jnp.broadcast_to(base.loc, sites[other].shape)
            return place(base, jnp.zeros(sites[other].shape))[0]

        trace = program.run(arguments, choose)
        noises = [part for m in measured for part in parts_of(trace[m]["fn"]) if period_of(part)]
        return jnp.concatenate([jnp.ravel(part.loc) / (period_of(part) or 1) for part in noises])

    return jnp.hstack([jax.vmap(partial(centres, end))(values) for end in (0, -1)])
