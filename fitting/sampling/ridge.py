"""A distribution that follows a thin, curved ridge of the posterior, for jumps along it.

Where the data fix only a combination of parameters, no straight step stays on the ridge for long.
So the ridge is traced: at stations along one direction, the best point across it and its width.
"""

from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from ...models import compiling
from .descent import descend
from .modes import Mode
from .target import Target
from .transport import positive

_CURVED = 4.0
"""Nats lost on both sides of a straight step of 1.5 SDs, where a Gaussian loses 1.1."""
_MOST_STATIONS = 70
_DEPTH = 8.0
_MOST_TURNS, _AIMED = 4, 0.98
"""How often a direction is chosen, and the cosine at which a new one is no different."""


class _Station(NamedTuple):
    """The ridge's best point and cross-section at one position along it."""

    y: np.ndarray
    across: np.ndarray
    """[unknown, unknown − 1]: a square root of the covariance at a fixed position."""
    height: float
    """Minus the log of the posterior's mass at this position."""


class Ridge:
    """An invertible map from z, which is near standard normal on the ridge, to the unknowns y.

    z₀ sets the position t = direction · y. On all axes but one, y = centre(t) + root(t) z.
    """

    def __init__(self, direction: np.ndarray, unit: np.ndarray, stations: list[_Station]) -> None:
        self._direction, self._axis = direction, int(np.abs(direction * unit).argmax())
        self._rest = rest = np.delete(np.arange(len(unit)), self._axis)
        self._t = t = np.array([direction @ station.y for station in stations])
        self._centre = interpolate.CubicSpline(t, [station.y[rest] for station in stations])
        roots = np.array(
            [np.transpose(np.linalg.qr(station.across[rest].T, "r")) for station in stations]
        )
        roots *= np.sign(np.einsum("sii->si", roots))[:, None]
        widths = np.einsum("sii->si", roots)
        self._log_width = interpolate.make_interp_spline(t, np.log(widths), 1)
        self._shape = interpolate.make_interp_spline(t, roots / widths[..., None], 1)
        fine = np.interp(np.linspace(0, len(t) - 1, 8 * len(t)), np.arange(len(t)), t)
        density = special.softmax(-np.interp(fine, t, [station.height for station in stations]))
        mass = density * np.gradient(fine) + 1e-9 * np.ptp(t) / len(fine)
        z = special.ndtri((np.cumsum(mass) - mass / 2) / mass.sum())
        self._position = interpolate.make_interp_spline(z, fine, 1)
        self._quantile = interpolate.make_interp_spline(fine, z, 1)

    @classmethod
    def through(cls, target: Target, mode: Mode, unit: np.ndarray, always: bool) -> Ridge | None:
        """Along the direction that curves most; unless `always`, only if it curves sharply."""
        if len(unit) < 2:
            return None
        root = _tightened(target, mode.y, mode.root, unit, rounds=5)
        axes, widths, _ = np.linalg.svd(root / unit[:, None])
        steps = 1.5 * (axes * widths).T * unit
        ends = compiling.in_parallel(target.at, [*(mode.y + steps), *(mode.y - steps)])
        loss = np.reshape([end.potential - mode.potential for end in ends], (2, -1)).min(0)
        if loss[best := loss.argmax()] < _CURVED and not always:
            return None
        across = np.delete(steps, best, axis=0).T / 1.5
        direction = axes[:, best] / unit
        for turns_left in reversed(range(_MOST_TURNS)):
            stations = _trace(target, mode.y, steps[best], across, direction, unit)
            heights = np.array([station.height for station in stations])
            body = np.array([station.y for station in stations])[heights < heights.min() + _DEPTH]
            if len(body) < 5 or not turns_left:
                break
            tangents = np.diff(body, axis=0) / unit
            tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
            tips = tangents[list(np.divmod(np.argmin(tangents @ tangents.T), len(tangents)))]
            # A walk cannot pass where the ridge folds back on its direction. Aim between the
            # two tangents that differ most.
            between = tips.sum(0) / np.linalg.norm(tips.sum(0))
            if between @ (direction * unit) > _AIMED:
                break
            direction = between / unit
        return cls(direction, unit, stations) if len(stations) >= 5 else None

    def _section(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = np.clip(t, self._t[0], self._t[-1])
        centre = self._centre(inside) + self._centre(inside, 1) * (t - inside)[:, None]
        return centre, np.exp(self._log_width(inside))[..., None] * self._shape(inside)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """[point, unknown]"""
        centre, root = self._section(t := self._position(z[:, 0]))
        y = np.zeros(z.shape)
        y[:, self._rest] = centre + (root @ z[:, 1:, None])[..., 0]
        y[:, self._axis] = (t - y @ self._direction) / self._direction[self._axis]
        return y

    def inverse(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z, and log |dz/dy|: [point, unknown] and [point]."""
        centre, root = self._section(t := y @ self._direction)
        rest = np.linalg.solve(root, (y[:, self._rest] - centre)[..., None])[..., 0]
        log_slope = np.log(self._quantile(t, 1) * abs(self._direction[self._axis]))
        log_slope -= np.log(np.einsum("pii->pi", root)).sum(1)
        return np.column_stack([self._quantile(t), rest]), log_slope


def _tightened(
    target: Target, y: np.ndarray, root: np.ndarray, unit: np.ndarray, rounds: int
) -> np.ndarray:
    """The covariance's root within the span of `root`, from steps too short to feel the bend."""
    for _ in range(rounds):
        hessian = 50 * target.hessian_times(y, root.T / 50) @ root
        # No direction is taken to be much wider than the prior.
        scaled = root / unit[:, None]
        precision = positive(hessian) + scaled.T @ scaled / 3
        values, vectors = np.linalg.eigh(precision)
        root = root @ (vectors / np.sqrt(np.maximum(values, 1e-2))) @ vectors.T
    return root


def _station(target: Target, y: np.ndarray, across: np.ndarray, unit: np.ndarray) -> _Station:
    point = descend(target, target.at(y), across @ across.T, 30, 3e-3)
    across = _tightened(target, point.y, across, unit, rounds=1)
    volume = np.log(np.linalg.svd(across / unit[:, None], compute_uv=False)).sum()
    return _Station(point.y, across, point.potential - volume)


def _trace(
    target: Target,
    y: np.ndarray,
    step: np.ndarray,
    across: np.ndarray,
    direction: np.ndarray,
    unit: np.ndarray,
) -> list[_Station]:
    """Stations on both sides of `y`, in order along `direction`. `step` lies along the ridge."""
    step = step * np.sign(direction @ step)
    across = across - np.outer(step, direction @ across) / (direction @ step)
    start = _station(target, y, across, unit)
    back, ahead = compiling.in_parallel(
        lambda step: _walk(target, start, step, direction, unit), [-step / 20, step / 20]
    )
    return [*back[::-1], start, *ahead]


def _walk(
    target: Target, start: _Station, step: np.ndarray, direction: np.ndarray, unit: np.ndarray
) -> list[_Station]:
    """Stations beyond `start`, each foreseen from the last three, until the mass has died away."""
    path, stride = [start], direction @ step
    for _ in range(2 * _MOST_STATIONS):
        last, known = path[-1], np.array([station.y for station in path[-3:]])
        guess = last.y + step * stride / (direction @ step)
        if len(known) > 1:
            t = (known - last.y) @ direction / stride
            guess = np.polyfit(t, known, len(known) - 1).sum(0)
        miss = target.at(guess).potential - target.at(last.y).potential
        if abs(stride) < 1e-3 * abs(direction @ step):
            break
        if miss > 4:
            stride /= 2
            continue
        path.append(_station(target, guess, last.across, unit))
        if path[-1].height > min(s.height for s in path) + _DEPTH or len(path) > _MOST_STATIONS:
            break
        off = np.linalg.norm(np.linalg.lstsq(last.across, path[-1].y - guess)[0])
        stride *= np.clip((off + 1e-9) ** (-1 / 3), 0.6, 1.7)
        stride = np.clip(stride, -0.5, 0.5)
    return path[1:]
