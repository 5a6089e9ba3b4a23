"""Adler and Ma's task A by a hand-derived likelihood, at nutpie's defaults: TRIALS.csv OUT."""

import sys
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import pandas as pd
import pymc as pm

trials = pd.read_csv(sys.argv[1])
subject, subjects = pd.factorize(trials["subject"])
level, stimulus = trials["difficulty"].to_numpy() - 1, trials["stimulus"].to_numpy()


def offsets(name: str) -> Any:
    """Centred, as suits 2,000 trials a subject."""
    return pm.Normal(f"{name}_offset", 0, pm.HalfNormal(f"{name}_sd", 1), shape=len(subjects))


with pm.Model():
    sigma = pm.LogNormal("sigma", np.log(np.sqrt(41) / 2), 1.5, shape=6)[level]
    odds, lapse = pm.math.logit(pm.Beta("prior", 4, 4)), pm.Beta("lapse", 1, 10)
    if len(subjects) > 1:
        sigma, odds = (
            sigma * pm.math.exp(offsets("sigma"))[subject],
            odds + offsets("prior")[subject],
        )
    yes = pm.math.invprobit((stimulus + odds * (sigma**2 + 25) / 8) / sigma)
    pm.Bernoulli("response", yes + lapse * (0.5 - yes), observed=trials["response"])
    draws = pm.sample(chains=4, nuts_sampler="nutpie", random_seed=0, progressbar=False)
summary = arviz.summary(draws)
(Path(sys.argv[2]) / "ess.txt").write_text(str(summary[["ess_bulk", "ess_tail"]].min().min()))
