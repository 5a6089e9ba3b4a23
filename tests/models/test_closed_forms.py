"""The one- and two-measurement models against their textbook formulas."""

import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import models

SIGMAS = np.geomspace(0.01, 1000, 11)
STIMULI = np.linspace(-25, 25, 41) + 0.01
GRID = pd.DataFrame({"sigma": SIGMAS.repeat(41), "stimulus": np.tile(STIMULI, 11)})


@pytest.mark.parametrize(
    ("means", "sds"), [((-4, 4), (5, 5)), ((0, 0), (3, 12)), ((2, -5), (9, 0.5))]
)
def test_two_classes(means, sds):
    model = models.Classification(means=means, sds=sds)
    for prior in (0.2, 0.5, 0.62):
        computed = model.response_probability(GRID, sigma=GRID.sigma, prior=prior)[:, 1]
        expected = [oracles.gaussian_classes(STIMULI, s, prior, means, sds) for s in SIGMAS]
        np.testing.assert_allclose(computed, np.ravel(expected), atol=1e-5)


def test_three_classes_of_one_spread_meet_at_the_midpoints():
    computed = models.Classification((-10, 0, 6), (4, 4, 4)).response_probability(
        GRID, sigma=GRID.sigma
    )
    below = stats.norm.cdf([[-np.inf], [-5], [3], [np.inf]], GRID.stimulus, GRID.sigma)
    np.testing.assert_allclose(computed, np.diff(below, axis=0).T, atol=1e-5)


def test_discrimination_with_decision_noise_ratings_and_lapses():
    model = models.Discrimination(
        stimuli=(5, 1), confidence=2, decision_noise=True, symmetric=False
    )
    values = {"prior": 0.7, "decision_noise": 0.3, "step0_2": 0.5, "step1_2": 2.0, "lapse": 0.08}
    predicted = model.predict(GRID, sigma=GRID.sigma, **values)[
        ["p_0_2", "p_0_1", "p_1_1", "p_1_2"]
    ]
    mean = -4 * (GRID.stimulus - 3) / GRID.sigma**2 + special.logit(0.7)
    below = stats.norm.cdf(
        [[-np.inf], [-0.5], [0], [2], [np.inf]], mean, np.hypot(4 / GRID.sigma, 0.3)
    )
    np.testing.assert_allclose(predicted, 0.02 + 0.92 * np.diff(below, axis=0).T, atol=1e-6)


def test_decision_noise_on_a_curved_variable_matches_quadrature():
    model, trials = (
        models.Classification((0, 0), (3, 12), decision_noise=True),
        GRID[GRID.sigma > 0.5][::7],
    )
    z = np.linspace(-8, 8, 20_001)
    x, sigma = (
        trials.stimulus.to_numpy()[:, None] + np.outer(trials.sigma, z),
        trials.sigma.to_numpy()[:, None],
    )
    d = stats.norm.logpdf(x, 0, np.hypot(12, sigma)) - stats.norm.logpdf(x, 0, np.hypot(3, sigma))
    computed = model.response_probability(trials, sigma=trials.sigma, decision_noise=0.4)
    np.testing.assert_allclose(
        computed[:, 1], np.trapezoid(special.ndtr(d / 0.4) * stats.norm.pdf(z), z), atol=1e-4
    )


@pytest.mark.parametrize(("placement", "power"), [("fixed", 0), ("linear", 1), ("quadratic", 2)])
def test_rival_criteria_on_the_measurement(placement, power):
    model = models.Classification((0, 0), (3, 12), criterion=placement)
    slope = {"slope": 0.2} if power else {}
    computed = model.response_probability(GRID, sigma=GRID.sigma, criterion=1.0, **slope)[:, 0]
    boundary = (
        np.sqrt(2 * np.log(4) / (1 / 9 - 1 / 144)) + 1 + 0.2 * bool(power) * GRID.sigma**power
    )
    inside = stats.norm.cdf(boundary, GRID.stimulus, GRID.sigma) - stats.norm.cdf(
        -boundary, GRID.stimulus, GRID.sigma
    )
    np.testing.assert_allclose(computed, inside, atol=1e-5)


def test_the_roc_curve_has_the_distance_d_prime_in_z_scores():
    curve = models.Discrimination((0, 3)).roc(pd.DataFrame({"category": [0, 1]}), sigma=2.0)
    middle = curve[curve["shift"].abs() < 4]
    np.testing.assert_allclose(
        special.ndtri(middle.hit_rate) - special.ndtri(middle.false_alarm_rate), 1.5, atol=1e-6
    )
    assert curve.set_index("shift").hit_rate[0.0] == pytest.approx(special.ndtr(0.75))


def test_estimates_shrink_towards_a_gaussian_prior():
    model, values = models.Estimation(), np.linspace(-10, 10, 7)
    computed = model.response_density(
        GRID, values, sigma=GRID.sigma, prior_mean=2, prior_sd=4, motor_noise=0.5
    )
    weight = (16 / (16 + GRID.sigma**2)).to_numpy()
    mean, sd = 2 + weight * (GRID.stimulus - 2), np.hypot(weight * GRID.sigma, 0.5)
    np.testing.assert_allclose(computed, stats.norm.pdf(values[:, None], mean, sd).T, atol=1e-6)


