import itertools

import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import models
from observerzoo.models.numerics.compiling import in_double

UNIFORM = {"distractor": "uniform", "period": 180}


def local_ratios(x, sigma):
    return stats.norm.logpdf(x, 0, sigma) - stats.norm.logpdf(x, 10, sigma)


@pytest.mark.parametrize("set_size", [1, 5, 32])
def test_enumeration_equals_the_closed_form_from_very_low_to_very_high_noise(set_size):
    rng = np.random.default_rng(set_size)
    sigma = np.geomspace(0.01, 1000, 60)[:, None] * rng.uniform(0.5, 2, (60, set_size))
    x = rng.normal(rng.choice([0, 10], sigma.shape, p=[0.2, 0.8]), sigma)
    expected = special.logsumexp(local_ratios(x, sigma), 1) - np.log(set_size) + special.logit(0.3)
    model = models.VisualSearch()
    assert np.abs(expected).max() > 1e5
    np.testing.assert_allclose(model.d(x, sigma=sigma, prior=0.3), expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        model.confidence(x, sigma=sigma, prior=0.3), abs(expected), atol=1e-6
    )


@pytest.mark.parametrize("sigma", [[0.05, 0.05, 0.05], [2.0, 9.0, 4.0]])
def test_posteriors_equal_a_brute_force_joint_table(sigma):
    x, joint = np.array([5.0002, 4.9999, 9.0]), np.zeros((2, 3))
    for present, location in itertools.product(range(2), range(3)):
        stimuli = np.where(present * (np.arange(3) == location), 0, 10)
        joint[present, location] = (
            np.log([0.6, 0.4][present] / 3) + stats.norm.logpdf(x, stimuli, sigma).sum()
        )
    joint = special.softmax(joint)
    model, values = models.VisualSearch(), {"sigma": np.array(sigma), "prior": 0.4}
    np.testing.assert_allclose(model.posterior(x, **values), joint.sum(1), atol=1e-9)
    np.testing.assert_allclose(model.posterior(x, of="location", **values), joint.sum(0), atol=1e-9)
    told = model.posterior(x, of="location", given={"target_present": 1}, **values)
    np.testing.assert_allclose(told, joint[1] / joint[1].sum(), atol=1e-9)


def test_uniform_distractors_are_marginalized_and_known_precision_weighs_each_item():
    rng = np.random.default_rng(0)
    x, precision = rng.uniform(-90, 90, (20, 4)), np.exp(rng.uniform(-12, 3, (20, 4)))
    k = oracles.kappa(precision, 180)
    ratios = k * (np.cos(np.radians(2 * (x - 30))) - 1) - np.log(special.i0e(k))
    model = models.VisualSearch(target=30, **UNIFORM, precision="variable")
    d = model.d({"measurement": x, "precision": precision}, sigma=5, tau=0.1)
    np.testing.assert_allclose(d, special.logsumexp(ratios, 1) - np.log(4), rtol=1e-5, atol=1e-5)


def test_equal_precision_matches_convolution_over_the_whole_range():
    rng, cases = np.random.default_rng(0), []
    for d_prime, set_size in itertools.product([0.1, 0.3, 1, 2, 4, 8], [1, 2, 5, 32]):
        for prior, first in (0.3, 0.0), (0.5, 10.0), (0.5, 0.0), (0.7, 10.0), (0.49, 4.0):
            mixed = rng.choice([1.0, 1.0 + (prior != 0.5)], set_size)
            cases.append(([first] + [10.0] * (set_size - 1), 10 / d_prime * mixed, prior))
    displays, sigmas, priors = zip(*cases, strict=True)
    computed = models.VisualSearch().response_probability(
        oracles.table(displays), sigma=oracles.ragged(sigmas).to_numpy(), prior=np.array(priors)
    )
    np.testing.assert_allclose(
        computed[:, 1], [oracles.gaussian_search(*case) for case in cases], atol=3e-4
    )


