"""Find the posterior's modes from many starts, and a Gaussian that fits each."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from .target import Point, Target, in_parallel

_FIRST_STARTS = 6
_MORE_STARTS = 40
_SCAN = np.sinh(np.linspace(-1.6, 1.6, 12)) * 1.3
_MOST_STRIDES = 12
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

    A few starts settle an easy posterior. If they disagree, or if a scan along any unknown shows a
    second valley, many more follow, until no scan around the best mode finds a better one.
    """
    low, centre, high = np.quantile(prior_draws, [0.16, 0.5, 0.84], axis=0)
    unit = (high - low) / 2

    def climb(y: np.ndarray) -> Point:
        def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
            point = target.at(centre + unit * u)
            return point.potential, point.gradient * unit

        bounds = [(-12, 12)] * len(y)
        options = {"maxfun": 100 + 20 * len(y), "ftol": 1e-7, "gtol": 0.02, "maxcor": 20}
        found = optimize.minimize(
            objective, (y - centre) / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return target.at(centre + unit * found.x)

    def valleys(job: tuple[Point, int]) -> list[np.ndarray]:
        best, axis = job
        values = np.sort(np.append(centre[axis] + unit[axis] * _SCAN, best.y[axis]))
        line = np.where(np.arange(len(unit)) == axis, values[:, None], best.y)
        height = np.array([np.inf, *(target.at(y).potential for y in line), np.inf])
        lowest = (height[1:-1] < height[:-2]) & (height[1:-1] < height[2:])
        return list(line[lowest & (values != best.y[axis])])

    candidates = sorted(in_parallel(target.at, [centre, *prior_draws[:24]]), key=_height)
    peaks = in_parallel(climb, [point.y for point in candidates[: 2 * _FIRST_STARTS : 2]])
    if not any(peak.gradient.any() or peak.potential < 1e11 for peak in peaks):
        raise ValueError("No parameter values make these responses possible. Check the priors.")
    searched = False
    for _ in range(6):
        best = min(peaks, key=_height)
        starts = sum(in_parallel(valleys, [(best, axis) for axis in range(len(unit))]), [])
        if not searched and (starts or max(map(_height, peaks)) > best.potential + 0.3):
            searched = True
            near = best.y + unit * rng.normal(size=(_MORE_STARTS // 2, len(unit))) / 2
            starts += [*near, *prior_draws[24 : 24 + _MORE_STARTS // 2]]
        peaks += in_parallel(climb, starts)
        if min(map(_height, peaks)) > best.potential - 0.1:
            break
    return _distinct(target, sorted(peaks, key=_height), unit)


def _height(point: Point) -> float:
    return point.potential


def _distinct(target: Target, peaks: list[Point], unit: np.ndarray) -> list[Mode]:
    modes: list[Mode] = []
    for peak in peaks:
        if peak.potential > peaks[0].potential + 2 * _NEGLIGIBLE:
            break
        if not any(mode.distance(peak.y) < 1.5 for mode in modes):
            modes.append(Mode(peak.y, peak.potential, _covariance_root(target, peak.y, unit)))
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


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
