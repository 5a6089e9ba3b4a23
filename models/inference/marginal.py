"""Marginalization: log p(seen) of a generative program, with every latent summed or integrated."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from ..generative.program import Arguments, Program, Site
from ..generative.world import Values
from . import conjugacy, integrals, panels
from .conjugacy import Method
from .joint_density import JointDensity, Tilt, component_of

MOST_TERMS = 10_000_000
"""The most joint values of the latents that one posterior may sum over."""

_OUTERMOST_FIRST = {"enumerated": 0, "quadrature": 1, "gaussian": 2, "circular": 2}
_NODES = (32, 48, 96, 192, 384)
_SOFTNESS, _SHARP = (2e-2, 3e-3, 1e-3, 3e-4, 1e-4), 1e-6
_MOST_ADAPTIVE = 2
"""Nested integrals. Each multiplies the cost, so more than these are zoomed at every level."""

Latents = list[tuple[Site, Method]]


@dataclass(frozen=True)
class Marginal:
    """A program as the observer believes it, and how finely its latents are integrated."""

    joint: JointDensity
    resolution: int = 0
    unrolled: bool = False
    """Whether to write the program out at each node. That compiles slowly, but no short axis then
    keeps many samples from being vectorized."""
    sloped: bool = False
    """Whether a gradient is wanted. The nodes must then resolve uniform noise's edges, which are
    blurred for it. That biases a hypothesis that is a single point."""

    @property
    def program(self) -> Program:
        return self.joint.program

    def each(self, f: Callable[[Array], Array], nodes: Any) -> Array:
        """`f` at a few nodes: [node, ...]."""
        if self.unrolled:
            return jnp.stack([f(node) for node in jnp.asarray(nodes)])
        return jax.vmap(f)(jnp.asarray(nodes))

    def latents(self, arguments: Arguments, fixed: Any) -> Latents:
        """The sites to be marginalized, outermost first: shared latents, then each item's own."""
        sites = self.program.sites(arguments).values()
        hidden = [_checked(site) for site in sites if site.family and site.name not in fixed]
        if len({site.shape for site in hidden if site.shape}) > 1:
            names = ", ".join(f"'{site.name}' {site.shape}" for site in hidden if site.shape)
            raise ValueError(f"The latent sites {names} differ in shape. Put them in one plate.")
        methods: dict[str, Method] = {}
        if not all(site.values for site in hidden):
            methods = conjugacy.methods(self.joint, arguments, _unproved(hidden))
        hidden += [
            Site(component_of(s.name), s.shape, dist.Categorical, tuple(range(s.components)))
            for s in hidden
            if s.components and component_of(s.name) not in fixed
        ]
        latents = [(site, methods.get(site.name, "enumerated")) for site in hidden]
        return sorted(latents, key=lambda pair: (len(pair[0].shape), _OUTERMOST_FIRST[pair[1]]))

    def is_gaussian(self, arguments: Arguments, fixed: Any, measurements: Any) -> bool:
        """Whether everything that is not fixed is jointly Gaussian with the measurements."""
        latents = self.latents(arguments, fixed)
        sites = [site for site, _ in latents]
        return all(method == "gaussian" for _, method in latents) and conjugacy.is_gaussian(
            self.joint, arguments, _unproved(sites), measurements
        )

    def is_exact(self, arguments: Arguments, fixed: Any) -> bool:
        return all(method != "quadrature" for _, method in self.latents(arguments, fixed))

    def cost(self, arguments: Arguments, fixed: Any) -> int:
        """About how many times `log_density` evaluates the program."""
        latents = self.latents(arguments, fixed)
        nodes = (
            panels.cost(self.resolution) if self._adaptive(latents) else 4 * _NODES[self.resolution]
        )
        counts = {"quadrature": nodes, "gaussian": 3, "circular": 3}
        return math.prod(len(s.values) if s.values else counts[method] for s, method in latents)

    def log_density(self, arguments: Arguments, fixed: Values, tilt: Tilt | None = None) -> Array:
        """log ∫ p(fixed, latents) exp(tilt) d latents, a scalar."""
        latents = self.latents(arguments, fixed)
        if (terms := replace(self, resolution=0).cost(arguments, fixed)) > MOST_TERMS:
            names = ", ".join(f"'{site.name}'" for site, _ in latents)
            raise ValueError(
                f"Marginalizing {names} takes {terms:,} terms per measurement; the limit is"
                f" {MOST_TERMS:,}. Put per-item latents in a plate, or remove some latents."
            )
        joint, set_size = self.placed(arguments, fixed), arguments["set_size"]

        def eliminate(depth: int, inputs: Any) -> Array:
            if depth == len(latents):
                return joint({**inputs[0], "set_size": set_size}, *inputs[1:])
            site, method = latents[depth]

            def over(inputs: Any, y: Array) -> Array:
                read, fixed, coordinates, tilt = inputs
                coordinates = {**coordinates, site.name: jnp.broadcast_to(y, site.shape)}
                inner = eliminate(depth + 1, (read, fixed, coordinates, tilt))
                return inner if site.shape else inner.sum()

            f = partial(over, inputs)
            if site.values:
                return integrals.enumerated(partial(self.each, f), site.values)
            if method == "gaussian":
                return integrals.gaussian(partial(self.each, f), recentred=self.resolution > 0)
            if method == "circular":
                return integrals.circular(partial(self.each, f))
            frozen = partial(over, jax.lax.stop_gradient(inputs))
            if self._adaptive(latents):
                return integrals.adaptive(f, frozen, site.shape, self.resolution)
            return integrals.zoomed(f, frozen, site.shape, _NODES[self.resolution])

        read = {n: arguments[n] for n in self.program.arguments.keys() & arguments.keys()}
        return eliminate(0, (read, dict(fixed), {}, tilt)).sum()

    def placed(self, arguments: Arguments, fixed: Any) -> JointDensity:
        """The log joint in the coordinates that the integrals use."""
        latents = self.latents(arguments, fixed)
        in_turns = frozenset(site.name for site, method in latents if method == "circular")
        softness = (
            _SHARP if self._adaptive(latents) and not self.sloped else _SOFTNESS[self.resolution]
        )
        softness *= not self.is_exact(arguments, fixed)
        return replace(self.joint, in_turns=in_turns, softness=softness)

    def _adaptive(self, latents: Latents) -> bool:
        return self.resolution > 0 and sum(m == "quadrature" for _, m in latents) <= _MOST_ADAPTIVE


def _unproved(hidden: list[Site]) -> list[str]:
    """The latents that a proof depends on. Discrete ones outside the plate are constants to it."""
    return [site.name for site in hidden if site.shape or not site.values]


def _checked(site: Site) -> Site:
    if site.multivariate or len(site.shape) > 1:
        raise ValueError(
            f"The latent site '{site.name}' has several dimensions. Write it as separate"
            " scalar sites, or as one number per item inside a single plate."
        )
    if site.discrete and not site.values:
        raise ValueError(
            f"The latent site '{site.name}' has no fixed, finite set of values to enumerate."
            " Write it as a Categorical over the values that matter."
        )
    return site
