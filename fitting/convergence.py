"""Sample until the diagnostics say that the draws can be trusted, or until the cap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .chains import Chains
from .progress import Progress

MOST_R_HAT = 1.01
LEAST_ESS = 400
ACCEPTANCE = (0.9, 0.96, 0.99, 0.998)
_FIRST_DRAWS = 800
_STRIDE = 50


class Diagnostics(NamedTuple):
    """Each is [quantity]."""

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray) -> "Diagnostics":
        """`draws` is [chain, draw, quantity]."""
        from arviz_stats.base import array_stats  # slow to import

        axes = {"chain_axis": 0, "draw_axis": 1}
        # ArviZ's versions differ in which tails they report, so both pairs must pass.
        tails = [array_stats.ess(draws, method="tail", prob=(p, 1 - p), **axes) for p in (0.05, 0.11)]
        return cls(array_stats.ess(draws, **axes), np.minimum(*tails), array_stats.rhat(draws, **axes))

    @property
    def least_ess(self) -> float:
        return float(np.minimum(self.ess_bulk, self.ess_tail).min())

    @property
    def passed(self) -> bool:
        return bool(self.r_hat.max() <= MOST_R_HAT and self.least_ess >= LEAST_ESS)


def warm_up(chains: Chains) -> None:
    chains.warm_up(ACCEPTANCE[0])


def sample(
    chains: Chains, reported: Callable[[np.ndarray], np.ndarray], most: int, progress: Progress
) -> None:
    """Run `chains` to convergence of the `reported` quantities, with at most `most` draws each.

    A divergence discards the draws and starts again with smaller steps, three times at most.
    """
    first = min(most, max(100, _FIRST_DRAWS // chains.count))
    length, attempt = first, 0
    while True:
        retry = attempt + 1 < len(ACCEPTANCE)
        while chains.length < length and not (retry and chains.diverged):
            chains.extend(min(_STRIDE, length - chains.length))
            progress.count("Sampling", chains.length, length)
        if retry and chains.diverged:
            length, attempt = first, attempt + 1
            progress.tell("A chain diverged: starting again with smaller steps")
            chains.retune(ACCEPTANCE[attempt], effort=1 + attempt)
            continue
        diagnostics = Diagnostics.of(reported(chains.draws))
        if diagnostics.passed or length == most:
            return
        growth = np.clip(np.nan_to_num(1.05 * LEAST_ESS / diagnostics.least_ess), 1.15, 2)
        length = min(most, int(length * growth))
