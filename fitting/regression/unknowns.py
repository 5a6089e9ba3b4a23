"""The experimenter's unknowns: one unconstrained vector, its prior, and the parameters it sets."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from ...models import compiling, noises, parameters
from .experimenter import Values
from .layouts import Parts, Predictor

_USUAL: dict[type, tuple[str, ...]] = {
    dist.Normal: ("loc", "scale"),
    dist.LogNormal: ("loc", "scale"),
    dist.HalfNormal: ("scale",),
    dist.Beta: ("concentration1", "concentration0"),
    dist.Uniform: ("low", "high"),
}


@compiling.pytree
class Block:
    """Some unknowns that share a prior."""

    family: Any = compiling.static()
    """The class of one of the usual priors; None for any other."""
    numbers: Any
    """Its arguments, or else the prior itself. NumPyro orders a distribution's arrays anew in each
    process, which would defeat the cache of compiled code."""
    log_beta: float | None
    """A Beta prior's normalizer, whose log gamma functions are slow to compile."""
    size: int = compiling.static()
    low: float = compiling.static()
    high: float = compiling.static()
    logit: bool = compiling.static()
    """For a bounded value that offsets are added to, which then trade off along a straight line.
    Otherwise a probit gives a rate that may be 0 a tail that NUTS crosses quickly."""

    @classmethod
    def of(cls, prior: dist.Distribution, size: int = 1, logit: bool = False) -> Block:
        family, names = (type(prior), _USUAL[type(prior)]) if type(prior) in _USUAL else (None, ())
        numbers: Any = [np.float64(getattr(prior, name)) for name in names] or prior
        log_beta = special.betaln(*numbers) if family is dist.Beta else None
        return cls(family, numbers, log_beta, size, *parameters.bounds(prior), logit)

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
            fraction = (
                parameters.unlink("probability", y, jnp) if self.logit else noises.normal_cdf(y)
            )
            fraction = jnp.clip(fraction, 1e-200, 1 - 1e-15)
            log_slope = jnp.log(fraction * (1 - fraction)) if self.logit else -y * y / 2
            return self.low + (self.high - self.low) * fraction, log_slope
        if np.isfinite(self.low):
            return self.low + jnp.exp(y), y
        return (self.high - jnp.exp(y), y) if np.isfinite(self.high) else (y, 0 * y)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws from the prior, and their y: two of [count, size]."""
        value = parameters.draw(self.prior, rng, count * self.size).reshape(count, self.size)
        if np.isfinite(self.high - self.low):
            fraction = np.clip((value - self.low) / (self.high - self.low), 1e-15, 1 - 1e-15)
            return value, (special.logit if self.logit else special.ndtri)(fraction)
        if np.isfinite(self.low) or np.isfinite(self.high):
            return value, np.log(np.minimum(value - self.low, self.high - value) + 1e-300)
        return value, value


@compiling.pytree
class Free:
    """One fitted parameter."""

    predictor: Predictor
    baseline: Block
    coefficients: list[Block]
    spreads: list[Block]
    members: tuple[int, ...] = compiling.static()
    """How many offsets each spread has."""
    groupings: tuple[tuple[str, ...], ...] = compiling.static()
    """The columns that tell each spread's members apart."""

    @property
    def blocks(self) -> list[Block]:
        return [self.baseline, *self.coefficients, *self.spreads]


@compiling.pytree
class Correlated:
    """Effects whose offsets are correlated over the members, with an LKJ prior.

    Under that prior the partial correlations of a C-vine are independent, each a Beta on −1 to 1
    (Lewandowski, Kurowicka and Joe), so they serve as the unknowns.
    """

    name: str = compiling.static()
    effects: tuple[int, ...] = compiling.static()
    """Their places among all effects."""
    blocks: list[Block]
    """The partial correlations of each effect but the last with those after it."""

    @classmethod
    def of(cls, name: str, effects: tuple[int, ...], concentration: float) -> Correlated:
        shapes = {left: concentration + (left - 1) / 2 for left in range(len(effects) - 1, 0, -1)}
        return cls(name, effects, [Block.of(dist.Beta(b, b), left) for left, b in shapes.items()])

    def root(self, values: Any, xp: Any = jnp) -> Any:
        """The correlation matrix's Cholesky factor, from the blocks' values [..., pair]."""
        count, (columns, rows) = len(self.effects), np.triu_indices(len(self.effects), 1)
        place = np.eye(count * count)[rows * count + columns]
        partial = ((2 * values - 1) @ place).reshape(*values.shape[:-1], count, count)
        left = xp.cumprod(1 - partial**2, axis=-1) / (1 - partial**2)
        return (partial + np.eye(count)) * xp.sqrt(left)


