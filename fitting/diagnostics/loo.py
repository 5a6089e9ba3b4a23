"""Leave-one-out predictive accuracy by Pareto-smoothed importance sampling, for all trials at once.

The method is that of ArviZ's `loo`, which the tests hold this to. ArviZ takes one trial at a time,
and stops at a trial whose likelihood no draw changes.
"""

import numpy as np
import pandas as pd
from scipy import special

_CHUNK = 2**21


def good_k(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / np.log10(draws), 0.7)


def information_criteria(best: float, unknowns: int, trials: int) -> dict[str, float]:
    """AIC = 2k − 2 log L and BIC = k log n − 2 log L, beside the `best` log-likelihood."""
    penalties = {"aic": 2 * unknowns, "bic": unknowns * np.log(trials)}
    return {"log_likelihood": best} | {name: cost - 2 * best for name, cost in penalties.items()}


def pointwise(log_likelihood: np.ndarray, efficiency: float = 1.0) -> pd.DataFrame:
    """For [draw, trial], each trial's elpd = log p(response | the other trials), in nats.

    `p` is its share of the effective number of parameters. `efficiency` is ESS over draws.
    """
    draws, trials = log_likelihood.shape
    tail = int(3 * np.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5
    width = max(1, _CHUNK // max(draws, 40 * tail))
    parts = [
        _chunk(np.array(log_likelihood[:, start : start + width].T, float, order="C"), tail)
        for start in range(0, trials, width)
    ]
    return pd.DataFrame(np.concatenate(parts), columns=["elpd", "p", "pareto_k"])


def _chunk(log_likelihood: np.ndarray, tail: int) -> np.ndarray:
    """[trial, 3] from [trial, draw]. A draw's weight is 1 / its likelihood."""
    draws = log_likelihood.shape[1]
    log_likelihood.partition(tail, axis=1)
    log_likelihood[:, :tail].sort(axis=1)
    least, most = log_likelihood[:, :1], log_likelihood.max(1, keepdims=True)
    weight = np.exp(np.maximum(least - log_likelihood, -700))
    heaviest, cutoff = weight[:, tail - 1 :: -1], weight[:, tail : tail + 1]
    with np.errstate(all="ignore"):
        k, scale = _pareto(heaviest - cutoff)
        quantiles = np.expm1(-k * np.log1p(-(np.arange(tail) + 0.5) / tail)) / k
    # Where the heaviest draws tie but for rounding, the weights are bounded and need no smoothing.
    tied = ~np.isfinite(k) | (cutoff > 1 - 1e-9)
    smoothed = np.where(tied, heaviest, np.minimum(cutoff + scale * quantiles, 1))
    total = smoothed.sum(1) + weight[:, tail:].sum(1)
    elpd = least[:, 0] + np.log(((smoothed / heaviest).sum(1) + draws - tail) / total)
    fitted = most[:, 0] + np.log(np.exp(log_likelihood - most).mean(1))
    bounded = cutoff > 0.01
    return np.column_stack([elpd, fitted - elpd, np.where(tied, np.where(bounded, 0, np.inf), k)])


def _pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, two of [trial, 1], of a generalized Pareto fitted to rising [trial, n].

    The posterior mean of θ = −k / scale over Zhang and Stephens's grid, with k then drawn
    slightly towards ½.
    """
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    quartile = excess[:, [int(n / 4 + 0.5) - 1]]
    theta = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-theta[..., None] * excess[:, None]).mean(-1)
    weight = special.softmax(n * (np.log(-theta / shapes) - shapes), axis=1)
    best = np.sum(weight * theta, axis=1, keepdims=True)
    k = np.log1p(-best * excess).mean(1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / best
