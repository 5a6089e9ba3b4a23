"""A researcher's own model that only the general route can integrate: are the items the same?"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from observerzoo import models


def same_or_not(set_size: int, sigma: Array, prior: Array) -> None:
    same = numpyro.sample("same", dist.Bernoulli(prior))
    centre = numpyro.sample("centre", dist.Normal(0.0, 30.0))
    with numpyro.plate("items", set_size):
        own = numpyro.sample("own", dist.Normal(centre, 10.0))
        stimulus = numpyro.deterministic("stimulus", jnp.where(same, centre, own))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))


PRIORS = {"sigma": dist.LogNormal(1.5, 1.0), "prior": dist.Beta(4.0, 4.0)}
model = models.Observer(same_or_not, "same", PRIORS)