@compiling.pytree
class Unknowns:
    """The vector holds all members' offsets, each parameter's blocks, then any correlations."""

    free: dict[str, Free]
    correlated: list[Correlated]

    def _each(self) -> Iterator[tuple[str, Free]]:
        return iter(sorted(self.free.items()))

    @property
    def offsets(self) -> int:
        return sum(sum(free.members) for free in self.free.values())

    @property
    def size(self) -> int:
        owners: list[Any] = [*self.free.values(), *self.correlated]
        return self.offsets + sum(block.size for owner in owners for block in owner.blocks)

    @property
    def is_spread(self) -> np.ndarray:
        """[unknown]: whether it is a group's SD or correlation."""
        flags = [False] * self.offsets
        for _, free in self._each():
            flags += [False] * (free.baseline.size + len(free.coefficients))
            flags += [True] * len(free.spreads)
        return np.array(flags + [True] * (self.size - len(flags)))

    @property
    def by_member(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the largest grouping's offsets, [member, effect], and of all the rest."""
        places, start = defaultdict(list), 0
        for _, free in self._each():
            for grouping, members in zip(free.groupings, free.members, strict=True):
                places[grouping].append(np.arange(start, start := start + members))
        grid = max(map(np.transpose, places.values()), key=np.size)
        return grid, np.setdiff1d(np.arange(self.size), grid)

    def among(self, precision: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
        """The offsets' prior precision between these unknowns, from that between the effects."""
        counts = [members for _, free in self._each() for members in free.members]
        others = self.size - self.offsets
        effect = np.append(np.repeat(np.arange(len(counts)), counts), np.zeros(others, int))
        member = np.concatenate([*map(np.arange, counts), np.full(others, np.nan)])
        return precision[np.ix_(effect[rows], effect[columns])] * (
            member[rows, None] == member[columns]
        )

    def __call__(self, y: Array) -> Values:
        levels, parts, log_priors = {}, {}, defaultdict[str, Any](float)
        total, at, offset_at = jnp.zeros(()), self.offsets, 0

        def take(name: str, blocks: list[Block]) -> list[Array]:
            nonlocal total, at
            values = []
            for block in blocks:
                value, log_slope = block.constrain(y[at : (at := at + block.size)])
                log_priors[name] += block.log_prob(value).sum()
                total += log_slope.sum()
                values.append(value)
            return values

        spreads, standard = list[Array](), list[Array]()
        for name, free in self._each():
            (baseline, *others), offsets = take(name, free.blocks), []
            rest, count = jnp.concatenate([jnp.zeros(0), *others]), len(free.coefficients)
            for number, members in enumerate(free.members):
                spreads.append(rest[count + number])
                offsets.append(y[offset_at : (offset_at := offset_at + members)])
                standard.append(offsets[-1] / spreads[-1])
                total -= jnp.sum(standard[-1] ** 2) / 2 + members * jnp.log(spreads[-1])
            parts[name] = Parts(baseline, rest[:count], rest[count:], offsets)
            levels[name] = free.predictor.levels(parts[name], jnp)
            total += log_priors[name]
        precision, correlations = jnp.eye(len(spreads)), []
        for group in self.correlated:
            root = group.root(jnp.concatenate(take(group.name, group.blocks)))
            inverse, z = jnp.linalg.inv(root), jnp.stack([standard[k] for k in group.effects])
            total += log_priors[group.name] - z.shape[1] * jnp.log(jnp.diag(root)).sum()
            total -= (jnp.sum((inverse @ z) ** 2) - jnp.sum(z**2)) / 2
            precision = precision.at[np.ix_(group.effects, group.effects)].set(inverse.T @ inverse)
            correlations.append((root @ root.T)[np.triu_indices(len(root), 1)])
        precision /= jnp.outer(jnp.array(spreads), jnp.array(spreads))
        return Values(levels, (parts, correlations), dict(log_priors), total, precision)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from the prior: [count, unknown]."""
        spreads, standard, rest = list[Any](), list[Any](), list[Any]()
        for _, free in self._each():
            values, y = zip(*(block.draw(rng, count) for block in free.blocks), strict=True)
            spreads += values[1 + len(free.coefficients) :]
            standard += [rng.normal(size=(count, members)) for members in free.members]
            rest += y
        for group in self.correlated:
            values, y = zip(*(block.draw(rng, count) for block in group.blocks), strict=True)
            mixed = group.root(np.hstack(values), np) @ np.stack(
                [standard[k] for k in group.effects], 1
            )
            for place, k in enumerate(group.effects):
                standard[k] = mixed[:, place]
            rest += y
        return np.column_stack([*map(np.multiply, spreads, standard, strict=True), *rest])
