"""Hand-derived answers in NumPy and SciPy, sharing no code with the package."""

import numpy as np
import pandas as pd
from scipy import signal, special, stats

_KAPPA = np.geomspace(1e-12, 1e8, 20_000)
_INFORMATION = _KAPPA * special.i1e(_KAPPA) / special.i0e(_KAPPA)


def kappa(precision, period):
    information = np.maximum(precision * (period / (2 * np.pi)) ** 2, 1e-300)
    return np.exp(np.interp(np.log(information), np.log(_INFORMATION), np.log(_KAPPA)))


def ragged(rows):
    return pd.DataFrame([dict(enumerate(row)) for row in rows])


def table(displays, **columns):
    """Trials from lists of stimuli of any lengths."""
    trials = ragged(displays)
    return trials.rename(columns=lambda i: f"stimulus_{i + 1}").assign(**columns)


def sum_below_one(cdfs, bins=2**15):
    """P(Σ uᵢ ≤ 1) by convolving independent positive variables on a lattice."""
    edges = (np.arange(bins + 1) + 0.5) / bins
    total = np.array([1.0])
    for cdf in cdfs:
        total = signal.fftconvolve(total, np.diff(cdf(edges), prepend=0))[: bins + 1]
    return total[:-1].sum() + total[-1] / 2


def gaussian_search(stimuli, sigma, prior, target=0.0, distractor=10.0):
    """P("present") for one display. Each local log likelihood ratio is Gaussian."""
    stimuli, sigma = np.broadcast_arrays(np.asarray(stimuli, float), sigma)
    threshold = np.log(len(stimuli) * (1 - prior) / prior)
    means = (target - distractor) * (stimuli - (target + distractor) / 2) / sigma**2 - threshold
    sds = abs(target - distractor) / sigma
    cdfs = [
        lambda u, m=m, s=s: stats.norm.cdf(np.log(u), m, s) for m, s in zip(means, sds, strict=True)
    ]
    return 1 - sum_below_one(cdfs)


def uniform_search(stimuli, sigma, prior, period=180):
    """The same for von Mises noise and uniform distractors: L = exp(κ cos x) / I₀(κ)."""
    k, threshold = kappa(sigma**-2.0, period), len(stimuli) * (1 - prior) / prior
    x = np.linspace(0, np.pi, 100_001)
    middle, cdfs = (x[1:] + x[:-1]) / 2, []
    for s in np.multiply(stimuli, 2 * np.pi / period):
        mass = np.exp(k * (np.cos(middle - s) - 1)) + np.exp(k * (np.cos(middle + s) - 1))
        beyond = 1 - np.append(0, np.cumsum(mass)) / mass.sum()

        def cdf(u, beyond=beyond):
            cosine = 1 + np.log(u * threshold * special.i0e(k)) / k
            return np.interp(np.arccos(np.clip(cosine, -1, 1)), x, beyond)

        cdfs.append(cdf)
    return 1 - sum_below_one(cdfs)


def variable_precision_ratios(stimuli, sigma, tau, rng, samples, period=180):
    """Local log likelihood ratios, [sample, item]: uniform distractors, or 10 on a line."""
    precision = rng.gamma(sigma**-2.0 / tau, tau, (samples, len(stimuli))) + 1e-26
    if period is None:
        return -10 * (rng.normal(stimuli, precision**-0.5) - 5) * precision
    k = kappa(precision, period)
    x = rng.vonmises(np.multiply(stimuli, 2 * np.pi / period), k)
    return k * np.cos(x) - np.where(k < 1e-4, k * k / 4, k + np.log(special.i0e(k)))


def gaussian_classes(stimulus, sigma, prior, means, sds):
    """P(response 1) for two Gaussian classes, from the roots of the quadratic d(x)."""
    v0, v1 = np.square(sds) + sigma**2
    a = (1 / v0 - 1 / v1) / 2
    b = means[1] / v1 - means[0] / v0
    c = (means[0] ** 2 / v0 - means[1] ** 2 / v1 + np.log(v0 / v1)) / 2 + special.logit(prior)
    if a == 0:
        return stats.norm.cdf((b * stimulus + c) / (abs(b) * sigma))
    if b * b < 4 * a * c:
        return np.full(len(stimulus), float(a > 0))
    low, high = np.sort(np.roots([a, b, c]))
    inside = stats.norm.cdf(high, stimulus, sigma) - stats.norm.cdf(low, stimulus, sigma)
    return 1 - inside if a > 0 else inside


def common_source_ratio(x, sigma, spread):
    one = stats.multivariate_normal(cov=spread**2 + np.diag(sigma**2)).logpdf(x)
    return one - stats.norm.logpdf(x, 0, np.hypot(spread, sigma)).sum(-1)
