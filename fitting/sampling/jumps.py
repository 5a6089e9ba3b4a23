"""Jumps across the whole posterior, for shapes that NUTS cannot cross: modes, spikes, plateaus.

A population of points explores by Metropolis moves, and a mixture is fitted to it. Chains then
propose independent draws from that mixture between their NUTS transitions.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .modes import Landscape

_POPULATION = 640, 1536
_LEAST_ROUNDS, _MOST_ROUNDS = 10, 40
_EASY, _EASY_ROUNDS = 0.45, 3
_COMPONENTS = 14
_FREEDOM = 8.0


class Mixture(NamedTuple):
    """Multivariate t distributions, whose tails reach what the fit has missed."""

    weight: np.ndarray
    """[component]"""
    centre: np.ndarray
    """[component, unknown]"""
    root: np.ndarray
    """[component, unknown, unknown]: a square root of each scale matrix."""

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        which = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        z = rng.normal(size=(count, self.centre.shape[1], 1))
        z /= np.sqrt(rng.chisquare(_FREEDOM, (count, 1, 1)) / _FREEDOM)
        return self.centre[which] + (self.root[which] @ z)[..., 0]

    def _log_parts(self, y: np.ndarray) -> np.ndarray:
        """[component, point], up to a constant."""
        z = (y - self.centre[:, None]) @ np.linalg.inv(self.root).mT
        falloff = (_FREEDOM + y.shape[1]) / 2 * np.log1p(np.einsum("cpu,cpu->cp", z, z) / _FREEDOM)
        return (np.log(self.weight) - np.linalg.slogdet(self.root)[1])[:, None] - falloff

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return special.logsumexp(self._log_parts(y), axis=0)

    def refitted(self, y: np.ndarray, rng: np.random.Generator) -> "Mixture":
        """A few steps of expectation-maximization, after splitting the heaviest component."""
        mixture, size = self, y.shape[1]
        for _ in range(min(3, _COMPONENTS - len(self.weight))):
            mixture = mixture._split(rng)
        for _ in range(6):
            share = special.softmax(mixture._log_parts(y), axis=0)
            kept = share.sum(1) > size
            share, root = share[kept], mixture.root[kept]
            count = share.sum(1)
            centre = share @ y / count[:, None]
            offset = y - centre[:, None]
            # A little of the old shape keeps a component of few distinct points from collapsing.
            scatter = 0.85 * (offset * share[..., None]).mT @ offset + size * root @ root.mT
            mixture = Mixture(
                count / count.sum(),
                centre,
                np.linalg.cholesky(scatter / (count + size)[:, None, None]),
            )
        return mixture

    def _split(self, rng: np.random.Generator) -> "Mixture":
        i = int(self.weight.argmax())
        weight, centre, root = (np.concatenate([part, part[i : i + 1]]) for part in self)
        weight[[i, -1]] /= 2
        centre[[i, -1]] += np.outer([1, -1], root[i] @ rng.normal(size=len(root[i]))) / 3
        return Mixture(weight, centre, root)

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        weight = np.append((1 - share) * self.weight, share * other.weight / other.weight.sum())
        return Mixture(
            weight, np.vstack([self.centre, other.centre]), np.vstack([self.root, other.root])
        )


class Population:
    def __init__(self, landscape: Landscape, rng: np.random.Generator) -> None:
        target, modes, unit = landscape.target, landscape.modes, landscape.unit
        self._target, self._unit, self._rng = target, unit, rng
        centres, roots = np.array([m.y for m in modes]), np.array([m.root for m in modes])
        self._at_modes = self._fitted = Mixture(np.ones(len(modes)) / len(modes), centres, roots)
        self.y = self._fitted.draw(rng, np.clip(160 * len(unit), *_POPULATION))
        self._potential = target.potentials(self.y)
        self._smooth, self.easy = len(modes) > 1 and not landscape.plateau, False
        """Whether most proposals are accepted, so that a few of them suffice."""
        if self._smooth:
            # Give each mode its weight at once.
            weight = special.softmax(-self._potential - self._fitted.log_density(self.y))
            if 1 / np.sum(weight**2) > len(weight) / 25:
                chosen = rng.choice(len(weight), len(weight), p=weight)
                self.y, self._potential = self.y[chosen], self._potential[chosen]

    @property
    def mixture(self) -> Mixture:
        """The fit, with a wider copy and the modes themselves as insurance."""
        wider = self._fitted._replace(root=2 * self._fitted.root)
        return self._fitted.joined(wider, 0.08).joined(self._at_modes, 0.04)

    def explore(self) -> None:
        """Move the points until their mean potential has settled."""
        means: list[float] = []
        rng, (count, size) = self._rng, self.y.shape
        # A second call means that the first was too hasty.
        hasty, self._smooth, accepted = self._smooth, False, 0.0
        for done in range(_MOST_ROUNDS):
            means.append(np.minimum(self._potential, np.median(self._potential) + 50).mean())
            self.easy = hasty and accepted > _EASY
            if (
                done >= (_EASY_ROUNDS if self.easy else _LEAST_ROUNDS)
                and abs(means[-4] - means[-1]) < 0.3
            ):
                return
            for _ in range(2):
                # One unknown at a time and on any scale, which finds plateaus beside a spike.
                axis = rng.integers(size, size=count)
                step = self._unit[axis] * rng.normal(size=count) * 30 ** -rng.random(count)
                self._try(self.y + np.eye(size)[axis] * step[:, None], 0.0)
            self._fitted = self._fitted.refitted(self.y, rng)
            mixture = self.mixture
            for _ in range(2):
                y = mixture.draw(rng, count)
                accepted = self._try(y, mixture.log_density(self.y) - mixture.log_density(y))

    def _try(self, y: np.ndarray, log_hastings: np.ndarray | float) -> float:
        potential = self._target.potentials(y)
        moved = -self._rng.exponential(size=len(y)) < self._potential - potential + log_hastings
        self.y[moved], self._potential[moved] = y[moved], potential[moved]
        return moved.mean()
