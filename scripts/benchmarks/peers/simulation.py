"""The field's method: a likelihood simulated in NumPy, under PyVBMC or PyBADS.

The priors are observerzoo's. Usage: simulation.py TRIALS.csv OUT search|sameness [bads]
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

SAMPLES = 1000
DOUBLED = 2 * np.pi / 180
SCALE = 180 / 8
LOG_SIGMA, LOG_TAU = stats.norm(np.log(SCALE / 2), 1.5), stats.norm(np.log(8 / SCALE**2), 2.0)
PRIOR, LAPSE = stats.beta(4, 4), stats.beta(1, 10)

KAPPA = np.append(0, np.geomspace(1e-4, 1e6, 2000))
INFORMATION = KAPPA * special.i1e(KAPPA) / special.i0e(KAPPA)
RNG = np.random.default_rng(0)
Observer = Callable[[np.ndarray, float], Iterator[np.ndarray]]
"""From the log widths and the prior, each set size's simulated rate of response 1."""


def search(displays: list[np.ndarray]) -> Observer:
    def rates(log_widths: np.ndarray, prior: float) -> Iterator[np.ndarray]:
        tau = np.exp(log_widths[-1])
        for stimuli, log_sigma in zip(displays, log_widths[:-1], strict=True):
            shape = np.exp(-2 * log_sigma) / tau
            precision = RNG.gamma(shape, tau / DOUBLED**2, (SAMPLES, *stimuli.shape))
            kappa = np.interp(precision, INFORMATION, KAPPA)
            x = RNG.vonmises(stimuli * DOUBLED, kappa)
            ratio = np.exp(kappa * (np.cos(x) - 1)) / special.i0e(kappa)
            yield np.mean(ratio.mean(-1) * prior > 1 - prior, axis=0)

    return rates


def sameness(displays: list[np.ndarray]) -> Observer:
    def rates(log_widths: np.ndarray, prior: float) -> Iterator[np.ndarray]:
        for stimuli in displays:
            x, n = (
                RNG.normal(stimuli, np.exp(log_widths[0]), (SAMPLES, *stimuli.shape)),
                stimuli.shape[1],
            )
            mean, scatter, d = x.mean(-1), n * x.var(-1), special.logit(prior)
            for sign, own in ((1, 0), (-1, 100)):
                within = np.exp(2 * log_widths[0]) + own
                whole = within + n * 900
                d = d - sign / 2 * (
                    scatter / within
                    + n * mean**2 / whole
                    + (n - 1) * np.log(within)
                    + np.log(whole)
                )
            yield np.mean(d > 0, axis=0)

    return rates


def main(file: str, out: str, task: str, tool: str = "vbmc") -> None:
    np.random.seed(0)  # noqa: NPY002  (both tools draw from the global generator)
    groups = list(pd.read_csv(file).groupby("set_size"))
    displays = [rows.filter(regex=r"^stimulus_\d").to_numpy()[:, :size] for size, rows in groups]
    observer, priors, box = sameness(displays), [stats.norm(1.5, 1)], [(1.0, 15.0)]
    if task == "search":
        observer, priors = search(displays), [LOG_SIGMA] * len(groups) + [LOG_TAU]
        box = box * len(groups) + [(0.01, 1.0)]
    low, high = np.vstack([np.log(box), [(-0.8, 0.8), (-5.5, -2.0)]]).T

    def log_likelihood(theta: np.ndarray) -> tuple[float, float]:
        """With its simulation SD. theta: log widths, then the logits of prior and lapse."""
        (prior, lapse), total, variance = special.expit(theta[-2:]), 0.0, 0.0
        for (_, rows), yes in zip(groups, observer(theta[:-2], prior), strict=True):
            chance = lapse / 2 + (1 - lapse) * np.where(rows.response == 1, yes, 1 - yes)
            chance = np.maximum(chance, 1 / SAMPLES)
            total += np.log(chance).sum()
            variance += np.sum(yes * (1 - yes) / SAMPLES / chance**2)
        return total, np.sqrt(variance) + 1e-3

    def log_joint(theta: np.ndarray) -> tuple[float, float]:
        (total, noise), (prior, lapse) = log_likelihood(theta), special.expit(theta[-2:])
        total += sum(one.logpdf(value) for one, value in zip(priors, theta, strict=False))
        total += PRIOR.logpdf(prior) + LAPSE.logpdf(lapse)
        return total + np.log(prior * (1 - prior) * lapse * (1 - lapse)), noise

    options = {"specify_target_noise": True, "display": "off"}
    if tool == "bads":
        from pybads import BADS

        def cost(theta: np.ndarray) -> tuple[float, float]:
            total, noise = log_likelihood(theta)
            return -total, noise

        options["uncertainty_handling"] = True
        found = (
            BADS(cost, (low + high) / 2, low - 3, high + 3, low, high, options=options).optimize().x
        )
    else:
        from pyvbmc import VBMC

        far = np.full(len(low), np.inf)
        posterior, _ = VBMC(
            log_joint, (low + high) / 2, -far, far, low, high, options=options
        ).optimize()
        found = posterior.sample(20_000)[0].mean(0)
    np.savetxt(Path(out) / "estimate.txt", found)


if __name__ == "__main__":
    main(*sys.argv[1:])
