"""A researcher's own NumPyro model in `fit`, against dense grids. All trials are simulated."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import fitting, models

MODEL, PERSON = models.Discrimination(), np.repeat(np.arange(6), 150)
DESIGN = pd.DataFrame({"subject": PERSON, "stimulus": np.resize([-2.0, -1, 1, 2, 0.5], 900)})
TRIALS = MODEL.simulate(DESIGN, sigma=np.geomspace(0.5, 4, 6)[PERSON], lapse=0.04)
LIKELIHOOD = MODEL.likelihood(TRIALS)


def respond(sigma, likelihood=LIKELIHOOD):
    numpyro.sample("answers", likelihood(sigma=sigma, lapse=0.04), obs=likelihood.responses)


def pointwise(sigma, trials=TRIALS):
    yes = 0.02 + 0.96 * special.ndtr(trials.stimulus.to_numpy() / sigma)
    return stats.bernoulli.logpmf(trials.response.to_numpy(), yes)


def assert_quantiles(draws, grid, mass):
    for level in (0.05, 0.5, 0.95):
        below = (draws < np.interp(level, np.cumsum(mass) - mass / 2, grid)).mean()
        assert abs(below - level) < 4 * np.sqrt(level * (1 - level) / 400)


def test_other_data_in_the_model_count_and_trials_may_be_passed():
    def experimenter(trials):
        precision = numpyro.sample("J", dist.Gamma(2, 2))
        numpyro.sample("pupil", dist.Normal(precision, 0.05), obs=0.3)
        respond(numpyro.deterministic("sd", precision**-0.5), MODEL.likelihood(trials))

    trials = TRIALS.assign(response=TRIALS.response.mask(np.arange(900) % 9 == 0))
    fit, grid = fitting.fit(experimenter, trials, progress=False), np.linspace(0.05, 1, 2000)
    log_weight = pointwise(grid[:, None] ** -0.5, trials.dropna()).sum(1)
    log_weight += stats.gamma.logpdf(grid, 2, scale=0.5) + stats.norm.logpdf(0.3, grid, 0.05)
    assert (
        fit.converged
        and fit.notes.missed_trials == 100
        and list(fit.summary().index) == ["J", "sd"]
    )
    assert_quantiles(fit.idata["posterior"]["J"], grid, special.softmax(log_weight))
    yes = np.mean(0.02 + 0.96 * special.ndtr(3 / fit.idata["posterior"]["sd"].to_numpy()))
    assert fit.predict(pd.DataFrame({"stimulus": [3.0]})).p_1.item() == pytest.approx(yes, abs=2e-3)


def test_a_centred_hierarchy_gets_its_posterior_checks_loo_report_and_saving(tmp_path):
    def experimenter():
        mean = numpyro.sample("mean", dist.Normal(0, 1.5))
        spread = numpyro.sample("spread", dist.LogNormal(-0.5, 0.5))
        with numpyro.plate("people", 6):
            own = numpyro.sample("own", dist.Normal(mean, spread))
        respond(jnp.exp(own)[PERSON])

    fit = fitting.fit(experimenter, progress=False)
    own, mean, spread = np.linspace(-5, 5, 501), np.linspace(-3, 3, 121), np.linspace(0.05, 4, 200)
    given = stats.norm.pdf(own, mean[:, None, None], spread[:, None])
    log_weight = stats.norm.logpdf(mean, 0, 1.5)[:, None] + stats.lognorm.logpdf(
        spread, 0.5, 0, np.exp(-0.5)
    )
    for _, rows in TRIALS.groupby("subject"):
        log_weight += np.log(
            given @ special.softmax(pointwise(np.exp(own[:, None]), rows).sum(1)) + 1e-300
        )
    weight, posterior = special.softmax(log_weight), fit.idata["posterior"]
    assert fit.converged and fit.idata["observer_posterior"]["sigma"].shape[-1] == 6
    assert_quantiles(posterior["mean"], mean, weight.sum(1))
    assert_quantiles(posterior["spread"], spread, weight.sum(0))
    expected = pointwise(np.exp(posterior["own"].to_numpy())[..., PERSON])
    np.testing.assert_allclose(fit.idata["log_likelihood"]["response"], expected, atol=1e-8)

    fit.save(tmp_path)
    assert "set by your NumPyro model" in (tmp_path / "report.html").read_text("utf-8")
    for again in (
        fitting.load(tmp_path),
        fitting.load(tmp_path, MODEL.with_settings(stimuli=(-3, 3))),
    ):
        pd.testing.assert_frame_equal(again.summary(), fit.summary())
    assert 3 < again.loo().p.sum() < 8 and len(again.checks(3)) and len(again.checks(prior=True))
    chance = again.predict(TRIALS, 10**6)[["p_0", "p_1"]].to_numpy()[
        np.arange(900), TRIALS.response
    ]
    np.testing.assert_allclose(chance, np.exp(expected).mean((0, 1)), atol=1e-6)
    with pytest.raises(ValueError, match="trial by trial"):
        again.predict(TRIALS[:5])


def test_trials_that_the_prior_never_tells_apart_are_parted_if_the_posterior_does():
    def experimenter():
        x = numpyro.sample("x", dist.Normal(-2, 0.1))
        respond(jnp.exp(x + 30 * jnp.maximum(x + 1.6, 0) * (PERSON > 2)))

    fit, grid = fitting.fit(experimenter, progress=False), np.linspace(-2, -1, 4001)
    sigma = np.exp(grid[:, None] + 30 * np.maximum(grid[:, None] + 1.6, 0) * (PERSON > 2))
    weight = special.softmax(pointwise(sigma).sum(1) + stats.norm.logpdf(grid, -2, 0.1))
    assert weight @ grid > -1.6
    assert_quantiles(fit.idata["posterior"]["x"], grid, weight)


def scaled():
    with numpyro.handlers.scale(scale=0.5):
        respond(numpyro.sample("sigma", dist.HalfNormal()))


def twice():
    respond(sigma := numpyro.sample("sigma", dist.HalfNormal()))
    numpyro.sample("again", LIKELIHOOD(sigma=sigma), obs=LIKELIHOOD.responses)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda: numpyro.sample("x", dist.Normal()), "at 0 sites"),
        (twice, "models.Joint"),
        (scaled, "no mask, scale"),
        (lambda: respond(numpyro.sample("x", dist.Normal())), "sigma is positive"),
        (lambda: respond(1.0 + numpyro.sample("x", dist.Bernoulli(0.5))), "discrete"),
        (lambda: (numpyro.sample("x", dist.Normal()), respond(1.0)), "No latent"),
        (lambda: respond(1.0), "No latent"),
    ],
)
def test_what_cannot_be_fitted_is_refused(program, message):
    with pytest.raises(ValueError, match=message):
        fitting.fit(program, progress=False)
