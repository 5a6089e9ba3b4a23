"""Emulated fits give the exact posterior, whatever is wrong with the emulator.

A closed-form likelihood is declared costly, so that a dense grid gives the answer independently.
"""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.diagnostics.convergence import Diagnostics
from observerzoo.fitting.emulation import emulator, resampling
from observerzoo.fitting.jobs import plan
from observerzoo.fitting.sampling.convergence import Goal
from observerzoo.fitting.studies.rehearsal import rehearse
from observerzoo.models.behaviour.route import Route

MODEL, FIXED = models.Discrimination(), {"prior": 0.5, "lapse": 0.04}
GRID = np.linspace(-1.5, 1.5, 3001)


@pytest.fixture(autouse=True)
def costly(monkeypatch):
    monkeypatch.setattr(Route, "costly", True)


@pytest.fixture(scope="module")
def trials():
    design = pd.DataFrame({"stimulus": np.resize([-2.0, -1, 1, 2], 400)})
    return MODEL.simulate(design, seed=0, sigma=1.2, **FIXED)


def pointwise(trials, sigma):
    yes = 0.02 + 0.96 * special.ndtr(trials.stimulus.to_numpy() / sigma[..., None])
    return stats.bernoulli.logpmf(trials.response.to_numpy(), yes)


def log_posterior(trials, log_sigma):
    return pointwise(trials, np.exp(log_sigma)).sum(-1) + stats.norm.logpdf(log_sigma, 0, 1.5)


def moments(trials):
    weight = special.softmax(log_posterior(trials, GRID))
    return weight @ GRID, np.sqrt(weight @ (GRID - weight @ GRID) ** 2)


def plant(monkeypatch, bias):
    """Every emulator is fitted to `bias(log_likelihood, levels)`."""
    true = emulator.EmulatorFitter.fit

    def fit(self, box, log_likelihood):
        return true(self, box, log_likelihood and (lambda levels: bias(log_likelihood, levels)))

    monkeypatch.setattr(emulator.EmulatorFitter, "fit", fit)


def shifted(by):
    return lambda exact, levels: exact({**levels, "sigma": levels["sigma"] * np.exp(by)})


@pytest.mark.parametrize(("shift", "corrected"), [(0.45, True), (3.0, False)])
def test_a_biased_emulator_still_gives_the_exact_posterior(monkeypatch, trials, shift, corrected):
    mean, sd = moments(trials)
    plant(monkeypatch, shifted(shift * sd))
    fit = fitting.fit(MODEL, trials, fixed=FIXED, ess=1600, progress=False)
    log_sigma = np.log(fit.idata["posterior"]["sigma"].to_numpy())
    assert fit.converged and fit.notes.corrected == fit.notes.emulated == corrected
    assert fit.summary()[["ess_bulk", "ess_tail"]].to_numpy().min() >= 1600
    assert abs(log_sigma.mean() - mean) < 4 * sd / np.sqrt(1600)
    assert abs(log_sigma.std() / sd - 1) < 4 / np.sqrt(2 * 1600)

    exact = pointwise(trials, np.exp(log_sigma))
    np.testing.assert_allclose(fit.idata["log_likelihood"]["response"], exact, atol=1e-8)
    lp = fit.idata["sample_stats"]["lp"].to_numpy()
    assert np.ptp(lp - log_posterior(trials, log_sigma)) < 1e-3
    best = pointwise(trials, np.exp(GRID)).sum(1).max()
    assert fit.maximum_likelihood()["log_likelihood"] == pytest.approx(best, abs=0.02)
    if corrected:
        # A Gaussian shifted by δ SDs has weights of efficiency exp(−δ²).
        assert fit.notes.weight_efficiency == pytest.approx(np.exp(-(shift**2)), abs=0.05)
        assert "resampled by the exact likelihood" in fit.verdict
    else:
        assert fit.notes.history[-1].remedy == "exact_gradients"
        assert "dropped for exact gradients" in fit.verdict


