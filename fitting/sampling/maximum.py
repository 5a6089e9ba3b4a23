"""The maximum of the likelihood alone, for AIC and BIC."""

from typing import NamedTuple

import numpy as np

from ..problem import Evaluator
from ..quantities import Quantities
from .chains import Chains
from .descent import descend
from .target import Target, in_parallel


class Maximum(NamedTuple):
    y: np.ndarray
    log_likelihood: float


def maximum(target: Target, chains: Chains, quantities: Quantities, exact: Evaluator) -> Maximum:
    """Climb from each chain's best draw, within the priors' bounds."""
    flat, draws = target.through(prior_weight=np.zeros(())), chains.draws
    starts = draws[np.arange(len(draws)), chains.statistics["lp"].argmax(1)]
    covariance = np.atleast_2d(np.cov(draws.reshape(-1, target.size).T))
    peaks = in_parallel(lambda y: descend(flat, flat.at(y), covariance, 100, 2e-3), starts)
    best = int(np.argmin([peak.potential for peak in peaks]))
    # Far from the posterior, the climb may have fed on the coarse likelihood's error.
    points = np.array([peaks[best].y, starts[best]])
    totals = np.sum(in_parallel(exact.log_likelihood, quantities.each(points)), axis=1)
    chosen = int(not totals[0] >= totals[1])
    return Maximum(points[chosen], float(totals[chosen]))
