"""Adler and Ma's task A by a hand-derived likelihood, at NumPyro's defaults: TRIALS.csv OUT."""

import sys
from pathlib import Path

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.special import logit, ndtr

numpyro.set_host_device_count(4)
trials = pd.read_csv(sys.argv[1])
subject, subjects = pd.factorize(trials["subject"])
level, stimulus = trials["difficulty"].to_numpy() - 1, trials["stimulus"].to_numpy()


def offsets(name: str) -> jax.Array:
    """Centred, as suits 2,000 trials a subject."""
    spread = numpyro.sample(f"{name}_sd", dist.HalfNormal(1))
    return jnp.asarray(
        numpyro.sample(f"{name}_offset", dist.Normal(0, spread).expand([len(subjects)]))
    )


def model() -> None:
    prior = dist.LogNormal(np.log(np.sqrt(41) / 2), 1.5).expand([6])
    sigma = jnp.asarray(numpyro.sample("sigma", prior))[level]
    odds, lapse = (
        logit(numpyro.sample("prior", dist.Beta(4, 4))),
        numpyro.sample("lapse", dist.Beta(1, 10)),
    )
    if len(subjects) > 1:
        sigma, odds = sigma * jnp.exp(offsets("sigma"))[subject], odds + offsets("prior")[subject]
    yes = ndtr((stimulus + odds * (sigma**2 + 25) / 8) / sigma)
    numpyro.sample(
        "response", dist.Bernoulli(yes + lapse * (0.5 - yes)), obs=trials["response"].to_numpy()
    )


mcmc = numpyro.infer.MCMC(
    numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False
)
mcmc.run(jax.random.key(0))
summary = arviz.summary(arviz.from_numpyro(mcmc, log_likelihood=False))
(Path(sys.argv[2]) / "ess.txt").write_text(str(summary[["ess_bulk", "ess_tail"]].min().min()))
