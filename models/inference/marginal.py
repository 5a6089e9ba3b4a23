"""Marginalization: log p(seen) of a generative program, with every latent summed or integrated."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ..noises import Circular, normal_cdf, period_of, wrap
from ..program import Arguments, Program, Site, elementary
from ..world import Values
from . import integrals

Method = Literal["enumerated", "quadrature", "gaussian", "circular"]

MOST_TERMS = 10_000_000
"""The most joint values of the latents that one posterior may sum over."""

_OUTERMOST_FIRST = {"enumerated": 0, "quadrature": 1, "gaussian": 2, "circular": 2}
_NODES = (32, 48, 96, 192, 384)


@dataclass(frozen=True)
class Marginal:
    """A program as the observer believes it, and how each continuous latent is integrated."""

    program: Program
    nonconjugate: frozenset[str] = frozenset()
    """Normal and circular latents that were found to have no closed-form integral."""
    level: int = 0
    unrolled: bool = False
    """Whether to write the program out at each node. That compiles slowly, but no short axis then
    keeps many samples from being vectorized."""

    def each(self, f: Callable[[Array], Array], nodes: Any) -> Array:
        """`f` at a few nodes: [node, ...]."""
        if self.unrolled:
            return jnp.stack([f(node) for node in jnp.asarray(nodes)])
        return jax.vmap(f)(jnp.asarray(nodes))

    def latents(self, arguments: Arguments, fixed: Any) -> list[tuple[Site, Method]]:
        """The sites to be marginalized, outermost first: shared latents, then each item's own."""
        sites = self.program.sites(arguments)
        latents = [
            (site, self._method(site, sites))
            for name, site in sites.items()
            if site.family and name not in fixed
        ]
        if len({site.shape for site, _ in latents if site.shape}) > 1:
            names = ", ".join(f"'{site.name}' {site.shape}" for site, _ in latents if site.shape)
            raise ValueError(f"The latent sites {names} differ in shape. Put them in one plate.")
        return sorted(latents, key=lambda pair: (len(pair[0].shape), _OUTERMOST_FIRST[pair[1]]))

    def cost(self, arguments: Arguments, fixed: Any) -> int:
        """How many times `log_density` evaluates the program."""
        counts = {"quadrature": 4 * _NODES[self.level], "gaussian": 3, "circular": 3}
        return math.prod(
            len(site.values) if site.values else counts[method]
            for site, method in self.latents(arguments, fixed)
        )

    def log_density(
        self,
        arguments: Arguments,
        fixed: Values,
        tilt: Values | None = None,
        nudges: Mapping[str, Array] | None = None,
    ) -> Array:
        """log ∫ p(fixed, latents) exp(Σ tilt × its site) d latents, a scalar.

        `nudges` move the points at which conjugate integrals are fitted, which leaves the result
        alone exactly when those latents are conjugate.
        """
        latents = self.latents(arguments, fixed)
        if (terms := self.cost(arguments, fixed)) > MOST_TERMS:
            names = ", ".join(f"'{site.name}'" for site, _ in latents)
            raise ValueError(
                f"Marginalizing {names} takes {terms:,} terms per measurement; the limit is"
                f" {MOST_TERMS:,}. Put per-item latents in a plate, or remove some latents."
            )
        sites = self.program.sites(arguments)

        def eliminate(depth: int, coordinates: dict[str, Array]) -> Array:
            if depth == len(latents):
                return self.terms(arguments, fixed, coordinates, tilt)
            site, method = latents[depth]

            def f(y: Array) -> Array:
                inner = eliminate(
                    depth + 1, {**coordinates, site.name: jnp.broadcast_to(y, site.shape)}
                )
                return inner if site.shape else inner.sum()

            if site.values:
                return integrals.enumerated(partial(self.each, f), site.values)
            if method == "quadrature":
                periodic = _on_circle(site, sites)
                return integrals.quadrature(f, site.shape, _NODES[self.level], periodic)
            conjugate = integrals.gaussian if method == "gaussian" else integrals.circular
            return conjugate(partial(self.each, f), (nudges or {}).get(site.name, 0.0))

        return eliminate(0, {}).sum()

    def terms(
        self, arguments: Arguments, fixed: Values, coordinates: Values, tilt: Values | None = None
    ) -> Array:
        """The log joint at the latents' coordinates, split over the items that have latents."""
        read = {name: arguments[name] for name in self.program.arguments if name in arguments}
        read.pop("set_size", None)
        return _terms(self.program, arguments["set_size"], read, fixed, coordinates, tilt or {})

    def _method(self, site: Site, sites: Mapping[str, Site]) -> Method:
        if site.multivariate or len(site.shape) > 1:
            raise ValueError(
                f"The latent site '{site.name}' has several dimensions. Write it as separate"
                " scalar sites, or as one number per item inside a single plate."
            )
        if site.values:
            return "enumerated"
        if site.discrete:
            raise ValueError(
                f"The latent site '{site.name}' has no fixed, finite set of values to enumerate."
                " Write it as a Categorical over the values that matter."
            )
        if site.name in self.nonconjugate:
            return "quadrature"
        if site.family is dist.Normal:
            return "gaussian"
        return "circular" if _on_circle(site, sites) else "quadrature"


