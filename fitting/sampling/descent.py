"""Downhill on a potential that may have kinks.

SciPy's line searches ask for the strong Wolfe condition and give up at a kink, tens of nats short
of the mode. BFGS with the weak condition steps across kinks and learns to run along them.
"""

from collections.abc import Callable

import numpy as np

from .target import Point, Target

_LONGEST = 3.0
_BISECTIONS = 14


def descend(
    target: Target,
    point: Point,
    covariance: np.ndarray,
    evaluations: int,
    tolerance: float,
    arrived: Callable[[Point], bool] = lambda _: False,
) -> Point:
    """BFGS within the span of `covariance`, a first guess at the inverse Hessian.

    Stops when three steps running promise less than `tolerance` nats, or one far less.
    """
    reach, small = _LONGEST * np.sqrt(np.abs(np.diag(covariance))) + 1e-12, 0
    while evaluations > 0 and not arrived(point):
        direction = -covariance @ point.gradient
        promise = -direction @ point.gradient
        small = small + 1 if promise < tolerance else 0
        if small == 3 or not promise > tolerance / 3:
            break
        direction /= max(1.0, np.abs(direction / reach).max())
        found, used = _line_search(target, point, direction)
        evaluations -= used
        if found is point:
            break
        step, change = found.y - point.y, found.gradient - point.gradient
        if (curvature := step @ change) > 0:
            along = covariance @ change
            half = np.outer(step / curvature, (1 + change @ along / curvature) * step / 2 - along)
            covariance = covariance + half + half.T
        point = found
    return point


def _line_search(target: Target, start: Point, direction: np.ndarray) -> tuple[Point, int]:
    """A point that is lower and less steep, and how many evaluations it took."""
    slope, best = direction @ start.gradient, start
    short, long, length = 0.0, np.inf, 1.0
    for used in range(1, _BISECTIONS + 1):
        point = target.at(start.y + length * direction)
        if point.potential > start.potential + 1e-4 * length * slope:
            long = length
        else:
            short, best = length, point
            if direction @ point.gradient >= 0.9 * slope or length >= 4:
                return best, used
        length = 2 * length if long == np.inf else (short + long) / 2 if short else long / 4
    return best, _BISECTIONS
