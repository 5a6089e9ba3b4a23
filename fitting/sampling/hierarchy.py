"""Find a hierarchical posterior's modes, at a cost that grows only as fast as the members."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...models import compiling
from ..regression.unknowns import Unknowns
from .descent import descend
from .modes import NEGLIGIBLE, Landmarks, Landscape, Mode, prior_box
from .profiles import profiles
from .scans import scans, valleys
from .target import Target
from .transport import Transport, positive
from .warp import gaussian

_STARTS, _WARY_STARTS = 4, 12
_MOST_ROUNDS = 10
_STEP = 3e-3
_APART = 2.5
"""Posterior SDs between two points that count as different modes."""


class _Peak(NamedTuple):
    """A local maximum of a hierarchical posterior, with coordinates fitted to it."""

    y: np.ndarray
    potential: float
    """In the coordinates of `target`, so about minus the log of the mode's mass."""
    target: Target


def settle(
    target: Target,
    unknowns: Unknowns,
    prior_draws: np.ndarray,
    rng: np.random.Generator,
    wary: bool = False,
    hints: Sequence[np.ndarray] = (),
) -> Landscape:
    """The modes, in coordinates fitted to the heaviest. `hints` are further starts."""
    search = _Search(target, unknowns, prior_draws)
    starts = search.starts(rng)
    climbed = compiling.in_parallel(search.start, [*starts[:_STARTS], *hints])
    if wary or not any(climbed):
        climbed, starts = (
            climbed + compiling.in_parallel(search.start, starts[_STARTS:]),
            starts[:_STARTS],
        )
    if not (peaks := sorted(filter(None, climbed), key=lambda peak: peak.potential)):
        raise ValueError("No parameter values make these responses possible. Check the priors.")
    if len(search.distinct(peaks := search.widen(peaks))) > 1:
        # Where there are two modes there may be more.
        peaks += filter(None, compiling.in_parallel(search.start, starts[_STARTS:]))
    peaks = search.cross(sorted(peaks, key=lambda peak: peak.potential))
    best, modes = peaks[0], search.distinct(peaks)
    count = unknowns.offsets
    found = [gaussian(z, 1.0) for z in modes[0].y[:count]]
    found += profiles(best.target, modes[0].y, modes[0].root, range(count, target.size))
    return Landscape(best.target, modes, found, np.full(target.size, 3.0))


def landmarks(
    target: Target,
    unknowns: Unknowns,
    prior_draws: np.ndarray,
    rng: np.random.Generator,
    known: Landscape,
) -> Landmarks:
    """The starts of `settle` on a costly `target`, each given up once it nears a `known` mode."""
    search, framed = _Search(target, unknowns, prior_draws), target.framed_as(known.target)
    spread = search.spread

    def familiar(z: np.ndarray) -> bool:
        return any(np.abs(z - mode.y)[~spread].max() <= _APART for mode in known.modes)

    def climb(y: np.ndarray) -> _Peak | None:
        start = framed.at(framed.coordinates(np.where(spread, known.modes[0].y, y)))
        end = descend(framed, start, np.diag(1.0 * ~spread), 80, 0.05, lambda p: familiar(p.y))
        return None if familiar(end.y) or not end.valid else search.start(framed.natural(end.y))

    peaks = [_Peak(framed.natural(m.y), framed.potential(m.y), framed) for m in known.modes]
    peaks += filter(None, compiling.in_parallel(climb, search.starts(rng)[:_STARTS]))
    peaks = search.cross(search.widen(sorted(peaks, key=lambda peak: peak.potential)))
    modes, frame = search.distinct(peaks), peaks[0].target
    found = frame.natural(np.array([mode.y for mode in modes]))
    around = frame.natural(np.vstack([mode.draw(rng) for mode in modes]))
    return Landmarks(found, found, around, not all(familiar(framed.coordinates(y)) for y in found))


