"""NUTS chains that start around the modes, tune themselves briefly, and can be run on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...models import compiling
from ..history import Setback
from .jumps import Population
from .modes import Landscape, Mode
from .ridge import Ridge
from .target import Move, Point, Stride
from .warp import Warp

_WINDOWS = (10, 30)
_LONG_WINDOWS = (50, 25, 50, 100)
"""Where no mode has shown the posterior's place and shape."""
_SETTLING = 20
_MOST_JUMPING_UNKNOWNS = 30
_EARLY_ACCEPTANCE = 0.7
_LEAST_STEP = 0.04
_FEW_UNKNOWNS, _GAUSSIAN_STEP = 6, 0.5
_PROPOSALS, _EASY_PROPOSALS = 12, 4


@dataclass
class _Chain:
    """One chain's present state and its draws."""

    point: Point
    rng: np.random.Generator
    step: float = 0.6
    points: list[Point] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)


class Chains:
    """Several chains on one target, which share their step size and covariance."""

    def __init__(self, landscape: Landscape, count: int, rng: np.random.Generator) -> None:
        self._landscape, self._rng = landscape, rng
        self._population: Population | None = None
        self.count, self.warm_up_draws, self.modes = count, 0, len(landscape.modes)
        self.restarts = 0
        """How many runs on this target have been discarded."""
        self._use(Warp.matching(landscape.profiles))
        modes = [self._warped(mode) for mode in landscape.modes]
        self._chains = [
            _Chain(self._start(modes[number % len(modes)], own), own)
            for number, own in enumerate(rng.spawn(count))
        ]
        self.forget()
        # The warp has scaled each unknown to 1 already; the mode adds their correlations.
        self._root = modes[0].root / np.linalg.norm(modes[0].root, axis=1, keepdims=True)
        self._ridge = self._trace(always=False) if self.can_jump else None
        if (self.modes > 1 or landscape.plateau or self._ridge) and self.can_jump:
            self.learn_jumps()

    def _trace(self, always: bool) -> Ridge | None:
        landscape = self._landscape
        return Ridge.through(landscape.target, landscape.modes[0], landscape.unit, always)

    def _use(self, warp: Warp) -> None:
        self._warp, self._target = warp, self._landscape.target.through(warp=warp)

    def _warped(self, mode: Mode) -> Mode:
        w = self._warp.inverse(mode.y)
        return Mode(w, self._target.at(w).potential, mode.root / self._warp(w)[1][:, None])

    def _start(self, mode: Mode, rng: np.random.Generator) -> Point:
        """A point more dispersed than the posterior, but not one far up a wall."""
        for width in 2 * 0.8 ** np.arange(30):
            point = self._target.at(mode.y + width * mode.root @ rng.normal(size=len(mode.y)))
            if point.potential < mode.potential + 10 + 3 * len(mode.y):
                break
        return point

    def _each(self, function: Callable[[list[_Chain]], Any]) -> list[Any]:
        """Cores take a chain each. An accelerator takes them all in one `vmap`."""
        if compiling.accelerated():
            return [function(self._chains)]
        return compiling.in_parallel(function, [[chain] for chain in self._chains])

    @property
    def can_jump(self) -> bool:
        return self._target.size <= _MOST_JUMPING_UNKNOWNS and self._landscape.surveyed

    @property
    def crawling(self) -> bool:
        """Whether the steps have become so small that jumps would do better."""
        least = _LEAST_STEP * (5 if self.bent else 1)
        return self.can_jump and not self.jumping and self.step < least

    @property
    def bent(self) -> bool:
        """Whether few unknowns need steps that a Gaussian of so few would not."""
        return self._target.size <= _FEW_UNKNOWNS and self.step < _GAUSSIAN_STEP

    @property
    def jumping(self) -> bool:
        return self._population is not None

    def learn_jumps(self) -> None:
        """Start, or improve, jumps between NUTS transitions. The draws so far are forgotten."""
        if self._population is None:
            alone = self.modes == 1 and not self._landscape.plateau
            ridge = self._ridge or (self._trace(always=True) if alone else None)
            self._population = Population(self._landscape, ridge, self._rng)
        self._population.explore()
        self._proposal = self._population.proposal
        self._proposals, self._doublings = (
            (_EASY_PROPOSALS, 2) if self._population.easy else (_PROPOSALS, 3)
        )
        self._root = self._proposal.mixture.root[self._proposal.mixture.weight.argmax()]
        self.warm_up_draws += self.length
        self.forget()
        self._use(Warp.identity(self._target.size))
        for chain in self._chains:
            chain.point, chain.step = self._target.at(chain.rng.choice(self._population.y)), 0.3

    def warm_up(self, acceptance: float) -> None:
        """Learn the covariance and a step size from all chains together, and forget the draws."""
        for length in () if self._landscape.surveyed else _LONG_WINDOWS:
            self._tune(length, _EARLY_ACCEPTANCE)
            self._learn_covariance(rescale=True)
            self.warm_up_draws += self.length
            self.forget()
        self._tune(_WINDOWS[0], acceptance)
        self.warm_up_draws += self.length
        self.forget()
        if not self._landscape.surveyed:
            self._tune(2 * _SETTLING, acceptance)
            self.warm_up_draws += self.length
            self.forget()
        elif not self.crawling:
            self.retune(acceptance)

    def retune(self, acceptance: float, effort: int = 1) -> None:
        """Start afresh for another acceptance rate, using what the draws show of the posterior."""
        if not self.jumping:
            self._tune(max(0, _WINDOWS[1] - self.length), acceptance)
            self._learn_covariance()
        self._tune(effort * _SETTLING, acceptance)
        self.warm_up_draws += self.length
        self.forget()

    def _learn_covariance(self, rescale: bool = False) -> None:
        """Blend the draws' covariance into the present one, whose scales may be far off."""
        draws = self._coordinates[:, self.length // 4 * rescale :].reshape(-1, self._target.size)
        if rescale:
            spread = draws.std(0) / np.linalg.norm(self._root, axis=1)
            self._root = self._root * np.clip(spread, 0.03, 30)[:, None]
        white = np.linalg.solve(self._root, draws.T)
        count, weight = white.shape[1], 4.0 * len(white)
        blended = (count * np.cov(white) + weight * np.eye(len(white))) / (count + weight)
        self._root = self._root @ np.linalg.cholesky(blended)

    def _tune(self, length: int, acceptance: float) -> None:
        """Step sizes by Robbins and Monro's stochastic approximation, averaged over the chains."""

        def run(chains: list[_Chain]) -> float:
            log_steps = [np.log([chain.step for chain in chains])]
            for draw in range(length):
                gain = 0.25 / (1 - acceptance) ** 0.5 / np.sqrt(1 + draw / 8)
                for chain, move in zip(chains, self._advance(chains), strict=True):
                    chain.step *= np.exp(max(gain * (move.acceptance_rate - acceptance), -0.5))
                log_steps.append(np.log([chain.step for chain in chains]))
            return float(np.mean(log_steps[length // 3 :]))

        step = float(np.exp(np.mean(self._each(run))))
        for chain in self._chains:
            chain.step = step

    def forget(self) -> None:
        self._draws = np.empty((self.count, 0, self._target.size))
        for chain in self._chains:
            chain.points, chain.moves = [], []

    def extend(self, count: int) -> None:
        """Add `count` draws to every chain."""

        def run(chains: list[_Chain]) -> None:
            offers = [self._offers(chain.rng, count) for chain in chains if self.jumping]
            for _ in range(count):
                for chain, own in zip(chains, offers, strict=False):
                    self._jump(chain, *next(own))
                self._advance(chains)

        self._each(run)

    def _offers(self, rng: np.random.Generator, count: int) -> Any:
        """For each draw, some independent proposals with their log importance weights."""
        y = self._proposal.draw(rng, count * self._proposals)
        log_weight = -self._target.potentials(y, parallel=False) - self._proposal.log_density(y)
        return zip(
            y.reshape(count, self._proposals, -1), log_weight.reshape(count, -1), strict=True
        )

    def _jump(self, chain: _Chain, y: np.ndarray, log_weight: np.ndarray) -> None:
        """Resample among the proposals and the current point, which keeps the posterior."""
        own = -chain.point.potential - self._proposal.log_density(chain.point.y[None])
        chosen = np.argmax(np.append(log_weight, own) + chain.rng.gumbel(size=len(y) + 1))
        if chosen < len(y):
            chain.point = self._target.at(y[chosen])

    def _advance(self, chains: list[_Chain]) -> list[Move]:
        # Jumps cover the distance, so trajectories stay short. At a kink the gradient has no
        # bound; limiting the force there changes the path, not the distribution sampled.
        strides = [
            Stride(c.step, self._doublings, 4 / c.step) if self.jumping else Stride(c.step)
            for c in chains
        ]
        moved = self._target.move(
            [c.point for c in chains], self._root, strides, [c.rng for c in chains]
        )
        for chain, (point, move) in zip(chains, moved, strict=True):
            chain.point = point
            chain.points.append(point)
            chain.moves.append(move)
        return [move for _, move in moved]

    def refresh(self) -> None:
        """Take up a changed target, and forget the draws."""
        for chain in self._chains:
            chain.point = self._target.at(chain.point.y)
        self.restarts = 0
        self.warm_up_draws += self.length
        self.forget()

    def setback(self, cause: str, remedy: str) -> Setback:
        """The record of discarding the present draws."""
        divergences = sum(move.diverging for chain in self._chains for move in chain.moves)
        return Setback(cause, remedy, self.count * self.length, divergences)

    @property
    def step(self) -> float:
        return self._chains[0].step

    @property
    def diverged(self) -> bool:
        return any(move.diverging for chain in self._chains for move in chain.moves)

    @property
    def length(self) -> int:
        return len(self._chains[0].points)

    @property
    def draws(self) -> np.ndarray:
        """[chain, draw, unknown]"""
        if (done := self._draws.shape[1]) < self.length:
            new = self._target.natural(self._warp(self._coordinates[:, done:])[0])
            self._draws = np.concatenate([self._draws, new], axis=1)
        return self._draws

    @property
    def _coordinates(self) -> np.ndarray:
        return np.array([[point.y for point in chain.points] for chain in self._chains])

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """ArviZ's sample statistics, each [chain, draw]."""
        found = {
            name: np.array([[move[i] for move in chain.moves] for chain in self._chains])
            for i, name in enumerate(Move._fields)
        }
        found["lp"] = -np.array([[p.potential for p in chain.points] for chain in self._chains])
        found["lp"] -= np.log(self._warp(self._coordinates)[1]).sum(-1)
        found["step_size"] = np.full(found["lp"].shape, self.step)
        return found
