"""R-hat and effective sample sizes, and the values that they must reach."""

from typing import NamedTuple

import numpy as np

MOST_R_HAT = 1.01
LEAST_ESS = 400


class Diagnostics(NamedTuple):
    """ArviZ's measures of convergence, each [quantity]."""

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    r_hat: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray) -> Diagnostics:
        """`draws` is [chain, draw, quantity]."""
        from arviz_stats.base import array_stats  # slow to import

        axes = {"chain_axis": 0, "draw_axis": 1}
        # Stan's tails and ArviZ's, so that a check with either passes.
        tails = [
            array_stats.ess(draws, method="tail", prob=(p, 1 - p), **axes) for p in (0.05, 0.11)
        ]
        return cls(
            array_stats.ess(draws, **axes), np.minimum(*tails), array_stats.rhat(draws, **axes)
        )

    @property
    def least_ess(self) -> float:
        return float(np.minimum(self.ess_bulk, self.ess_tail).min())

    def reach(self, ess: int) -> bool:
        return bool(self.r_hat.max() <= MOST_R_HAT and self.least_ess >= ess)