class _Search:
    """Climbs that alternate with refitting the coordinates."""

    def __init__(self, target: Target, unknowns: Unknowns, prior_draws: np.ndarray) -> None:
        self._target, self._unknowns, self.spread = target, unknowns, unknowns.is_spread
        self._offset = np.arange(target.size) < unknowns.offsets
        self._grid, self._rest = unknowns.by_member
        centre, self.unit = prior_box(prior_draws)
        self.centre = centre * ~self._offset

    def starts(self, rng: np.random.Generator) -> np.ndarray:
        """The prior's centre, then points around it: [start, unknown]."""
        scatter = self.unit * ~self.spread * rng.normal(size=(_WARY_STARTS, len(self.unit))) / 2
        scatter[0] = 0
        return self.centre + scatter

    def distinct(self, peaks: list[_Peak]) -> list[Mode]:
        """The modes that carry weight among sorted `peaks`, in the coordinates of the first."""
        best, modes = peaks[0], list[Mode]()
        for peak in peaks:
            z = best.target.coordinates(peak.y)
            new = all(np.abs(z - mode.y)[~self.spread].max() > _APART for mode in modes)
            if new and peak.potential < best.potential + NEGLIGIBLE:
                modes.append(Mode(z, peak.potential, np.diag(np.where(self.spread, 0.3, 1.0))))
        return modes

    def start(self, y: np.ndarray) -> _Peak | None:
        """Climb with the spreads held, since the joint density has no peak as they shrink."""
        covariance = np.diag((self.unit / 4) ** 2 * ~self.spread)
        point = descend(self._target, self._target.at(y), covariance, 80, 0.05)
        return self._climb(point.y) if point.valid else None

    def _climb(self, y: np.ndarray) -> _Peak:
        for _ in range(_MOST_ROUNDS):
            target = self._target.through(transport=self._transport(y))
            start = target.at(target.coordinates(y))
            end = descend(target, start, np.diag(np.where(self.spread, 0.1, 1.0)), 40, 0.01)
            y = target.natural(end.y)
            if start.potential - end.potential < 0.1:
                break
        return _Peak(y, end.potential, target)

    def widen(self, peaks: list[_Peak]) -> list[_Peak]:
        """Sorted `peaks`, with those that scans of the shared unknowns through the best lead to."""
        y, shared = peaks[0].y, self._rest[~self.spread[self._rest] & ~self._offset[self._rest]]
        starts = valleys(scans(self._target, y, shared, self.centre, self.unit), y)
        found = [*peaks, *filter(None, compiling.in_parallel(self.start, starts))]
        return sorted(found, key=lambda peak: peak.potential)

    def cross(self, peaks: list[_Peak]) -> list[_Peak]:
        """Members find their own modes separately, so try each rival's in the best peak."""
        best, found = peaks[0], list(peaks)
        for rival, own in itertools.product(peaks[1:], self._grid):
            y = best.y.copy()
            y[own] = rival.y[own]
            gap = best.target.coordinates(y) - best.target.coordinates(best.y)
            if np.abs(gap).max() <= 2 * _APART:
                continue
            if self._target.potential(y) < self._target.potential(best.y) + NEGLIGIBLE:
                found.append(self._climb(y))
                best = min(best, found[-1], key=lambda peak: peak.potential)
        return sorted(found, key=lambda peak: peak.potential)

    def _transport(self, y: np.ndarray) -> Transport:
        """From differences of gradients. Members share no trial, so they can all move at once."""
        target, size = self._target, len(y)
        precision = self._unknowns.among(target.precision(y), np.arange(size), np.arange(size))

        def change(moved: np.ndarray) -> np.ndarray:
            step = _STEP * self.unit * np.isin(np.arange(size), moved)
            return (target.hessian_times(y, step[None])[0] - precision @ step) * self.unit / _STEP

        # In units of the prior's SDs.
        hessian, grid = np.zeros((size, size)), self._grid
        for axis in self._rest[~self.spread[self._rest]]:
            hessian[:, axis] = change(axis)
            hessian[axis, grid] = hessian[grid, axis]
        for effect in grid.T:
            hessian[grid, effect[:, None]] = change(effect)[grid]
        kept, curvature = np.ix_(~self.spread, ~self.spread), np.eye(size)
        # Away from a mode the curvature may be negative; no shared unknown is left unbounded.
        scaled = positive(hessian[kept]) + np.diag(np.where(self._offset, 1e-3, 0.1))[kept]
        curvature[kept] = scaled / np.outer(self.unit, self.unit)[kept]
        return Transport.fitted(self._unknowns, curvature, y, target.at(y).gradient - precision @ y)
