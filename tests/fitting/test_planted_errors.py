"""An error anywhere in the fast path must not get through a fit."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.models.behaviour import linear, symmetries
from observerzoo.models.inference import integrals

PRIORS, FIXED = {"sigma": dist.LogNormal(0.7, 0.5)}, {"lapse": 0.02}
GRID = np.exp(np.linspace(-1, 2.5, 2001))


def classes(spreads):
    def world(sigma):
        category = sample("category", dist.Bernoulli(0.5))
        stimulus = sample("stimulus", dist.Normal(4.0 * category - 2, jnp.array(spreads)[category]))
        sample("measurement", dist.Normal(stimulus, sigma))

    return models.Observer(world, "category", PRIORS)


def responses(trials, chance):
    """Simulated at a sigma of 2, and the exact posterior's mean and SD. `chance` takes a sigma."""
    response = np.random.default_rng(0).random(len(trials)) < 0.01 + 0.98 * chance(2.0)
    log_likelihood = stats.bernoulli.logpmf(response, 0.01 + 0.98 * chance(GRID[:, None])).sum(1)
    weight = special.softmax(log_likelihood + stats.norm.logpdf(np.log(GRID), 0.7, 0.5))
    mean = weight @ GRID
    return trials.assign(response=1 * response), mean, np.sqrt(weight @ (GRID - mean) ** 2)


def assert_mended(fit, mean, sd):
    assert "wrong_shortcut" in [setback.cause for setback in fit.notes.history]
    assert "disagreed with direct simulation" in fit.verdict
    # The integral may move a mean by 0.15 SDs, and 400 draws leave 0.05 SDs of sampling error.
    assert fit.summary()["mean"]["sigma"] == pytest.approx(mean, abs=0.35 * sd)


def test_an_error_in_step_2(monkeypatch):
    trials = classes((2.0, 5.0)).simulate(300, sigma=2)
    exact = integrals.gaussian
    monkeypatch.setattr(integrals, "gaussian", lambda *a, **k: 1.2 * exact(*a, **k))
    with pytest.warns(fitting.FitWarning, match="brute-force"):
        fit = fitting.fit(classes((2.0, 5.0)), trials, fixed=FIXED, progress=False)
    assert not fit.converged


def test_an_error_in_a_route(monkeypatch):
    stimulus = np.resize([-4, -2, -1, 1, 2, 4.0], 600)
    trials, mean, sd = responses(
        pd.DataFrame({"stimulus": stimulus}), lambda sigma: special.ndtr(stimulus / sigma)
    )
    exact = linear.normal_cdf
    monkeypatch.setattr(linear, "normal_cdf", lambda z: exact(1.5 * z))
    assert_mended(fitting.fit(classes((3.0, 3.0)), trials, fixed=FIXED, progress=False), mean, sd)


def test_an_error_in_a_symmetry(monkeypatch):
    def world(sigma, set_size):
        category = sample("category", dist.Bernoulli(0.5))
        with plate("items", set_size):
            stimulus = deterministic("stimulus", jnp.full(set_size, 2.0 * category - 1))
            sample("measurement", dist.Normal(stimulus, sigma))

    stimuli = np.resize([[1, -4.0], [-2, 3], [-3, -1]], (600, 2))
    trials, mean, sd = responses(
        pd.DataFrame(stimuli, columns=["stimulus_1", "stimulus_2"]),
        lambda sigma: (
            1 - special.ndtr(-stimuli[:, 0] / sigma) * special.ndtr(-stimuli[:, 1] / sigma)
        ),
    )
    model = models.Observer(world, "category", PRIORS, rule=lambda measurement: measurement.max())
    monkeypatch.setattr(symmetries, "find", lambda *_: symmetries.Symmetry(mirrored=True))
    assert_mended(fitting.fit(model, trials, fixed=FIXED, progress=False), mean, sd)
