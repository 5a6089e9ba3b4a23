"""Close an emulator's box in on the posterior, and warm up chains on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...models.compiling import jit
from ...models.design import Levels
from ..problem import Evaluator, Problem
from . import convergence
from .chains import Chains
from .emulator import Box, Emulator, Workshop
from .modes import Landscape
from .target import Target

_ROUNDS = 10
_MARGIN = 0.3
_SLACK = 3.0
_MOST_SHRINKAGE = 5.0

_per_slot = jit(Emulator.per_slot)


class Emulation:
    def __init__(
        self, problem: Problem, exact: Evaluator, workshop: Workshop, start: "Box | np.ndarray"
    ) -> None:
        """`start` is the first box, or draws from the prior for it to span."""
        self._problem, self._exact, self.workshop = problem, exact, workshop
        self.has_gaps = False
        """Whether the likelihood gave up anywhere, as it does on too many crossings."""
        self.box = start if isinstance(start, dict) else self._span(start, 0.02)
        self.target = Target(problem.unknowns, workshop.fit(self.box, None))

    @classmethod
    def of(cls, problem: Problem, exact: Evaluator, level: int, start: Any) -> "Emulation | None":
        """None if a trial depends on too many parameters."""
        _, kind = exact.likelihood.kinds()
        design = problem.experiment.design
        workshop = Workshop(problem.unknowns, design, kind, problem.discrete, level)
        return cls(problem, exact, workshop, start) if workshop.suitable else None

    def _span(self, draws: np.ndarray, tail: float) -> Box:
        levels = self._problem.quantities.levels(draws.reshape(-1, draws.shape[-1]))
        with np.errstate(divide="ignore"):
            linked = self.workshop.on_link(levels)
        return {
            n: np.quantile(np.clip(v, -1e300, 1e300), [tail, 1 - tail], axis=0)
            for n, v in linked.items()
        }

    def refit(self) -> None:
        def watched(levels: Levels) -> np.ndarray:
            values = self._exact.log_likelihood(levels)
            if np.isnan(values).any():
                self.has_gaps = True
            return values

        self.emulator = self.workshop.fit(self.box, watched)
        self.target.replace(self.emulator)

    def per_trial(self, levels: Levels) -> np.ndarray:
        """The emulator's log-likelihood: [trial]."""
        return np.asarray(_per_slot(self.emulator, levels)).ravel()[self.workshop.slot]

    def close_in(
        self, survey: Callable[[Target], Landscape], count: int, rng: np.random.Generator
    ) -> Chains:
        """Warmed-up chains, with the box at rest around them."""
        for _ in range(_ROUNDS):
            self.refit()
            landscape = survey(self.target)
            # Gaussians around the modes say enough while the box is still far too wide.
            if not self._move(landscape.draw(rng)):
                break
        else:
            self.refit()
        chains = Chains(landscape, count, rng)
        convergence.warm_up(chains)
        return chains

    def outgrown(self, draws: np.ndarray) -> bool:
        """If more than one draw in a hundred lies outside the box, widen it and refit."""
        inner, grown = self._span(draws, 0.01), False
        for name, (low, high) in self._span(draws, 0.0).items():
            box = self.box[name]
            outside = np.array([inner[name][0] < box[0], inner[name][1] > box[1]])
            self.box[name] = np.where(
                outside, [low - (high - low) / 5, high + (high - low) / 5], box
            )
            grown |= bool(outside.any())
        if grown:
            self.refit()
        return grown

    def _move(self, draws: np.ndarray) -> bool:
        """Move the box to the draws, unless it holds them and is not far too wide."""
        inner, moved, boxes = self._span(draws, 0.25), False, {}
        for name, (low, high) in self._span(draws, 0.0).items():
            box, width = self.box[name], np.ptp(self.box[name], 0)
            wanted = (high - low) * (1 + 2 * _MARGIN)
            # A crude emulator's posterior may be off by many of its own widths, so shrink gently.
            half = np.maximum(wanted, width / _MOST_SHRINKAGE) / 2
            boxes[name] = (low + high) / 2 + np.array([-half, half])
            moved |= bool(
                np.any(
                    (width > _SLACK * wanted)
                    | (inner[name][0] < box[0])
                    | (inner[name][1] > box[1])
                )
            )
        if moved:
            self.box = boxes
        return moved
