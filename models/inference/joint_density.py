"""The log joint density of a program, at given values and at its latents' coordinates."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.coordinates import place, place_on_circle
from ..generative.densities import IMPOSSIBLE, log_density
from ..generative.program import Arguments, Program, Trace, elementary, weight_of
from ..generative.world import Values
from ..numerics.series import at_least

Tilt = tuple[Array, Array]
"""(t, c): add t (s − c) to the log joint, or t cos(2π (s − c) / period), for the target site s."""


def component_of(name: str) -> str:
    """The name of the coordinate that says which component of a mixture a site came from."""
    return f"{name} (component)"


@dataclass(frozen=True)
class JointDensity:
    """The log density of the observer's program at given values of all its sites."""

    program: Program
    target: str | None = None
    """The site whose moments a `Tilt` asks for."""
    period: float | None = None
    """The length of the target's circle, if it is on one."""
    unseen: tuple[str, ...] = ()
    """Sites whose values are to count for nothing, which leaves the prior."""
    in_turns: frozenset[str] = frozenset()
    """Latents whose coordinate is in turns of a circle."""
    softness: float = 0.0

    def __call__(
        self, arguments: Arguments, fixed: Values, coordinates: Values, tilt: Tilt | None = None
    ) -> Array:
        """The log joint, split over the items that have latents: [item], or else []."""
        read = {name: arguments[name] for name in self.program.arguments if name in arguments}
        read.pop("set_size", None)
        return _total(self, arguments["set_size"], read, fixed, coordinates, tilt)

    def terms(
        self, arguments: Arguments, fixed: Values, coordinates: Values
    ) -> tuple[dict[str, Array], Trace]:
        """Each site's log density, in its own shape, and the run of the program."""
        sites, terms = self.program.sites(arguments), {}

        def choose(name: str, distribution: Any) -> Array | None:
            if distribution is None:
                return None
            base, site = elementary(distribution), sites[name]
            if name in fixed or site.discrete:
                value = jnp.broadcast_to({**coordinates, **fixed}[name], site.shape)
                value = value.astype(int if site.discrete else float)
                terms[name] = log_density(base, value, self.softness * (name != self.target))
            elif name in self.in_turns:
                value, terms[name] = place_on_circle(base, coordinates[name])
            else:
                component = {**coordinates, **fixed}.get(component_of(name))
                value, terms[name] = place(base, coordinates[name], component)
            return value

        trace = self.program.run(arguments, choose)
        for name, term in terms.items():
            site, weight = trace[name], weight_of(trace[name])
            if name in self.unseen:
                terms[name] = jnp.zeros_like(term)
            elif weight is not None and (name in fixed or sites[name].discrete):
                terms[name] = weight * term
            elif weight is not None:
                # The weight is a power of the density, and not of the coordinate's stretch.
                terms[name] += (weight - 1) * log_density(elementary(site["fn"]), site["value"])
        return terms, trace


# Jitted so that the program is traced once, however many integrals and routes call it.
@partial(jax.jit, static_argnums=(0, 1))
def _total(
    joint: JointDensity,
    set_size: int,
    read: Values,
    fixed: Values,
    coordinates: Values,
    tilt: Tilt | None,
) -> Array:
    named, trace = joint.terms({**read, "set_size": set_size}, fixed, coordinates)
    terms = list(named.values())
    if tilt is not None and joint.target is not None:
        offset = trace[joint.target]["value"] - tilt[1]
        turned = offset if joint.period is None else jnp.cos(2 * np.pi * offset / joint.period)
        terms.append(tilt[0] * turned)
    shape = max((y.shape for y in coordinates.values()), default=())
    total = jnp.zeros(shape)
    for term in map(jnp.asarray, terms):
        if shape and term.shape[-1:] == shape:
            total += term.reshape(-1, *shape).sum(0)
        else:
            total += term.sum() / math.prod(shape)
    return at_least(total, IMPOSSIBLE)