def test_von_mises_noise_with_a_target_per_trial_matches_convolution():
    rng = np.random.default_rng(1)
    sigma, prior = np.repeat([0.7, 4, 15, 60], 12), np.resize([0.3, 0.5, 0.7], 48)
    displays = [
        rng.uniform(-90, 90, n) * rng.choice([0.05, 1], n) for n in np.resize([1, 2, 4, 12], 48)
    ]
    target = rng.uniform(0, 180, 48)
    trials = oracles.table(
        [(d + t) % 180 for d, t in zip(displays, target, strict=True)], target=target
    )
    computed = models.VisualSearch(**UNIFORM).response_probability(
        trials, sigma=sigma, prior=prior, lapse=0.1
    )
    expected = np.array(
        [oracles.uniform_search(*case) for case in zip(displays, sigma, prior, strict=True)]
    )
    np.testing.assert_allclose(computed[:, 1], 0.05 + 0.9 * expected, atol=5e-4)


@pytest.mark.parametrize("period", [180, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:.*too extreme to resolve")
def test_variable_precision_matches_simulation_down_to_a_gamma_shape_of_a_twentieth(period):
    rng, samples, rows = np.random.default_rng(2), 300_000, []
    displays = (
        [[0.0], [10.0, 10.0], [0.0, 10.0, 10.0, 10.0]]
        if period is None
        else [[0.0], [25.0, -70.0], [0.0, 8.0, 50.0, -30.0]]
    )
    for stimuli, shape, sigma in itertools.product(displays, [0.05, 0.3, 3, 200], [4.0, 20.0]):
        tau = sigma**-2 / shape
        ratios = oracles.variable_precision_ratios(stimuli, sigma, tau, rng, samples, period)
        with np.errstate(over="ignore"):
            excess = np.expm1(ratios).mean(1)
        for prior in (0.35, 0.495, 0.5, 0.502, 0.667):
            rows.append((stimuli, sigma, tau, prior, np.mean(excess > (1 - prior) / prior - 1)))
    stimuli, sigma, tau, prior, expected = zip(*rows, strict=True)
    model = models.VisualSearch(precision="variable", **(UNIFORM if period else {}))
    computed = model.response_probability(oracles.table(stimuli), sigma=sigma, tau=tau, prior=prior)
    # The simulation's own standard error is at most 0.0009.
    np.testing.assert_allclose(computed[:, 1], expected, atol=0.005)


def test_localization_matches_quadrature_and_keeps_the_columns_numbers():
    stimuli, sigma = np.array([10.0, np.nan, 0.0, 10.0]), np.array([3.0, np.nan, 12.0, 6.0])
    mean, sd = -10 * (stimuli - 5) / sigma**2, 10 / sigma
    grid, expected = np.linspace(-40, 40, 40_001), np.zeros(4)
    for i in (0, 2, 3):
        others = np.prod([stats.norm.cdf(grid, mean[j], sd[j]) for j in {0, 2, 3} - {i}], axis=0)
        expected[i] = 0.03 + 0.91 * np.trapezoid(
            stats.norm.pdf(grid, mean[i], sd[i]) * others, grid
        )
    model = models.VisualSearch(report="location")
    computed = model.response_probability(oracles.table([stimuli]), sigma=sigma[None], lapse=0.09)
    np.testing.assert_allclose(computed[0], expected, atol=1e-4)


def test_the_max_rule_has_the_closed_form_of_signal_detection_theory(search_trials):
    model = models.VisualSearch(rule="max-measurement")
    computed = model.response_probability(search_trials, sigma=5, criterion=-3)
    n, present = search_trials.set_size, search_trials.target_present
    quiet = stats.norm.cdf(7 / 5) ** (n - present) * stats.norm.cdf(-3 / 5) ** present
    np.testing.assert_allclose(computed[:, 0], quiet, atol=1e-6)


def test_the_roc_curve_of_search_is_the_observer_at_other_priors(search_trials):
    curve = models.VisualSearch().roc(search_trials[2:], points=5, sigma=6.0)[1:-1]
    for _, (shift, false_alarms, hits) in curve.iterrows():
        expected = [
            oracles.gaussian_search([s, 10, 10, 10], 6.0, special.expit(-shift)) for s in (10, 0)
        ]
        np.testing.assert_allclose([false_alarms, hits], expected, atol=5e-4)


def test_set_size_and_presence_stand_in_for_stimuli_in_any_units(search_trials):
    expected = [
        oracles.gaussian_search(s, 5.0, 0.5) for s in ([10], [0], [10] * 4, [0, 10, 10, 10])
    ]
    for unit in (1, 1e-3):
        model = models.VisualSearch(target=7 * unit, distractor=-3 * unit)
        np.testing.assert_allclose(
            model.response_probability(search_trials, sigma=5 * unit)[:, 1], expected, atol=2e-4
        )


def test_per_item_noise_needs_the_targets_place(search_trials):
    model, sigma = models.VisualSearch(), np.tile([2.0, 9, 9, 9], (4, 1))
    with pytest.raises(ValueError, match="Add a 'location' column"):
        model.response_probability(search_trials, sigma=sigma)
    placed = model.response_probability(
        search_trials.assign(location=[None, 1, None, 3]), sigma=sigma
    )
    assert placed[3, 1] == pytest.approx(
        oracles.gaussian_search([10, 10, 0, 10], sigma[3], 0.5), abs=2e-4
    )


def test_simulated_experiments_have_an_even_base_rate_whatever_the_observer_believes():
    model = models.VisualSearch(target=20, **UNIFORM)
    trials = model.simulate(pd.DataFrame({"set_size": [2, 3] * 1000}), seed=1, sigma=5, prior=0.9)
    stimuli = trials.filter(like="stimulus")
    assert (stimuli.notna().sum(axis=1) == trials.set_size).all()
    assert ((stimuli == 20).sum(axis=1) == trials.target_present).all()
    assert abs(trials.target_present.mean() - 0.5) < 4 * 0.5 / np.sqrt(2000)
    assert (
        stats.kstest(
            stimuli.stimulus_1[trials.target_present == 0], stats.uniform(-90, 180).cdf
        ).pvalue
        > 0.001
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distractor": "uniform"}, "Set period"),
        ({"distractor": 180, "period": 180}, "same value"),
        ({"period": -1}, "period must be a number above 0"),
        ({"precision": "fixed"}, "precision must be one of 'equal', 'variable'"),
        ({"shared": True}, "Set spread"),
        ({"report": "location", "confidence": 3}, "only to a choice between two"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        models.VisualSearch(**settings)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "value for the parameter 'sigma'"),
        ({"sigma": 0}, "sigma must be above 0"),
        ({"sigma": 1, "lapse": 2}, "lapse must be from 0 to 1"),
        ({"sigma": 1, "sigmas": 1}, "Did you mean 'sigma'"),
        ({"sigma": [1, 2]}, r"one per trial \(4,\)"),
        ({"sigma": 1, "prior": np.full((4, 4), 0.5)}, "'prior' has one value per trial"),
    ],
)
def test_impossible_parameters_are_named(search_trials, values, message):
    with pytest.raises(ValueError, match=message):
        models.VisualSearch().response_probability(search_trials, **values)


def test_displays_that_the_settings_rule_out_are_refused():
    rng = np.random.default_rng(0)
    degrees = oracles.table(rng.uniform(-90, 90, (50, 4)))
    models.VisualSearch(**UNIFORM).check(degrees)
    with pytest.raises(ValueError, match="Check the units"):
        models.VisualSearch(**UNIFORM).check(np.radians(degrees))
    with pytest.raises(ValueError, match="Row 0.*distractors are set to be 10"):
        models.VisualSearch().check(degrees)
    with pytest.raises(ValueError, match="no stimulus is 0"):
        models.VisualSearch(**UNIFORM).check(degrees.assign(target_present=1))


def test_the_max_rule_under_variable_precision_matches_simulation_on_any_design():
    """Which displays probe the model's structure must not change the scale of its table."""
    model = models.VisualSearch(distractor="uniform", period=180, precision="variable", rule="max")
    values, rng = {"sigma": 7.0, "tau": 0.04, "criterion": 1.2}, np.random.default_rng(0)
    for count in range(1, 7):
        trials = pd.DataFrame(
            rng.uniform(-15, 15, (count, 2)), columns=["stimulus_1", "stimulus_2"]
        )
        experiment, levels = in_double(model.task(trials).at)(values)
        assert experiment.integrand.unit == 1
    computed = np.asarray(
        in_double(in_double(experiment.behaviour)(0).compiled)(levels).probability
    )[:, 1]
    simulated = in_double(experiment.simulate)(levels, rng, 20_000).mean(1)
    np.testing.assert_allclose(computed, simulated, atol=0.003 + 4 * 0.5 / np.sqrt(20_000))
