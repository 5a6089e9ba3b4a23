"""The maximum of the likelihood alone, for AIC and BIC."""

from typing import NamedTuple

import numpy as np

from ..problem import Evaluator
from ..quantities import Quantities
from .chains import Chains
from .descent import descend
from .resampling import Resampled
from .target import Target, in_parallel


class Maximum(NamedTuple):
    y: np.ndarray
    log_likelihood: float


def maximum(
    target: Target,
    chains: Chains | Resampled,
    quantities: Quantities,
    exact: Evaluator,
    unemulated: Target | None = None,
) -> Maximum:
    """Climb from each chain's most likely draw, within the priors' bounds.

    The peak may lie outside an emulator's box, so the climb ends on the `unemulated` target.
    """
    flat, draws = target.through(prior_weight=np.zeros(())), chains.draws
    # The prior may favour one mode and the likelihood another.
    log_likelihood = chains.statistics["lp"] - quantities.constrain(draws)[2]
    starts = draws[np.arange(len(draws)), log_likelihood.argmax(1)]
    covariance = np.atleast_2d(np.cov(draws.reshape(-1, target.size).T))
    peaks = in_parallel(lambda y: descend(flat, flat.at(y), covariance, 100, 2e-3), starts)
    best = int(np.argmin([peak.potential for peak in peaks]))
    if unemulated:
        flat = unemulated.framed_as(flat)
        start = min(in_parallel(flat.at, [peaks[best].y, starts[best]]), key=lambda p: p.potential)
        peaks[best] = descend(flat, start, covariance, 100, 0.02)
    # Far from the posterior, the climb may have fed on the coarse likelihood's error.
    points = np.array([peaks[best].y, starts[best]])
    totals = np.sum(in_parallel(exact.log_likelihood, quantities.each(points)), axis=1)
    chosen = int(not totals[0] >= totals[1])
    return Maximum(points[chosen], float(totals[chosen]))
