"""Close an emulator's box in on the posterior, and compare it with the exact likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...models import Integral, compiling, design
from ..regression.experimenter import Experimenter
from ..sampling.modes import Landmarks, Landscape
from ..sampling.target import Target
from .emulator import Box, Emulator, EmulatorFitter
from .tangent import Tangent

_ROUNDS = 10
_MARGIN = 0.3
_SLACK = 3.0
_MOST_SHRINKAGE = 5.0
_STEP = 0.002
"""Of a forward difference, in widths of the box."""

_per_slot = compiling.jit(Emulator.per_slot)


class Emulation:
    """An emulator of one integral, with the box that it holds in and the target that it makes."""

    def __init__(
        self,
        experimenter: Experimenter,
        exact: Integral,
        fitter: EmulatorFitter,
        start: Box | np.ndarray,
        moves: bool,
    ) -> None:
        """`start` is the first box, or draws from the prior for it to span."""
        self.experimenter, self._exact, self.fitter, self._moves = (
            experimenter,
            exact,
            fitter,
            moves,
        )
        self.has_gaps = False
        """Whether the likelihood gave up anywhere, as it does on too many crossings."""
        self.box = start if isinstance(start, dict) else self._span(start, 0.02)
        self.target = Target(experimenter.unknowns, fitter.fit(self.box, None), moves)

    @classmethod
    def of(
        cls,
        experimenter: Experimenter,
        exact: Integral,
        domains: Any,
        start: np.ndarray,
        moves: bool,
    ) -> Emulation | None:
        """None if a trial depends on too many parameters."""
        free = {name: domains[name] for name in exact.index if name not in exact.fixed}
        fitter = EmulatorFitter(free, exact.index, exact.fixed, exact.kinds, exact.continuous)
        return cls(experimenter, exact, fitter, start, moves) if fitter.suitable else None

    def on(self, exact: Integral) -> Emulation:
        """Of another resolution, starting from the present box."""
        return Emulation(self.experimenter, exact, self.fitter, self.box, self._moves)

    def _span(self, draws: np.ndarray, tail: float) -> Box:
        levels = self.experimenter.levels(draws.reshape(-1, draws.shape[-1]))
        with np.errstate(divide="ignore"):
            linked = self.fitter.on_link(levels)
        return {
            n: np.quantile(np.clip(v, -1e300, 1e300), [tail, 1 - tail], axis=0)
            for n, v in linked.items()
        }

    def refit(self) -> None:
        def watched(levels: design.Levels) -> np.ndarray:
            values = self._exact.log_likelihood(levels)
            if np.isnan(values).any():
                self.has_gaps = True
            return values

        self.emulator = self.fitter.fit(self.box, watched)
        self.target.replace(self.emulator)

    def weigh(
        self, levels: design.Levels, rng: np.random.Generator | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """log(exact / emulated likelihood), then exact log-likelihoods and replicates, [trial]."""
        exact, replicated = self._exact.pointwise(levels, rng)
        emulated = np.sum(self.emulator.count * np.asarray(_per_slot(self.emulator, levels)))
        if np.isnan(exact).any():
            self.has_gaps = True
        gap = float(exact.sum() - emulated)
        return -np.inf if np.isnan(gap) else gap, exact, replicated

    def log_weights(self, y: np.ndarray) -> np.ndarray:
        """[point] for [point, unknown]."""
        return np.array(
            [w for w, *_ in compiling.in_parallel(self.weigh, self.experimenter.each(y))]
        )

    def exact_target(self) -> Tangent:
        """The exact posterior, inside the box or out, for searches."""
        steps = {name: _STEP * np.ptp(ends, 0) for name, ends in self.box.items()}

        def touching(y: np.ndarray, slopes: bool) -> Emulator:
            (levels,) = self.experimenter.each(y[None])
            with np.errstate(all="ignore"):
                linked = self.fitter.on_link(levels)
                box = {n: linked[n] + np.array([-step, step]) for n, step in steps.items()}
                exact, guess = self._exact.log_likelihood, self.emulator.guess
                return self.fitter.tangent(box, exact, guess, slopes)

        return Tangent(self.target, touching)

    def close_in(
        self,
        survey: Callable[[Target], Landscape],
        rng: np.random.Generator,
        landmarks: Landmarks | None,
    ) -> Landscape:
        """The emulator's modes, with the box at rest around them and any `landmarks`."""
        held = [landmarks.points, landmarks.around] if landmarks else []
        for done in range(_ROUNDS + 1):
            self.refit()
            landscape = survey(self.target)
            # Gaussians around the modes say enough while the box is still far too wide.
            if done == _ROUNDS or not self._move(np.vstack([landscape.draw(rng), *held])):
                break
        return landscape

    def cover(self, landmarks: Landmarks) -> None:
        """Put the box around the `landmarks`."""
        span = self._span(np.vstack([landmarks.points, landmarks.around]), 0.0)
        self.box = {n: v + np.outer([-_MARGIN, _MARGIN], np.ptp(v, 0)) for n, v in span.items()}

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