def test_a_group_is_corrected_too(monkeypatch, trials):
    group = trials.assign(subject=np.repeat(list("abcd"), 100))
    plant(monkeypatch, shifted(0.03))
    fit = fitting.fit(MODEL, group, "sigma ~ (1 | subject)", fixed=FIXED, progress=False)
    assert fit.converged and fit.notes.corrected

    own, mean = np.linspace(-5, 5, 1001), np.linspace(-2, 2, 81)
    spread = (np.arange(100) + 0.5) * 0.03
    given = stats.norm.pdf(own, mean[:, None, None], spread[:, None])
    members = [
        special.softmax(pointwise(rows, np.exp(own)).sum(1)) for _, rows in group.groupby("subject")
    ]
    prior = stats.norm.pdf(mean, 0, 1.5)[:, None] * stats.halfnorm.pdf(spread)
    others = prior * np.prod([given @ member for member in members[1:]], axis=0)
    weight = members[0] * np.einsum("ms,mso->o", others, given)
    first = weight @ own / weight.sum()
    draws = np.log(fit.idata["posterior"]["sigma_subject"].to_numpy()[..., 0])
    assert abs(draws.mean() - first) < 4 * draws.std() / np.sqrt(400)


def test_recovery_scores_a_biased_emulators_fit_by_the_exact_likelihood(monkeypatch, trials):
    plant(monkeypatch, lambda exact, levels: exact(levels) - 0.05)
    (job,) = plan(fitting.Candidate(MODEL, fixed=FIXED), trials)
    (emulated,) = rehearse(job, job, {0: None}, Goal(), score=True)
    monkeypatch.setattr(Route, "costly", False)
    (exact,) = rehearse(job, job, {0: None}, Goal(), score=True)
    # The planted bias is 20 nats; Monte Carlo error is below 0.1.
    assert emulated["converged"] and emulated["loo"] == pytest.approx(exact["loo"], abs=0.4)


def bump(shift):
    """Equals 1 at shift = 1, and again within a narrow dip around −1.5."""
    return shift + 2.5 * jnp.exp(-(((shift + 1.5) / 0.4) ** 2))


def test_a_second_mode_that_the_first_polynomials_smooth_away_gets_its_weight():
    model = models.Discrimination(
        rule=lambda measurement, shift: measurement - bump(shift),
        priors={"shift": dist.Normal(0, 1.5)},
    )
    design = pd.DataFrame({"stimulus": np.resize([0.0, 0.5, 1, 1.5, 2], 1000)})
    trials = model.simulate(design, seed=0, sigma=1.0, shift=1.0, lapse=0.04)
    fit = fitting.fit(model, trials, fixed={"sigma": 1.0, "lapse": 0.04}, progress=False)
    grid = np.linspace(-3, 3, 3001)
    yes = 0.02 + 0.96 * special.ndtr(trials.stimulus.to_numpy() - np.array(bump(grid))[:, None])
    log_weight = stats.bernoulli.logpmf(trials.response.to_numpy(), yes).sum(1)
    share = special.softmax(log_weight + stats.norm.logpdf(grid, 0, 1.5))[grid < 0].sum()
    assert 0.2 < share < 0.8 and fit.converged
    found = (fit.idata["posterior"]["shift"] < 0).mean()
    assert abs(found - share) < 4 * np.sqrt(share * (1 - share) / 400)
    assert "missed_mass" in [setback.cause for setback in fit.notes.history]


def test_resampling_repeats_each_draw_by_its_weight_and_the_ess_shows_it():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 2000))
    chosen = resampling.systematic(0.8 * draws, rng.random(4))
    expected = 2000 * special.softmax(0.8 * draws, axis=1)
    assert np.abs([np.bincount(row, minlength=2000) for row in chosen] - expected).max() < 1

    def resampled():
        draws = rng.normal(size=(4, 200))
        return np.take_along_axis(draws, resampling.systematic(0.8 * draws, rng.random(4)), 1)

    runs = np.stack([resampled() for _ in range(300)], axis=-1)
    true_ess = 1 / runs.mean((0, 1)).var()
    assert true_ess < 500
    # The variance over 300 runs has a relative error of √(2 / 300).
    claimed = np.median(Diagnostics.of(runs).ess_bulk)
    assert claimed < true_ess * (1 + 4 * np.sqrt(2 / 300))


def test_heavy_tailed_weights_are_refused_unless_they_are_all_but_equal():
    heavy = stats.pareto(1).ppf((np.arange(800) + 0.5) / 800).reshape(4, -1)
    assert not resampling.Weights.of(np.log(heavy)).reliable
    mild = resampling.Weights.of(np.log1p(1e-4 * heavy))
    assert mild.pareto_k > 0.7 and mild.reliable
    assert resampling.Weights.of(np.zeros((4, 200))) == (0, 1, True)
