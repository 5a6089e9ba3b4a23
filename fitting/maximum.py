"""The maximum of the likelihood, or of the posterior's density, within the priors' bounds."""

from typing import Any, NamedTuple

import numpy as np

from ..models import Integral, compiling
from .emulation.emulation import Emulation
from .history import Setback
from .progress import Progress
from .refiner import TOO_COARSE, Checks, Outcome, Refiner
from .regression.experimenter import Experimenter
from .sampling.descent import descend
from .sampling.modes import prior_box
from .sampling.target import Target

_SAME_PEAK = 0.1
"""Nats."""


class Maximum(NamedTuple):
    """The highest peak that some starts led to."""

    y: np.ndarray
    log_likelihood: float
    reached: int
    """By how many starts."""


def climb(
    target: Target,
    emulation: Emulation | None,
    experimenter: Experimenter,
    finer: Integral,
    starts: np.ndarray,
    covariance: np.ndarray,
    prior: bool = False,
    evaluations: int = 100,
) -> Maximum:
    """With `prior`, of the posterior's density in natural units.

    The peak may lie outside an emulator's box, so the climb ends on the exact likelihood.
    """
    flat = target.through(prior_weights=np.array([0.0, prior]))
    peaks = compiling.in_parallel(
        lambda y: descend(flat, flat.at(y), covariance, evaluations, 2e-3), starts
    )
    heights = np.array([peak.potential for peak in peaks])
    best = int(heights.argmin())
    if emulation:
        flat = emulation.exact_target().framed_as(flat)
        ends = compiling.in_parallel(flat.at, [peaks[best].y, starts[best]])
        peaks[best] = descend(flat, min(ends, key=lambda p: p.potential), covariance, 100, 0.02)
    # Far from the posterior, the climb may have fed on the coarse likelihood's error.
    points = np.array([peaks[best].y, starts[best], starts[0]])
    totals = np.sum(compiling.in_parallel(finer.by_task, experimenter.each(points)), axis=1)
    stated = sum(experimenter.constrain(points).log_priors.values()) if prior else 0
    chosen = int(np.argmax(np.nan_to_num(totals + stated, nan=-np.inf)))
    reached = int(np.sum(heights < heights.min() + _SAME_PEAK))
    return Maximum(points[chosen], float(totals[chosen]), reached)


class Maximizer(Refiner):
    """Climbs at each resolution: from the posterior's modes, and from draws from the prior."""

    moves = False

    def maximize(self, progress: Progress, starts: int, prior: bool) -> tuple[Maximum, Checks]:
        self._starts, self._prior = starts, prior
        found: Any
        found, checks, _ = self._run(progress)
        return found.result, checks

    def _attempt(self, finer: Integral, last: bool) -> Outcome | Setback:
        if not (landscape := self._explore(finer, last)):
            return Setback(*TOO_COARSE)
        nearby = landscape.draw(self._rng)
        if not (accuracy := self._accuracy(finer, nearby)).enough and not last:
            return Setback(*TOO_COARSE)
        # An emulator holds only around the modes, which the exact likelihood has confirmed.
        pool = nearby if self._emulation else self._prior_draws
        starts = np.vstack([[mode.y for mode in landscape.modes], pool[: self._starts]])
        covariance = np.diag((prior_box(pool)[1] / 4) ** 2)
        where = self._target, self._emulation, self.experimenter, finer, starts, covariance
        best = climb(*where, self._prior, 150 + 30 * self._target.size)
        return Outcome(best, best.y, accuracy)
