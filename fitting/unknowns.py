"""The experimenter's unknowns: one unconstrained vector, its prior, and the parameters it sets."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from ..models.behaviour.route import pytree, static
from ..models.noises import normal_cdf
from ..models.parameters import bounds, draw, unlink
from .layouts import Parts, Predictor

_USUAL: dict[type, tuple[str, ...]] = {
    dist.Normal: ("loc", "scale"),
    dist.LogNormal: ("loc", "scale"),
    dist.HalfNormal: ("scale",),
    dist.Beta: ("concentration1", "concentration0"),
    dist.Uniform: ("low", "high"),
}


@pytree
class Block:
    """Some unknowns that share a prior."""

    family: Any = static()
    """The class of one of the usual priors; None for any other."""
    numbers: Any
    """Its arguments, or else the prior itself. NumPyro orders a distribution's arrays anew in each
    process, which would defeat the cache of compiled code."""
    log_beta: float | None
    """A Beta prior's normalizer, whose log gamma functions are slow to compile."""
    size: int = static()
    low: float = static()
    high: float = static()
    logit: bool = static()
    """For a bounded value that offsets are added to, which then trade off along a straight line.
    Otherwise a probit gives a rate that may be 0 a tail that NUTS crosses quickly."""

    @classmethod
    def of(cls, prior: dist.Distribution, size: int = 1, logit: bool = False) -> "Block":
        family, names = (type(prior), _USUAL[type(prior)]) if type(prior) in _USUAL else (None, ())
        numbers: Any = [np.float64(getattr(prior, name)) for name in names] or prior
        log_beta = special.betaln(*numbers) if family is dist.Beta else None
        return cls(family, numbers, log_beta, size, *bounds(prior), logit)

    @property
    def prior(self) -> Any:
        return self.family(*self.numbers, validate_args=False) if self.family else self.numbers

    def log_prob(self, value: Array) -> Array:
        if self.log_beta is None:
            return self.prior.log_prob(value)
        rising, falling = (shape - 1 for shape in self.numbers)
        return rising * jnp.log(value) + falling * jnp.log1p(-value) - self.log_beta

    def constrain(self, y: Array) -> tuple[Array, Array]:
        """Values in the prior's support, and the log of their slope in y, up to a constant."""
        if np.isfinite(self.high - self.low):
            fraction = unlink("probability", y, jnp) if self.logit else normal_cdf(y)
            fraction = jnp.clip(fraction, 1e-200, 1 - 1e-15)
            log_slope = jnp.log(fraction * (1 - fraction)) if self.logit else -y * y / 2
            return self.low + (self.high - self.low) * fraction, log_slope
        if np.isfinite(self.low):
            return self.low + jnp.exp(y), y
        return (self.high - jnp.exp(y), y) if np.isfinite(self.high) else (y, 0 * y)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws from the prior, and their y: two of [count, size]."""
        value = draw(self.prior, rng, count * self.size).reshape(count, self.size)
        if np.isfinite(self.high - self.low):
            fraction = np.clip((value - self.low) / (self.high - self.low), 1e-15, 1 - 1e-15)
            return value, (special.logit if self.logit else special.ndtri)(fraction)
        if np.isfinite(self.low) or np.isfinite(self.high):
            return value, np.log(np.minimum(value - self.low, self.high - value) + 1e-300)
        return value, value


@pytree
class Free:
    """One fitted parameter."""

    predictor: Predictor
    baseline: Block
    coefficients: list[Block]
    spreads: list[Block]
    members: tuple[int, ...] = static()
    """How many offsets each spread has."""
    groupings: tuple[tuple[str, ...], ...] = static()
    """The columns that tell each spread's members apart."""

    @property
    def blocks(self) -> list[Block]:
        return [self.baseline, *self.coefficients, *self.spreads]


class Values(NamedTuple):
    """What one vector of unknowns means."""

    levels: dict[str, Any]
    """Every parameter in each of its conditions."""
    parts: dict[str, Parts]
    log_priors: dict[str, Any]
    """The density of each parameter's stated priors, in natural units."""
    log_prior: Any
    """The density of the whole vector."""
    precision: Any
    """[offset]: of its group's distribution."""


@pytree
class Unknowns:
    """The vector holds all members' offsets, then each parameter's blocks."""

    free: dict[str, Free]
    fixed: dict[str, Array]

    def _each(self) -> Iterator[tuple[str, Free]]:
        return iter(sorted(self.free.items()))

    @property
    def offsets(self) -> int:
        return sum(sum(free.members) for free in self.free.values())

    @property
    def size(self) -> int:
        return self.offsets + sum(b.size for free in self.free.values() for b in free.blocks)

    @property
    def is_spread(self) -> np.ndarray:
        """[unknown]"""
        flags = [False] * self.offsets
        for _, free in self._each():
            flags += [False] * (free.baseline.size + len(free.coefficients))
            flags += [True] * len(free.spreads)
        return np.array(flags)

    @property
    def by_member(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the largest grouping's offsets, [member, effect], and of all the rest."""
        places, start = defaultdict(list), 0
        for _, free in self._each():
            for grouping, members in zip(free.groupings, free.members, strict=True):
                places[grouping].append(np.arange(start, start := start + members))
        grid = max(map(np.transpose, places.values()), key=np.size)
        return grid, np.setdiff1d(np.arange(self.size), grid)

    def __call__(self, y: Array) -> Values:
        levels, parts, log_priors = dict(self.fixed), {}, {}
        total, precision, at, offset_at = jnp.zeros(()), [jnp.zeros(0)], self.offsets, 0
        for name, free in self._each():
            values, offsets, log_priors[name] = [], [], jnp.zeros(())
            for block in free.blocks:
                value, log_slope = block.constrain(y[at : (at := at + block.size)])
                log_priors[name] += block.log_prob(value).sum()
                total += log_slope.sum()
                values.append(value)
            rest, count = jnp.concatenate([jnp.zeros(0), *values[1:]]), len(free.coefficients)
            for number, members in enumerate(free.members):
                spread = rest[count + number]
                offsets.append(y[offset_at : (offset_at := offset_at + members)])
                total -= jnp.sum((offsets[-1] / spread) ** 2) / 2 + members * jnp.log(spread)
                precision.append(jnp.full(members, spread**-2))
            parts[name] = Parts(values[0], rest[:count], rest[count:], offsets)
            levels[name] = free.predictor.levels(parts[name], jnp)
            total += log_priors[name]
        return Values(levels, parts, log_priors, total, jnp.concatenate(precision))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from the prior: [count, unknown]."""
        offsets, rest = [], []
        for _, free in self._each():
            values, y = zip(*(block.draw(rng, count) for block in free.blocks), strict=True)
            spreads = zip(values[1 + len(free.coefficients) :], free.members, strict=True)
            offsets += [spread * rng.normal(size=(count, members)) for spread, members in spreads]
            rest += y
        return np.column_stack(offsets + rest)
