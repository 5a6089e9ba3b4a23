"""Find the posterior's modes from many starts, and a Gaussian that fits each."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from .target import Point, Target, in_parallel

_FIRST_STARTS = 6
_MORE_STARTS = 40
_SCAN = np.sinh(np.linspace(-1.6, 1.6, 12)) * 1.3
_MOST_ROUNDS = 6
_MOST_STRIDES = 12
_RIVAL = 50.0
_NEGLIGIBLE = 9.0
"""Nats below the best mode at which another is left out."""


class Mode(NamedTuple):
    y: np.ndarray
    potential: float
    root: np.ndarray
    """A square root of the covariance."""

    @property
    def log_mass(self) -> float:
        return np.linalg.slogdet(self.root)[1] - self.potential

    def distance(self, y: np.ndarray) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, y - self.y)))


def find_modes(target: Target, prior_draws: np.ndarray, rng: np.random.Generator) -> list[Mode]:
    """Every mode that carries weight, heaviest first.

    A few starts settle an easy posterior. If they, or a scan along any unknown, find a second
    mode, many more follow, until no scan around the best mode finds a better one.
    """
    search = _Search(target, prior_draws)
    starts = [p.y for p in sorted(in_parallel(target.at, [search.centre, *prior_draws[:15]]), key=_height)]
    search.climb_from(starts[:2])
    if not search.modes:
        raise ValueError("No parameter values make these responses possible. Check the priors.")
    search.climb_from(starts[2 : 2 * _FIRST_STARTS : 2])
    widened = False
    for _ in range(_MOST_ROUNDS):
        best = search.best
        search.climb_from(search.valleys(best))
        if search.rivals and not widened:
            widened = True
            near = best.y + search.unit * rng.normal(size=(_MORE_STARTS // 2, len(best.y))) / 2
            search.climb_from([*near, *prior_draws[-_MORE_STARTS // 2 :]])
        if search.best is best:
            break
    modes = sorted(search.modes, key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _height(point: Point | Mode) -> float:
    return point.potential


class _Search:
    def __init__(self, target: Target, prior_draws: np.ndarray) -> None:
        low, self.centre, high = np.quantile(prior_draws, [0.16, 0.5, 0.84], axis=0)
        self._target, self.unit = target, (high - low) / 2
        self.modes: list[Mode] = []
        self.rivals = False
        """Whether a second mode has been seen within `_RIVAL` nats of the best."""

    @property
    def best(self) -> Mode:
        return min(self.modes, key=_height)

    def _is_known(self, y: np.ndarray, potential: float) -> bool:
        return any(mode.distance(y) < 2 and potential > mode.potential - 0.5 for mode in self.modes)

    def climb_from(self, starts: list[np.ndarray]) -> None:
        for peak in sorted(in_parallel(self._climb, starts), key=_height):
            if not peak.gradient.any() or self._is_known(peak.y, peak.potential):
                continue
            gap = peak.potential - self.best.potential if self.modes else 0
            self.rivals |= gap < _RIVAL and any(m.distance(peak.y) >= 2 for m in self.modes)
            if gap < 2 * _NEGLIGIBLE:
                self.modes = [mode for mode in self.modes if mode.distance(peak.y) >= 2]
                self.modes.append(Mode(peak.y, peak.potential, _covariance_root(self._target, peak.y, self.unit)))

    def _climb(self, start: np.ndarray) -> Point:
        def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
            point = self._target.at(start + self.unit * u)
            return point.potential, point.gradient * self.unit

        def stop_if_known(intermediate_result: optimize.OptimizeResult) -> None:
            if self._is_known(start + self.unit * intermediate_result.x, np.inf):
                raise StopIteration

        reach = (self.centre - start) / self.unit
        found = optimize.minimize(
            objective,
            0 * start,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(reach - 12, reach + 12),
            callback=stop_if_known,
            options={"maxfun": 150 + 25 * len(start), "ftol": 1e-9, "gtol": 0.1, "maxcor": 20},
        )
        return self._target.at(start + self.unit * found.x)

    def valleys(self, mode: Mode) -> list[np.ndarray]:
        """Other low points on the line through `mode` along each unknown, across its prior."""

        def along(axis: int) -> list[np.ndarray]:
            values = np.sort(np.append(self.centre[axis] + self.unit[axis] * _SCAN, mode.y[axis]))
            line = np.where(np.arange(len(mode.y)) == axis, values[:, None], mode.y)
            height = np.array([np.inf, *(self._target.at(y).potential for y in line), np.inf])
            lowest = (height[1:-1] < height[:-2]) & (height[1:-1] < height[2:])
            return list(line[lowest & (values != mode.y[axis])])

        return sum(in_parallel(along, range(len(mode.y))), [])


def _covariance_root(target: Target, y: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """From differences of gradients, the second time over half a posterior SD to span any kink."""
    steps = np.diag(0.01 * unit)
    for _ in range(2):
        points = in_parallel(target.at, [*(y + steps.T), *(y - steps.T)])
        ahead, behind = np.array([point.gradient for point in points]).reshape(2, len(y), -1)
        hessian = np.linalg.solve(steps.T, (ahead - behind) / 2) * np.outer(unit, unit)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        # No direction is taken to be wider than the prior.
        root = unit[:, None] * (vectors / np.sqrt(np.maximum(np.abs(values), 1.0)) @ vectors.T)
        steps = root / 2
    return root


def profiles(target: Target, mode: Mode) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each unknown, values on both sides of the mode and the least potential at each."""
    covariance = mode.root @ mode.root.T

    def walk(job: tuple[int, int]) -> list[tuple[float, float]]:
        axis, sign = job
        along = covariance[axis] / np.sqrt(covariance[axis, axis])
        across = covariance - np.outer(along, along)
        here, stride, path = target.at(mode.y), sign * 1.2 * along, []
        for _ in range(_MOST_STRIDES):
            point = _relax(target, target.at(here.y + stride), across)
            before, after = (np.sqrt(2 * max(p.potential - mode.potential, 0)) for p in (here, point))
            if after - before > 3:
                stride = stride / 3
                continue
            path.append((point.y[axis], point.potential))
            if after > 3.6:
                break
            here, stride = point, (point.y - here.y) * min(2.0, 1.2 / max(after - before, 0.1))
        return path or [(mode.y[axis] + stride[axis], mode.potential + 8)]

    paths = in_parallel(walk, [(axis, sign) for axis in range(len(mode.y)) for sign in (-1, 1)])
    found = []
    for axis, (down, up) in enumerate(zip(paths[::2], paths[1::2], strict=True)):
        values, potentials = np.array([*down[::-1], (mode.y[axis], mode.potential), *up]).T
        found.append((values, potentials))
    return found


def _relax(target: Target, point: Point, covariance: np.ndarray) -> Point:
    """A few quasi-Newton steps downhill, within the span of `covariance`."""
    damping = 1.0
    for _ in range(6):
        step = -damping * covariance @ point.gradient
        if -step @ point.gradient < 0.15 * damping:
            break
        trial = target.at(point.y + step)
        change = trial.gradient - point.gradient
        if trial.potential < point.potential + 10 and step @ change > 0:
            turn = np.eye(len(step)) - np.outer(step, change) / (step @ change)
            covariance = turn @ covariance @ turn.T + np.outer(step, step) / (step @ change)
        if trial.potential < point.potential:
            point, damping = trial, 1.0
        else:
            damping /= 2
    return point
