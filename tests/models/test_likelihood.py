"""The public likelihood, against closed forms and under NumPyro's own inference."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers, infer
from scipy import special, stats

from observerzoo import models

MODEL, RNG = models.Discrimination(), np.random.default_rng(0)
TRIALS = pd.DataFrame({"stimulus": RNG.choice([-2.0, -1, 1, 2], 300), "light": ["on", "off"] * 150})
TRIALS["response"] = 1 * (TRIALS.stimulus + 1.5 * RNG.normal(size=300) > 0)
GRID = np.linspace(0.5, 4, 2001)


@pytest.fixture(autouse=True)
def double():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def likelihood():
    return MODEL.likelihood(TRIALS)


def exact(sigma, lapse=0.04, trials=TRIALS):
    yes = lapse / 2 + (1 - lapse) * special.ndtr(trials.stimulus.to_numpy() / sigma)
    return stats.bernoulli.logpmf(trials.response.to_numpy(), yes)


def total(likelihood):
    return lambda sigma: likelihood(sigma=sigma, lapse=0.04).log_prob(likelihood.responses).sum()


def test_values_and_slopes_under_jit_grad_and_vmap(likelihood):
    found = likelihood(sigma=1.5, lapse=0.04)
    assert found.batch_shape == (300,)
    np.testing.assert_allclose(found.log_prob(likelihood.responses), exact(1.5), atol=1e-9)
    np.testing.assert_allclose(MODEL.log_likelihood(TRIALS, sigma=1.5, lapse=0.04), exact(1.5))
    sigmas = RNG.uniform(1, 3, (3, 300))
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(total(likelihood))))(sigmas)
    np.testing.assert_allclose(values, exact(sigmas).sum(1))
    np.testing.assert_allclose(slopes, (exact(sigmas + 1e-6) - exact(sigmas)) / 1e-6, atol=1e-4)


def test_a_parameter_for_each_item_with_blank_cues():
    model = models.CueCombination()
    trials = pd.DataFrame({"stimulus_1": [1, np.nan, 3], "stimulus_2": [2, 5, np.nan]})
    likelihood = model.likelihood(trials.assign(response=[1.0, 4, 2]))
    sigma = np.array([[1, 2], [np.nan, 3], [4, np.nan]])
    precision = np.nan_to_num(sigma**-2.0)
    mean = np.nansum(precision * trials, axis=1) / precision.sum(1)
    expected = stats.norm.logpdf([1, 4, 2], mean, np.sqrt(1 / precision.sum(1) + 0.25))
    for given in (sigma, jnp.asarray(sigma)):
        found = likelihood(sigma=given, motor_noise=0.5).log_prob(likelihood.responses)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_conditions_are_the_same_as_a_value_for_each_trial():
    likelihood = MODEL.likelihood(TRIALS, conditions={"sigma": "light"})
    assert likelihood.conditions == {"sigma": ["off", "on"]}
    expected = exact(np.where(TRIALS.light == "on", 2, 1)).sum()
    assert jax.jit(total(likelihood))(jnp.array([1.0, 2])) == pytest.approx(expected)
    with pytest.raises(ValueError, match="2 conditions"):
        likelihood(sigma=np.ones(300))


def test_rows_without_a_response_keep_their_place_and_add_nothing():
    missed = np.arange(300) % 7 == 0
    trials = TRIALS.assign(response=TRIALS.response.mask(missed))
    trials.loc[0, "stimulus"] = np.nan  # instructions
    likelihood, sigma = MODEL.likelihood(trials), np.linspace(1, 3, 300)
    expected = np.where(missed, 0, exact(sigma))
    found = likelihood(sigma=jnp.asarray(sigma), lapse=0.04).log_prob(likelihood.responses)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(MODEL.log_likelihood(trials, sigma=sigma, lapse=0.04), expected)


def test_numpyros_nuts_svi_and_predictive_see_only_the_experimenters_sites():
    likelihood = MODEL.likelihood(TRIALS)  # so that it is planned under NumPyro's handlers

    def experimenter(responses=likelihood.responses):
        sigma = numpyro.sample("sigma", dist.Uniform(0.5, 4))
        with numpyro.plate("trials", 300):
            numpyro.sample("response", likelihood(sigma=sigma, lapse=0.04), obs=responses)

    weight = special.softmax(exact(GRID[:, None]).sum(1))
    mean, key = weight @ GRID, jax.random.key(0)
    sd = np.sqrt(weight @ (GRID - mean) ** 2)
    mcmc = infer.MCMC(
        infer.NUTS(experimenter), num_warmup=200, num_samples=1500, progress_bar=False
    )
    mcmc.run(key)
    draws = mcmc.get_samples()
    assert set(draws) == {"sigma"} and abs(draws["sigma"].mean() - mean) < 4 * sd / np.sqrt(400)
    assert likelihood.check(**draws, lapse=0.04).enough
    assert set(handlers.trace(handlers.seed(experimenter, 0)).get_trace()) == {
        "sigma",
        "trials",
        "response",
    }

    guide = infer.autoguide.AutoDelta(experimenter)
    svi = infer.SVI(experimenter, guide, numpyro.optim.Adam(0.03), infer.Trace_ELBO())
    best = guide.median(svi.run(key, 500, progress_bar=False).params)["sigma"]
    assert best == pytest.approx(GRID[weight.argmax()], abs=0.005)

    again = infer.Predictive(experimenter, {"sigma": np.full(2000, 1.5)})(key, None)["response"]
    yes = 0.02 + 0.96 * special.ndtr(TRIALS.stimulus / 1.5)
    assert np.abs(again.mean(0) - yes.to_numpy()).max() < 5 * 0.5 / np.sqrt(2000)


def test_impossible_values_have_no_chance(likelihood):
    assert jax.jit(total(likelihood))(-1.5) == -np.inf
    assert np.all(likelihood(sigma=1).log_prob(np.array([[2], [-1], [0.5]])) == -np.inf)


def test_mistakes_name_the_remedy(likelihood):
    with jax.enable_x64(False), pytest.raises(ValueError, match="enable_x64"):
        likelihood(sigma=1)
    with pytest.raises(ValueError, match="Did you mean 'sigma'"):
        likelihood(sigmas=1)
    with pytest.raises(ValueError, match="value for the parameter 'sigma'"):
        likelihood()
    with pytest.raises(ValueError, match=r"one per trial \(300,\)"):
        likelihood(sigma=np.ones(299))


def test_the_check_tells_a_coarse_resolution_from_the_default():
    model = models.Estimation(means=(-4, 4), sds=(0.5, 0.5))
    values = {"sigma": 2.0, "motor_noise": 0.1, "lapse": 0.01}
    trials = model.simulate(400, **values)
    draws = values | {"sigma": np.linspace(1.8, 2.2, 6)}
    assert not model.likelihood(trials, resolution=0).check(**draws).enough
    fine = model.likelihood(trials, resolution=3)
    assert fine.check(**draws).enough
    refined = model.log_likelihood(trials, **values).sum()
    assert fine(**values).log_prob(fine.responses).sum() == pytest.approx(refined, abs=1)


def test_a_probability_below_the_floor_is_not_passed_off_as_exact():
    with pytest.warns(UserWarning, match="upper bounds"):
        MODEL.log_likelihood(TRIALS, sigma=0.01)
