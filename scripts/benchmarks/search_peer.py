"""The field's method for variable-precision search: a simulated likelihood under PyVBMC.

Run by `search.py` in an environment that has PyVBMC. The priors are observerzoo's defaults.
Usage: python search_peer.py TRIALS.csv OUT.json [SEED]
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pyvbmc import VBMC
from scipy import special, stats

SAMPLES = 1000
DOUBLED = 2 * np.pi / 180
SCALE = 180 / 8
LOG_SIGMA, LOG_TAU = stats.norm(np.log(SCALE / 2), 1.5), stats.norm(np.log(8 / SCALE**2), 2.0)
PRIOR, LAPSE = stats.beta(4, 4), stats.beta(1, 10)

KAPPA = np.append(0, np.geomspace(1e-4, 1e6, 2000))
INFORMATION = KAPPA * special.i1e(KAPPA) / special.i0e(KAPPA)


def main(trials_file: str, out: str, seed: str = "0") -> None:
    trials = pd.read_csv(trials_file)
    rng = np.random.default_rng(int(seed))
    np.random.seed(int(seed))  # noqa: NPY002  (PyVBMC draws from the global generator)
    groups = [
        (rows[[f"stimulus_{i + 1}" for i in range(size)]].to_numpy() * DOUBLED, rows.response == 1)
        for size, rows in trials.groupby("set_size")
    ]

    def log_joint(theta: np.ndarray) -> tuple[float, float]:
        """The log joint density and its simulation SD. theta: log sigmas, log tau, two logits."""
        *log_sigmas, log_tau, logit_prior, logit_lapse = theta
        tau, prior, lapse = np.exp(log_tau), special.expit(logit_prior), special.expit(logit_lapse)
        total = LOG_SIGMA.logpdf(log_sigmas).sum() + LOG_TAU.logpdf(log_tau)
        total += PRIOR.logpdf(prior) + LAPSE.logpdf(lapse)
        total += np.log(prior * (1 - prior) * lapse * (1 - lapse))
        variance = 0.0
        for (stimuli, present), log_sigma in zip(groups, log_sigmas, strict=True):
            shape = np.exp(-2 * log_sigma) / tau
            precision = rng.gamma(shape, tau / DOUBLED**2, (SAMPLES, *stimuli.shape))
            kappa = np.interp(precision, INFORMATION, KAPPA)
            x = rng.vonmises(stimuli, kappa)
            ratio = np.exp(kappa * (np.cos(x) - 1)) / special.i0e(kappa)
            yes = np.mean(ratio.mean(-1) * prior > 1 - prior, axis=0)
            chance = lapse / 2 + (1 - lapse) * np.where(present, yes, 1 - yes)
            chance = np.maximum(chance, 1 / SAMPLES)
            total += np.log(chance).sum()
            variance += np.sum(yes * (1 - yes) / SAMPLES / chance**2)
        return total, np.sqrt(variance)

    count = len(groups)
    low = np.array([np.log(1.0)] * count + [np.log(0.01), -0.8, -5.5])
    high = np.array([np.log(15.0)] * count + [np.log(1.0), 0.8, -2.0])
    unbounded = np.full(len(low), np.inf)
    options = {"specify_target_noise": True, "display": "off"}
    vbmc = VBMC(log_joint, (low + high) / 2, -unbounded, unbounded, low, high, options=options)
    posterior, result = vbmc.optimize()
    draws = posterior.sample(20_000)[0]
    natural = np.column_stack([np.exp(draws[:, :-2]), special.expit(draws[:, -2:])])
    summary = {
        "mean": natural.mean(0).tolist(),
        "sd": natural.std(0).tolist(),
        "evaluations": int(result["func_count"]),
        "converged": bool(result["success_flag"]),
    }
    Path(out).write_text(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
