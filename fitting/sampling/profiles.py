"""Profiles of the posterior: how it falls along one unknown when the others are free to follow."""

from collections.abc import Sequence

import numpy as np

from ...models import compiling
from .descent import descend
from .target import Target
from .warp import Profile

_MOST_STRIDES = 12


def profiles(target: Target, y: np.ndarray, root: np.ndarray, axes: Sequence[int]) -> list[Profile]:
    """Walk down each of `axes` from the mode y, whose covariance has the square root `root`."""
    covariance, mode = root @ root.T, target.at(y)

    def walk(job: tuple[int, int]) -> list[tuple[float, float]]:
        axis, sign = job
        along = covariance[axis] / np.sqrt(covariance[axis, axis])
        across = covariance - np.outer(along, along)
        here, stride, path = mode, sign * 1.2 * along, []
        for _ in range(_MOST_STRIDES):
            point = descend(target, target.at(here.y + stride), across, 8, 0.3)
            before, after = (
                np.sqrt(2 * max(p.potential - mode.potential, 0)) for p in (here, point)
            )
            if after - before > 3:
                stride = stride / 3
                continue
            path.append((point.y[axis], point.potential))
            if after > 3.6:
                break
            here, stride = point, (point.y - here.y) * min(2.0, 1.2 / max(after - before, 0.1))
        return path or [(mode.y[axis] + stride[axis], mode.potential + 8)]

    paths = compiling.in_parallel(walk, [(axis, sign) for axis in axes for sign in (-1, 1)])
    found = []
    for axis, down, up in zip(axes, paths[::2], paths[1::2], strict=True):
        values, potentials = np.array([*down[::-1], (mode.y[axis], mode.potential), *up]).T
        found.append((values, potentials))
    return found
