"""Jumps across the whole posterior, for shapes that NUTS cannot cross: modes, spikes, plateaus.

A population of points explores by Metropolis moves, and a mixture is fitted to it. Chains then
propose independent draws from that mixture between their NUTS transitions.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .modes import Landscape
from .ridge import Ridge

_POPULATION = 640, 1536
_LEAST_ROUNDS, _MOST_ROUNDS = 10, 40
_EASY, _EASY_ROUNDS = 0.45, 3
_USABLE, _GOOD = 0.04, 0.35
"""Effective points per point, when the first proposal is weighted by importance."""
_ON_THE_RIDGE = 0.6
_COMPONENTS = 14
_FREEDOM = 8.0


def _standard(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    return rng.normal(size=(count, size)) / np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM)


def _falloff(z: np.ndarray) -> np.ndarray:
    """Minus the log density of `_standard`, up to a constant."""
    return (_FREEDOM + z.shape[-1]) / 2 * np.log1p(np.einsum("...u,...u->...", z, z) / _FREEDOM)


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
        z = _standard(rng, count, self.centre.shape[1])[..., None]
        return self.centre[which] + (self.root[which] @ z)[..., 0]

    def _log_parts(self, y: np.ndarray) -> np.ndarray:
        """[component, point], up to a constant."""
        z = (y - self.centre[:, None]) @ np.linalg.inv(self.root).mT
        return (np.log(self.weight) - np.linalg.slogdet(self.root)[1])[:, None] - _falloff(z)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return special.logsumexp(self._log_parts(y), axis=0)

    def refitted(self, y: np.ndarray, rng: np.random.Generator) -> Mixture:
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
            rows = np.hstack([np.sqrt(0.85 * share)[..., None] * offset, np.sqrt(size) * root.mT])
            # QR, because rounding makes the scatter of a long, thin component indefinite.
            upper = np.linalg.qr(rows / np.sqrt(count + size)[:, None, None]).R
            signs = np.sign(np.einsum("cii->ci", upper))
            mixture = Mixture(count / count.sum(), centre, upper.mT * signs[:, None])
        return mixture

    def _split(self, rng: np.random.Generator) -> Mixture:
        i = int(self.weight.argmax())
        weight, centre, root = (np.concatenate([part, part[i : i + 1]]) for part in self)
        weight[[i, -1]] /= 2
        centre[[i, -1]] += np.outer([1, -1], root[i] @ rng.normal(size=len(root[i]))) / 3
        return Mixture(weight, centre, root)

    def joined(self, other: Mixture, share: float) -> Mixture:
        weight = np.append((1 - share) * self.weight, share * other.weight / other.weight.sum())
        return Mixture(
            weight, np.vstack([self.centre, other.centre]), np.vstack([self.root, other.root])
        )


class Proposal(NamedTuple):
    """A mixture, and the same t distribution bent along a ridge if there is one."""

    mixture: Mixture
    ridge: Ridge | None

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        y = self.mixture.draw(rng, count)
        if self.ridge and (along := rng.random(count) < _ON_THE_RIDGE).any():
            y[along] = self.ridge(_standard(rng, int(along.sum()), y.shape[1]))
        return y

    def log_density(self, y: np.ndarray) -> np.ndarray:
        if self.ridge is None:
            return self.mixture.log_density(y)
        z, log_slope = self.ridge.inverse(y)
        bent = np.log(_ON_THE_RIDGE) + log_slope - _falloff(z)
        return np.logaddexp(bent, np.log1p(-_ON_THE_RIDGE) + self.mixture.log_density(y))


class Population:
    """Points that spread over the posterior by Metropolis moves, and a proposal fitted to them."""

    def __init__(self, landscape: Landscape, ridge: Ridge | None, rng: np.random.Generator) -> None:
        target, modes, unit = landscape.target, landscape.modes, landscape.unit
        self._target, self._unit, self._rng = target, unit, rng
        centres, roots = np.array([m.y for m in modes]), np.array([m.root for m in modes])
        self._at_modes = self._fitted = Mixture(np.ones(len(modes)) / len(modes), centres, roots)
        self._ridge = ridge
        first = Proposal(self._fitted, self._ridge)
        self.y = first.draw(rng, np.clip(160 * len(unit), *_POPULATION))
        self._potential = target.potentials(self.y)
        self.easy = False
        """Whether most proposals are accepted, so that a few of them suffice."""
        self._efficiency = 0.0
        if (len(modes) > 1 or ridge) and not landscape.plateau:
            # Give each mode its weight at once.
            weight = special.softmax(-self._potential - first.log_density(self.y))
            self._efficiency = 1 / np.sum(weight**2) / len(weight)
            if self._efficiency > _USABLE:
                chosen = rng.choice(len(weight), len(weight), p=weight)
                self.y, self._potential = self.y[chosen], self._potential[chosen]
            else:
                self._ridge = None

    @property
    def proposal(self) -> Proposal:
        """The fit, with a wider copy and the modes themselves as insurance."""
        wider = self._fitted._replace(root=2 * self._fitted.root)
        return Proposal(self._fitted.joined(wider, 0.08).joined(self._at_modes, 0.04), self._ridge)

    def explore(self) -> None:
        """Move the points until their mean potential has settled."""
        means: list[float] = []
        rng, (count, size) = self._rng, self.y.shape
        # A second call means that the first was too hasty.
        efficiency, self._efficiency, accepted = self._efficiency, 0.0, 0.0
        self.easy = efficiency > _GOOD
        if self.easy:
            return
        for done in range(_MOST_ROUNDS):
            means.append(np.minimum(self._potential, np.median(self._potential) + 50).mean())
            self.easy = efficiency > 0 and accepted > _EASY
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
            proposal = self.proposal
            for _ in range(2):
                y = proposal.draw(rng, count)
                accepted = self._try(y, proposal.log_density(self.y) - proposal.log_density(y))

    def _try(self, y: np.ndarray, log_hastings: np.ndarray | float) -> float:
        potential = self._target.potentials(y)
        moved = -self._rng.exponential(size=len(y)) < self._potential - potential + log_hastings
        self.y[moved], self._potential[moved] = y[moved], potential[moved]
        return moved.mean()
