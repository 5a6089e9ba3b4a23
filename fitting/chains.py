"""NUTS chains that start around the modes, tune themselves briefly, and can be run on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .modes import Mode, profiles
from .target import Move, Point, Target, in_parallel
from .warp import Warp

_WINDOWS = (10, 30)
_SETTLING = 20


@dataclass
class _Chain:
    point: Point
    rng: np.random.Generator
    step: float
    points: list[Point] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)


class Chains:
    def __init__(
        self, target: Target, modes: list[Mode], count: int, rng: np.random.Generator
    ) -> None:
        self._target, self._warp = target, Warp.matching(profiles(target, modes[0]))
        with target.warped(self._warp):
            self._modes = [self._warped(mode) for mode in modes]
            self._chains = [
                _Chain(self._start(self._modes[number % len(modes)], own), own, 0.6)
                for number, own in enumerate(rng.spawn(count))
            ]
        # The warp has scaled each unknown to 1 already; the mode adds their correlations.
        root = self._modes[0].root
        self._root = root / np.linalg.norm(root, axis=1, keepdims=True)
        self.modes = len(modes)
        self.count, self.warm_up_draws = count, 0
        self.recent = np.zeros((count, 0, target.size))
        """The draws that were last forgotten."""

    def _warped(self, mode: Mode) -> Mode:
        w = self._warp.inverse(mode.y)
        return Mode(w, self._target.at(w).potential, mode.root / self._warp(w)[1][:, None])

    def _each(self, function: Callable[[_Chain], Any]) -> list[Any]:
        with self._target.warped(self._warp):
            return in_parallel(function, self._chains)

    def _start(self, mode: Mode, rng: np.random.Generator) -> Point:
        """A point more dispersed than the posterior, but not one far up a wall."""
        for width in 2 * 0.8 ** np.arange(30):
            point = self._target.at(mode.y + width * mode.root @ rng.normal(size=len(mode.y)))
            if point.potential < mode.potential + 10 + 3 * len(mode.y):
                break
        return point

    def warm_up(self, acceptance: float, effort: int = 1) -> None:
        """Learn the covariance and a step size from all chains together, and forget the draws."""
        for number, length in enumerate(_WINDOWS):
            self._tune(effort * length, acceptance, keep=number > 0)
        self._learn_covariance()
        self._tune(effort * _SETTLING, acceptance, keep=False)

    def _tune(self, length: int, acceptance: float, keep: bool) -> None:
        def run(chain: _Chain) -> float:
            log_steps = []
            for draw in range(length):
                move = self._advance(chain)
                gain = 0.25 / (1 - acceptance) ** 0.5 / np.sqrt(1 + draw / 8)
                chain.step *= np.exp(max(gain * (move.acceptance_rate - acceptance), -0.7))
                log_steps.append(np.log(chain.step))
            return float(np.mean(log_steps[length // 3 :]))

        step = float(np.exp(np.mean(self._each(run))))
        self.warm_up_draws += length
        for chain in self._chains:
            chain.step = step
        if not keep:
            self.forget()

    def _learn_covariance(self) -> None:
        """Blend the draws' covariance, about each one's own mode, with the current one."""
        y = self._coordinates.reshape(-1, self._target.size)
        mode = np.array([self._nearest(row) for row in y]) if len(self._modes) > 1 else 0 * y[:, 0]
        for number in np.unique(mode):
            y[mode == number] -= y[mode == number].mean(0)
        white = np.linalg.solve(self._root, y.T)
        weight = 4.0 * len(white)
        blended = (white @ white.T + weight * np.eye(len(white))) / (len(y) + weight)
        self._root = self._root @ np.linalg.cholesky(blended)
        self.forget()

    def retune(self, acceptance: float, effort: int) -> None:
        """Start afresh with smaller steps, using what the draws so far show of the posterior."""
        self.warm_up_draws += self.length
        if not self.length:
            self._tune(_WINDOWS[1], acceptance, keep=True)
        self._learn_covariance()
        self._tune(effort * _SETTLING, acceptance, keep=False)

    def forget(self) -> None:
        self.recent = self.draws
        for chain in self._chains:
            chain.points, chain.moves = [], []

    def extend(self, count: int) -> None:
        """Add `count` draws to every chain."""
        self._each(lambda chain: [self._advance(chain) for _ in range(count)])

    @property
    def diverged(self) -> bool:
        return any(move.diverging for chain in self._chains for move in chain.moves)

    def refresh(self) -> None:
        """Take up a changed target."""
        self._each(lambda chain: setattr(chain, "point", self._target.at(chain.point.y)))

    def _advance(self, chain: _Chain) -> Move:
        if len(self._modes) > 1:
            chain.point = self._hop(chain.point, chain.rng)
        chain.point, move = self._target.move(chain.point, self._root, chain.step, chain.rng)
        chain.points.append(chain.point)
        chain.moves.append(move)
        return move

    def _nearest(self, y: np.ndarray) -> int:
        return int(np.argmin([mode.distance(y) for mode in self._modes]))

    def _hop(self, point: Point, rng: np.random.Generator) -> Point:
        """A Metropolis move to the matching place around another mode, shifted or also rescaled."""
        here = self._nearest(point.y)
        there = (here + rng.integers(1, len(self._modes))) % len(self._modes)
        source, goal = self._modes[here], self._modes[there]
        stretch = goal.root @ np.linalg.inv(source.root) if rng.random() < 0.5 else np.eye(len(goal.y))
        y = goal.y + stretch @ (point.y - source.y)
        if self._nearest(y) != there:
            return point
        proposal = self._target.at(y)
        log_ratio = point.potential - proposal.potential + np.linalg.slogdet(stretch)[1]
        return proposal if -rng.exponential() < log_ratio else point

    @property
    def length(self) -> int:
        return len(self._chains[0].points)

    @property
    def draws(self) -> np.ndarray:
        """[chain, draw, unknown]"""
        return self._warp(self._coordinates)[0]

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
        found["step_size"] = np.full(found["lp"].shape, self._chains[0].step)
        return found
