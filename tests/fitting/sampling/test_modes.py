"""The search for modes, against dense grids."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.sampling.jumps import Mixture


def criterion(shift):
    """Equals 1 at shift = 1, and again on a narrow bump around −1.5."""
    return shift + 2.5 * jnp.exp(-(((shift + 1.5) / 0.4) ** 2))


def test_a_group_finds_a_shared_parameters_second_mode_that_no_start_is_near():
    model = models.Discrimination(
        rule=lambda measurement, shift: measurement - criterion(shift),
        priors={"shift": dist.Normal(0, 1.5)},
    )
    design = {"stimulus": np.resize([0, 0.5, 1, 1.5, 2], 1000), "subject": np.arange(1000) // 250}
    trials = model.simulate(pd.DataFrame(design), seed=0, sigma=1.0, shift=1.0, lapse=0.04)
    # These priors pin every member's noise at 1, which leaves one dimension for the grid.
    priors = {"sigma": dist.LogNormal(0, 1e-3), "sigma:sd(1|subject)": dist.HalfNormal(1e-3)}
    fit = fitting.fit(
        model, trials, "sigma ~ (1 | subject)", priors=priors, fixed={"lapse": 0.04}, progress=False
    )
    grid = np.linspace(-3, 3, 3001)
    margin = trials.stimulus.to_numpy() - np.array(criterion(grid))[:, None]
    pointwise = stats.bernoulli.logpmf(trials.response, 0.02 + 0.96 * special.ndtr(margin))
    share = special.softmax(pointwise.sum(1) + stats.norm.logpdf(grid, 0, 1.5))[grid < 0].sum()
    assert 0.2 < share < 0.8 and fit.converged
    found = (fit.idata["posterior"]["shift"] < 0).mean()
    assert abs(found - share) < 4 * np.sqrt(share * (1 - share) / 400)


def test_a_mixture_fits_points_along_a_line_far_longer_than_it_is_wide():
    rng = np.random.default_rng(0)
    root = np.array([[1e6, 0], [1e6, 1e-6]])
    y = rng.normal(size=(2000, 2)) @ root.T
    fitted = Mixture(np.ones(1), np.zeros((1, 2)), root[None]).refitted(y, rng)
    across = np.diff(fitted.draw(rng, 2000))
    assert 0.5e-6 < across.std() < 2e-6
