"""The exact posterior density and its gradient, from code that was compiled for an emulator.

A trial depends on only a few parameter values, so forward differences in those give every trial's
gradient, however many unknowns there are. Nothing has to be compiled or differentiated for them.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ...models import compiling
from ..sampling.target import Point, Target


class Tangent(Target):
    """For searches, which use `at` and `potential`. Chains cannot move on it."""

    def __init__(self, target: Target, touching: Callable[[np.ndarray, bool], Any]) -> None:
        """`touching(y, slopes)` is a likelihood with the shapes of the `target`'s own.

        At the unknowns y it has the exact value, and if `slopes` the exact gradient.
        """
        vars(self).update(vars(target))
        self._touching = touching

    def at(self, y: np.ndarray) -> Point:
        return self._at(y, slopes=True)

    def potential(self, y: np.ndarray) -> float:
        return self._at(y, slopes=False).potential

    def _at(self, w: np.ndarray, slopes: bool) -> Point:
        local = copy.copy(self)
        local._likelihood = compiling.on_device(
            self._touching(self.natural(self._frame.warp(w)[0]), slopes)
        )
        return Target.at(local, w)