# Jitted so that the program is traced once, however many integrals and routes call it.
@partial(jax.jit, static_argnums=(0, 1))
def _terms(
    program: Program, set_size: int, read: Values, fixed: Values, coordinates: Values, tilt: Values
) -> Array:
    arguments = {**read, "set_size": set_size}
    sites = program.sites(arguments)
    terms: list[Any] = []

    def choose(name: str, distribution: Any) -> Array | None:
        if distribution is None:
            return None
        base = elementary(distribution)
        if name in fixed:
            value = jnp.broadcast_to(fixed[name], sites[name].shape)
            value = value.astype(int if sites[name].discrete else float)
            terms.append(log_prob(base, value))
            return value
        value, term = _place(base, coordinates[name], _on_circle(sites[name], sites))
        terms.append(term)
        return value

    trace = program.run(arguments, choose)
    terms += [factor * trace[name]["value"] for name, factor in tilt.items()]
    shape = max((y.shape for y in coordinates.values()), default=())
    total = jnp.zeros(shape)
    for term in map(jnp.asarray, terms):
        if shape and term.shape[-1:] == shape:
            total += term.reshape(-1, *shape).sum(0)
        else:
            total += term.sum() / math.prod(shape)
    return jnp.maximum(total, integrals.IMPOSSIBLE)


def _on_circle(site: Site, sites: Mapping[str, Site]) -> bool:
    """Whether a site is von Mises, or uniform over the whole circle of a von Mises site."""
    periods = [s.period for s in sites.values() if s.family in (Circular, dist.VonMises)]
    return site.period is not None and any(math.isclose(site.period, p or 0) for p in periods)


def log_prob(distribution: Any, value: Array) -> Array:
    """`distribution.log_prob`, with impossible values at −∞ whatever NumPyro's settings."""
    if isinstance(distribution, dist.VonMises):
        return distribution.log_prob(wrap(value, 2 * np.pi))
    found, possible = distribution.log_prob(value), distribution.support(value)
    if distribution.support is dist.constraints.real:
        return found
    # NumPyro keeps a probability of 0 or 1 off its bound, which strong evidence would exploit.
    if isinstance(distribution, dist.BernoulliProbs):
        possible &= distribution.probs != 1 - value
    if isinstance(distribution, dist.CategoricalProbs):
        possible &= found > np.log(np.finfo(float).tiny) + 1
    return jnp.where(possible, found, -jnp.inf)


def _place(distribution: Any, y: Array, on_circle: bool) -> tuple[Array, Array]:
    """The latent's value at the unit-free coordinate y, and the prior's log density of y."""
    support = distribution.support
    if support.is_discrete:
        return y, log_prob(distribution, y)
    if isinstance(distribution, dist.Normal):
        return distribution.loc + distribution.scale * y, dist.Normal().log_prob(y)
    if (period := period_of(distribution)) is not None:
        value = wrap(period * y, period)
        return value, distribution.log_prob(value) + np.log(period)
    if isinstance(support, dist.constraints.interval):
        low, length = support.lower_bound, support.upper_bound - support.lower_bound
        if on_circle:
            return low + length * (y % 1), jnp.zeros_like(y)
        value = low + length * jnp.clip(normal_cdf(y), 1e-15, 1 - 1e-15)
        return value, distribution.log_prob(value) + jnp.log(length) + dist.Normal().log_prob(y)
    if support is dist.constraints.real:
        scale = getattr(distribution, "scale", None)
        centre = distribution.mean if scale is None else distribution.loc
        scale = jnp.sqrt(distribution.variance) if scale is None else scale
        value = centre + scale * y
        return value, distribution.log_prob(value) + jnp.log(scale)
    transform = dist.transforms.biject_to(support)
    value = transform(y)
    return value, distribution.log_prob(value) + transform.log_abs_det_jacobian(y, value)
