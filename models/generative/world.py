"""Step 1 as the experimenter runs it: set the stimulus, and let the noise make a measurement."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from .densities import log_density
from .noises import width_of
from .program import Arguments, Program, Site, Trace, ancestors, elementary, placeholder
from .quantiles import from_normal

Values = Mapping[str, Any]
"""Values of sites by name, as NumPy or JAX arrays."""


@dataclass(frozen=True)
class World:
    """The true generative model, and which of its sites the two parties see."""

    program: Program
    stimulus: tuple[str, ...]
    """Sites that the experimenter sets."""
    measurement: tuple[str, ...]
    known: tuple[str, ...] = ()
    """Other sites that the observer sees, such as a precision that varies."""

    @property
    def seen(self) -> tuple[str, ...]:
        return self.measurement + self.known

    def sources(self, arguments: Arguments) -> list[Site]:
        """The random sites that stand between the stimulus and what the observer sees."""
        parents = self.program.parents(arguments)
        names = (ancestors(parents, self.seen, self.stimulus) | set(self.seen)) - set(self.stimulus)
        sites = self.program.sites(arguments)
        return [site for name, site in sites.items() if name in names and site.family]

    def run(self, arguments: Arguments, fixed: Values, normals: Values) -> Trace:
        """Set the sites in `fixed`, and draw those in `normals` from their standard normals."""
        sites = self.program.sites(arguments)

        def choose(name: str, distribution: Any) -> Array | None:
            if name in fixed:
                value = jnp.asarray(fixed[name]).astype(int if sites[name].discrete else float)
                shape = sites[name].shape
                return jnp.broadcast_to(value, shape) if shape else value.reshape(())
            if distribution is None:
                return None
            if name in normals:
                return from_normal(elementary(distribution), normals[name])
            return placeholder(distribution)

        return self.program.run(arguments, choose)

    def sense(self, arguments: Arguments, stimuli: Values, normals: Values) -> dict[str, Array]:
        """What the observer sees of `stimuli`, given a standard normal for each of `sources`."""
        trace = self.run(arguments, stimuli, normals)
        return {name: trace[name]["value"] for name in self.seen}

    def weigh(
        self, arguments: Arguments, fixed: Values, normals: Values
    ) -> tuple[dict[str, Array], Array]:
        """`sense`, and the log probability of the values that the discrete sources took."""
        trace = self.run(arguments, fixed, normals)
        counted = [trace[site.name] for site in self.sources(arguments) if site.discrete]
        terms = (log_density(elementary(site["fn"]), site["value"]).sum() for site in counted)
        return {name: trace[name]["value"] for name in self.seen}, sum(terms, jnp.zeros(()))

    def noise(self, arguments: Arguments, fixed: Values) -> tuple[Array, Array]:
        """Centre and width of each Gaussian or von Mises measurement, flattened: two of [n]."""
        trace = self.run(arguments, fixed, {})
        centres, widths = [], []
        for name in self.measurement:
            base, shape = elementary(trace[name]["fn"]), trace[name]["value"].shape
            centres.append(jnp.broadcast_to(base.loc, shape).ravel())
            widths.append(jnp.broadcast_to(width_of(base), shape).ravel())
        return jnp.concatenate(centres), jnp.concatenate(widths)

    def unflatten(self, arguments: Arguments, flat: Array) -> dict[str, Array]:
        """Measurements laid out as in `noise`, back under their sites' names."""
        sites = self.program.sites(arguments)
        return split(flat, [sites[name] for name in self.measurement])


def size(sites: list[Site]) -> int:
    """How many numbers these sites hold together."""
    return sum(math.prod(site.shape) for site in sites)


def split(flat: Any, sites: list[Site]) -> dict[str, Any]:
    """Deal the last axis of `flat` out to `sites`, each in its own shape."""
    parts, start = {}, 0
    for site in sites:
        stop = start + size([site])
        parts[site.name] = flat[..., start:stop].reshape(flat.shape[:-1] + site.shape)
        start = stop
    return parts
