"""Find the posterior's modes from many starts, and a Gaussian that fits each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...models import compiling
from .descent import descend
from .profiles import profiles
from .scans import Scan, scans, valleys
from .target import Point, Target
from .warp import Profile, gaussian

_FIRST_STARTS = 6
_MORE_STARTS = 40
_MOST_ROUNDS = 6
_RIVAL = 50.0
_NOTABLE = 0.003
"""The share of the best mode's mass at which a point of a scan must not be overlooked."""
NEGLIGIBLE = 9.0
"""Nats below the best mode at which another is left out."""


class Mode(NamedTuple):
    """A peak of the posterior, with its Laplace approximation."""

    y: np.ndarray
    potential: float
    root: np.ndarray
    """A square root of the covariance."""

    @property
    def log_mass(self) -> float:
        return np.linalg.slogdet(self.root)[1] - self.potential

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Points from the Gaussian: [128, unknown]."""
        return self.y + rng.normal(size=(128, len(self.y))) @ self.root.T

    def distance(self, y: np.ndarray) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, y - self.y)))


class Landscape(NamedTuple):
    """What is known of the posterior's shape before any chain starts."""

    target: Target
    """Whose coordinates the rest is in."""
    modes: list[Mode]
    """Every mode that carries weight, heaviest first."""
    profiles: list[Profile]
    """Each unknown's, through the heaviest mode."""
    unit: np.ndarray
    """Each unknown's prior SD."""
    plateau: bool = False
    """Whether weight lies beyond the heaviest mode's slopes, with no mode of its own."""
    surveyed: bool = True
    """False if the one mode is only a place to start from."""

    def draw(self, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
        """The unknowns, from Gaussians around the `count` heaviest modes: [point, unknown]."""
        return self.target.natural(np.concatenate([m.draw(rng) for m in self.modes[:count]]))


class Landmarks(NamedTuple):
    """Where the exact posterior has weight, in terms of the unknowns: each [point, unknown]."""

    peaks: np.ndarray
    points: np.ndarray
    """The peaks, and any other points found to carry weight."""
    around: np.ndarray
    """Draws from Gaussians around the peaks."""
    news: bool
    """Whether any peak was not known beforehand."""


def prior_box(prior_draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unknown's prior median and SD, whatever its tails."""
    low, centre, high = np.quantile(prior_draws, [0.16, 0.5, 0.84], axis=0)
    return centre, (high - low) / 2


def around_the_prior(target: Target, prior_draws: np.ndarray) -> Landscape:
    """No search, for a posterior whose modes would mislead. The chains must find its mass."""
    centre, unit = prior_box(prior_draws)
    width = np.minimum(unit, 1.0) / 4
    start = Mode(centre, target.potential(centre), np.diag(width))
    return Landscape(
        target, [start], list(map(gaussian, centre, width, strict=True)), unit, surveyed=False
    )


def survey(
    target: Target,
    prior_draws: np.ndarray,
    rng: np.random.Generator,
    wary: bool = False,
    hints: Sequence[np.ndarray] = (),
) -> Landscape:
    """Find the modes, and the shape of the posterior around them.

    A few starts settle an easy posterior. If they, or a scan along any unknown, find a second
    mode, many more follow, until no scan around the best mode finds a better one. A `wary` search
    takes the many starts regardless. `hints` are further starts.
    """
    search = _Search(target, prior_draws)
    search.climb_from(list(hints))
    _explore(search, target, prior_draws, rng, wary)
    return search.landscape()


def landmarks(
    target: Target, prior_draws: np.ndarray, rng: np.random.Generator, known: Landscape
) -> Landmarks:
    """The search of `survey` on a costly `target`, spared the work on modes already `known`."""
    search = _Search(target, prior_draws)
    old = [mode._replace(potential=target.potential(mode.y)) for mode in known.modes]
    search.modes = list(old)
    _explore(search, target, prior_draws, rng, wary=False)
    modes = search.heavy()
    peaks = np.array([mode.y for mode in modes])
    return Landmarks(
        peaks,
        np.vstack([peaks, *(line[mass > _NOTABLE] for line, mass in search.masses(search.best))]),
        np.vstack([mode.draw(rng) for mode in modes]),
        any(all(mode is not one for one in old) for mode in modes),
    )


def _explore(
    search: _Search, target: Target, prior_draws: np.ndarray, rng: np.random.Generator, wary: bool
) -> None:
    candidates = [search.centre, *prior_draws[:15]]
    starts = [
        candidates[i]
        for i in np.argsort(compiling.in_parallel(target.potential, candidates), stable=True)
    ]
    search.climb_from(starts[:2])
    if not search.modes:
        raise ValueError("No parameter values make these responses possible. Check the priors.")
    search.climb_from(starts[2 : 2 * _FIRST_STARTS : 2])
    widened = False
    for _ in range(_MOST_ROUNDS):
        best = search.best
        search.climb_from(valleys(search.scan(best), best.y))
        if (search.rivals or wary) and not widened:
            widened = True
            near = best.y + search.unit * rng.normal(size=(_MORE_STARTS // 2, len(best.y))) / 2
            search.climb_from([*near, *prior_draws[-_MORE_STARTS * (1 + wary) // 2 :]])
        if search.best is best:
            break


def resurvey(target: Target, prior_draws: np.ndarray, known: Landscape) -> Landscape:
    """The same for a likelihood that differs only slightly from one already surveyed."""
    search = _Search(target, prior_draws)
    search.climb_from([mode.y for mode in known.modes])
    return search.landscape()


def _height(point: Point | Mode) -> float:
    return point.potential


class _Search:
    """The modes found so far, and the climbs and scans that find more."""

    def __init__(self, target: Target, prior_draws: np.ndarray) -> None:
        self._target, (self.centre, self.unit) = target, prior_box(prior_draws)
        self.modes: list[Mode] = []
        self._scanned: tuple[Mode | None, list[Scan]] = None, []
        self.rivals = False
        """Whether a second mode has been seen within `_RIVAL` nats of the best."""

    @property
    def best(self) -> Mode:
        return min(self.modes, key=_height)

    def heavy(self) -> list[Mode]:
        """The modes that carry weight, heaviest first."""
        modes = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]

    def landscape(self) -> Landscape:
        modes = self.heavy()
        found = profiles(self._target, modes[0].y, modes[0].root, range(self._target.size))
        return Landscape(self._target, modes, found, self.unit, self._has_plateau(modes[0], found))

    def _is_known(self, y: np.ndarray, potential: float) -> bool:
        return any(mode.distance(y) < 2 and potential > mode.potential - 0.5 for mode in self.modes)

    def climb_from(self, starts: list[np.ndarray]) -> None:
        for peak in sorted(compiling.in_parallel(self._climb, starts), key=_height):
            if not peak.valid or self._is_known(peak.y, peak.potential):
                continue
            gap = peak.potential - self.best.potential if self.modes else 0
            self.rivals |= gap < _RIVAL and any(m.distance(peak.y) >= 2 for m in self.modes)
            if gap < 2 * NEGLIGIBLE:
                self.modes = [mode for mode in self.modes if mode.distance(peak.y) >= 2]
                self.modes.append(
                    Mode(peak.y, peak.potential, _covariance_root(self._target, peak.y, self.unit))
                )

    def _climb(self, start: np.ndarray) -> Point:
        def known(point: Point) -> bool:
            return self._is_known(point.y, point.potential)

        # A cautious first guess at the covariance keeps early steps out of the prior's tails.
        covariance, budget = np.diag((self.unit / 4) ** 2), 150 + 30 * len(start)
        return descend(self._target, self._target.at(start), covariance, budget, 3e-4, known)

    def scan(self, mode: Mode) -> list[Scan]:
        if self._scanned[0] is not mode:
            axes = range(len(mode.y))
            self._scanned = mode, scans(self._target, mode.y, axes, self.centre, self.unit)
        return self._scanned[1]

    def masses(self, mode: Mode) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each scan's points, with the mass near each as a share of the mode's own on that line."""
        widths, found = 2.5 / np.linalg.norm(np.linalg.inv(mode.root), axis=0), []
        for axis, (line, potential) in enumerate(self.scan(mode)):
            mass = np.gradient(line[:, axis]) * np.exp(np.minimum(mode.potential - potential, 50))
            found.append((line, mass * (line != mode.y).any(1) / widths[axis]))
        return found

    def _has_plateau(self, mode: Mode, found: list[Profile]) -> bool:
        """Whether a scan finds weight beyond where a profile has died away."""
        for axis, (line, mass) in enumerate(self.masses(mode)):
            values, _ = found[axis]
            if mass[(line[:, axis] < values[0]) | (line[:, axis] > values[-1])].sum() > 0.01:
                return True
        return False


def _covariance_root(target: Target, y: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """From differences of gradients, the second time over half a posterior SD to span any kink."""
    steps = np.diag(0.01 * unit)
    for _ in range(2):
        change = target.hessian_times(y, steps.T, parallel=True)
        hessian = np.linalg.solve(steps.T, change) * np.outer(unit, unit)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        # No direction is taken to be wider than the prior.
        root = unit[:, None] * (vectors / np.sqrt(np.maximum(np.abs(values), 1.0)) @ vectors.T)
        steps = root / 2
    return root
