"""A monotone change of each unknown that makes its marginal posterior nearly standard normal.

A noise level that may be negligible has a long flat tail on one side and a wall on the other. No
single step size suits both, but after this change one does.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

Profile = tuple[np.ndarray, np.ndarray]
"""Rising values of one unknown, and the least potential at each."""

_KNOTS = np.linspace(-2.5, 2.5, 6)
_SHARPNESS = 2.5
_QUANTILES = np.linspace(-3.2, 3.2, 33)


def gaussian(centre: float, sd: float) -> Profile:
    z = np.linspace(-4, 4, 9)
    return centre + sd * z, z**2 / 2


def _basis(w: Any, xp: Any) -> tuple[Any, Any]:
    """Smooth ramps, each rising between two knots, and their slopes: two of [..., knot + 1]."""
    past = _SHARPNESS * (w[..., None] - _KNOTS)
    ramps = xp.concatenate([w[..., None], xp.logaddexp(past, 0) / _SHARPNESS], axis=-1)
    slopes = xp.concatenate([xp.ones_like(w[..., None]), (1 + xp.tanh(past / 2)) / 2], axis=-1)
    between = np.eye(len(_KNOTS) + 1) - np.eye(len(_KNOTS) + 1, k=-1)
    return ramps @ between, slopes @ between


class Warp(NamedTuple):
    """y = centre + Σ slope × ramp(w), for each unknown."""

    centre: np.ndarray
    slopes: np.ndarray
    """[unknown, knot + 1]"""

    @classmethod
    def identity(cls, size: int) -> Warp:
        return cls(np.zeros(size), np.ones((size, len(_KNOTS) + 1)))

    @classmethod
    def matching(cls, profiles: list[Profile]) -> Warp:
        ramps, fitted = _basis(_QUANTILES, np)[0], []
        weight = np.exp(-(_QUANTILES**2) / 5)
        for values, fall in profiles:
            y = np.linspace(values[0], values[-1], 2000)
            root = np.sign(values - values[fall.argmin()]) * np.sqrt(2 * (fall - fall.min()))
            mass = np.cumsum(np.exp(-(np.interp(y, values, root) ** 2) / 2))
            quantiles = np.interp(special.ndtr(_QUANTILES), mass / mass[-1], y)
            least = np.gradient(quantiles, _QUANTILES).min() / 1.5
            design = np.column_stack([np.ones(len(ramps)), ramps]) * weight[:, None]
            bounds = np.array([-np.inf, *[least] * ramps.shape[1]]), np.inf
            fitted.append(optimize.lsq_linear(design, quantiles * weight, bounds, method="bvls").x)
        return cls(np.array(fitted)[:, 0], np.array(fitted)[:, 1:])

    def __call__(self, w: Any, xp: Any = np) -> tuple[Any, Any]:
        """y and dy/dw, both [..., unknown]."""
        ramps, slopes = _basis(w, xp)
        return self.centre + (ramps * self.slopes).sum(-1), (slopes * self.slopes).sum(-1)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """The w of one vector y."""
        grid = np.sinh(np.linspace(-9, 9, 3001))
        images = self(np.repeat(grid[:, None], len(y), axis=1))[0]
        return np.array(
            [np.interp(value, image, grid) for value, image in zip(y, images.T, strict=True)]
        )