@pytest.mark.parametrize("readout", ["mean", "map"])
def test_read_outs_of_a_mixture_prior_match_a_dense_grid(readout):
    model = models.Estimation(means=(-4, 5, 0), sds=(1, 2, 8), weights=(2, 1, 1), readout=readout)
    x, s = np.linspace(-15, 15, 61) + 0.03, np.linspace(-30, 30, 60_001)
    prior = stats.norm.pdf(s[:, None], (-4, 5, 0), (1, 2, 8)) @ (2, 1, 1)
    for sigma in (0.3, 2.5, 8):
        posterior = stats.norm.pdf(x[:, None], s, sigma) * prior
        expected = s[posterior.argmax(1)] if readout == "map" else posterior @ s / posterior.sum(1)
        np.testing.assert_allclose(model.estimate(x, sigma=sigma), expected, atol=2e-3)


def test_weber_noise_is_in_the_observers_likelihood_too():
    x, s = np.geomspace(0.2, 3, 12), np.linspace(1e-3, 8, 200_001)
    for weber in (0.01, 0.3):
        posterior = stats.norm.pdf(x[:, None], s, weber * s) * stats.norm.pdf(s, 1, 0.25)
        computed = models.Estimation("weber").estimate(x, sigma=weber, prior_mean=1, prior_sd=0.25)
        np.testing.assert_allclose(computed, posterior @ s / posterior.sum(1), rtol=1e-4)


def test_cues_are_weighted_by_reliability_and_a_blank_cue_is_absent():
    trials = oracles.table([[1.0, 4.0], [np.nan, 4.0], [1.0, np.nan]] * 11)
    sigma = np.column_stack([SIGMAS.repeat(3), np.full(33, 2.0)])
    precision = sigma**-2 * trials.notna().to_numpy()
    mean, sd = (
        (precision * trials.fillna(0)).sum(axis=1) / precision.sum(1),
        precision.sum(1) ** -0.5,
    )
    predicted = models.CueCombination().predict(trials, sigma=sigma)
    np.testing.assert_allclose(predicted[["response_mean", "response_sd"]].T, [mean, sd], rtol=1e-5)
    choices = models.CueCombination("choice").response_probability(
        trials, sigma=sigma, boundary=2.0
    )
    np.testing.assert_allclose(choices[:, 1], stats.norm.cdf(mean, 2.0, sd), atol=1e-5)


def test_discounting_integrates_over_the_viewing_angle():
    x, angle = np.linspace(-0.45, 0.9, 28), np.linspace(-90, 90, 100_001)
    slant = 2 * np.arctanh(0.25 * np.sin(np.radians(angle)))
    for sigma in (0.005, 0.1, 3):
        joint = [
            stats.norm.logpdf(x[:, None], own + slant, sigma) - angle**2 / 1800 for own in (0, 0.4)
        ]
        rectangle, trapezoid = special.logsumexp(joint, axis=-1)
        computed = models.Discounting().posterior(x, sigma=sigma)[:, 1]
        np.testing.assert_allclose(computed, special.expit(trapezoid - rectangle), atol=1e-4)


def test_causal_inference_matches_its_closed_form_and_a_dense_integral():
    sigma, displays = np.array([2.0, 7.0]), np.array([[0, 0], [-5, 6], [20, 12], [30, -10.0]])
    model = models.CausalInference(spread=15)
    np.testing.assert_allclose(
        model.d(displays, sigma=sigma), oracles.common_source_ratio(displays, sigma, 15), atol=1e-9
    )
    z = special.ndtri(stats.qmc.Sobol(2, rng=0).random(2**19))
    expected = [
        np.mean(oracles.common_source_ratio(s + sigma * z, sigma, 15) > 0) for s in displays
    ]
    computed = model.response_probability(oracles.table(displays), sigma=sigma[None])
    np.testing.assert_allclose(computed[:, 1], expected, atol=3e-4)


def test_the_general_route_is_within_its_stated_error_on_eight_items():
    rng, model, sigma = np.random.default_rng(0), models.Sameness(spread=10, centre_sd=30), 7.0
    displays = rng.normal(0, 30, (30, 1)) + rng.normal(0, 10, (30, 8)) * rng.integers(
        2, size=(30, 1)
    )
    same, differ = (
        stats.multivariate_normal(cov=900 + np.eye(8) * v) for v in (sigma**2, sigma**2 + 100)
    )
    x = displays[:, None] + sigma * rng.normal(size=(100_000, 8))
    expected = np.mean(same.logpdf(x) > differ.logpdf(x), axis=1)
    computed = model.response_probability(oracles.table(displays), sigma=sigma)[:, 1]
    assert np.sqrt(np.mean((computed - expected) ** 2)) < 0.006


def test_change_detection_matches_its_closed_form():
    rng, k = np.random.default_rng(0), oracles.kappa(8.0**-2, 180)
    memory, measurement = rng.uniform(-90, 90, (2, 20, 3)) * [1, 0.1, 0.1]
    agreement = 2 * k * np.abs(np.cos(np.radians(measurement - memory)))
    expected = np.log(np.mean(special.i0(k) ** 2 / special.i0(agreement), axis=1))
    computed = models.ChangeDetection().d({"memory": memory, "measurement": measurement}, sigma=8.0)
    np.testing.assert_allclose(computed, expected, atol=1e-4)
