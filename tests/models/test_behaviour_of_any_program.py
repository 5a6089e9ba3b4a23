"""Step 3 for programs that are not in the zoo, against closed forms and NumPy simulations."""

from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample
from scipy import special, stats

from observerzoo import models
from observerzoo.models.behaviour.route import FINEST
from observerzoo.models.behaviour.symmetries import Symmetry
from observerzoo.models.experiments import refinement
from observerzoo.models.numerics import compiling
from observerzoo.models.numerics.compiling import in_double

SIGMA = {"sigma": dist.LogNormal(0.0, 0.5)}
DRAWS = 200_000
SAMPLING = 4 * 0.5 / np.sqrt(DRAWS)


def table(*stimuli, **columns):
    if np.ndim(stimuli[0]):
        return pd.DataFrame(stimuli).rename(columns=lambda i: f"stimulus_{i + 1}").assign(**columns)
    return pd.DataFrame({"stimulus": stimuli, **columns})


def two_values(noise, low=-1.0, high=1.0, **options):
    def world(sigma):
        category = sample("category", dist.Bernoulli(0.5))
        sample(
            "measurement", noise(deterministic("stimulus", jnp.where(category, high, low)), sigma)
        )

    return models.Observer(world, "category", SIGMA, **options)


@in_double
def planned(model, trials, **parameters):
    return model.task(trials).at(parameters)[0]


def test_a_shortcut_that_fails_on_one_trial_in_a_thousand_is_not_taken():
    def world(sigma, wide):
        c = sample("category", dist.Bernoulli(0.5))
        s = sample("stimulus", dist.Normal(4.0 * c - 2, jnp.where(c * wide > 0, 12.0, 3.0)))
        sample("measurement", dist.Normal(s, sigma))

    trials = table(*np.linspace(-15, 15, 1000), wide=np.arange(1000) == 200)
    x = trials.stimulus[200] + 2 * special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    expected = np.mean(stats.norm.logpdf(x, 2, 148**0.5) > stats.norm.logpdf(x, -2, 13**0.5))
    found = models.Observer(world, "category", SIGMA).predict(trials, sigma=2).p_1[200]
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_rule_that_bends_only_far_away_is_not_taken_for_linear():
    model = two_values(
        dist.Normal, rule=lambda measurement: jnp.minimum(measurement, 80 - measurement)
    )
    found = model.predict(table(0.5, 81.0), sigma=1).p_1
    np.testing.assert_allclose(found, special.ndtr([0.5, -1]), atol=1e-5)


def test_a_far_stimulus_does_not_blur_the_other_rows():
    model = two_values(dist.Normal, rule=lambda measurement: jnp.sin(measurement))
    edges = np.pi * np.arange(-4, 4).reshape(-1, 2)
    expected = np.diff(special.ndtr(edges - 1)).sum()
    assert model.predict(table(1.0, 1e7), sigma=1).p_1[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("noise", "exact"),
    [
        (lambda s, w: dist.StudentT(2.0, s, w), stats.t(2)),
        (dist.Cauchy, stats.cauchy()),
        (lambda s, w: dist.Uniform(s - w, s + w), stats.uniform(-1, 2)),
    ],
    ids=["student", "cauchy", "uniform"],
)
def test_noise_of_any_shape(noise, exact):
    stimuli = np.array([-40, -0.3, 0.9, 5])
    model = two_values(noise, rule=lambda measurement: measurement)
    np.testing.assert_allclose(
        model.predict(table(*stimuli), sigma=1).p_1, exact.cdf(stimuli), atol=1e-4
    )


def test_counts_are_enumerated():
    model = two_values(lambda s, gain: dist.Poisson(gain * s), low=4.0, high=8.0)
    stimuli = np.array([0.5, 4, 8, 30])
    expected = stats.poisson.sf(np.floor(2 * 4 / np.log(2)), 2 * stimuli)
    np.testing.assert_allclose(model.predict(table(*stimuli), sigma=2).p_1, expected, atol=1e-8)


@pytest.mark.parametrize("count", [2, 3])
def test_a_tie_is_shared_equally(count):
    def world(sigma, contrast):
        category = sample("category", dist.Categorical(jnp.ones(count) / count))
        stimulus = sample("stimulus", dist.Normal(0, 3.0 + 9 * category))
        sample("measurement", dist.Normal(contrast * stimulus, sigma))

    model, trials = models.Observer(world, "category", SIGMA), table(10.0, 10.0, contrast=[1, 0])
    np.testing.assert_allclose(model.response_probability(trials, sigma=2)[1], 1 / count)
    made = model.simulate(trials.loc[[1] * 4000], sigma=2).response
    np.testing.assert_allclose(np.bincount(made) / 4000, 1 / count, atol=4 * 0.5 / 4000**0.5)


def test_a_rule_sees_a_circular_measurement_wrapped():
    model = two_values(dist.VonMises, rule=lambda measurement: measurement)
    stimuli = np.array([0.3, 3.0, -3.0])
    expected = stats.vonmises.cdf(np.pi - stimuli, 4) - stats.vonmises.cdf(-stimuli, 4)
    np.testing.assert_allclose(model.predict(table(*stimuli), sigma=4).p_1, expected, atol=1e-4)


def test_absent_or_which_item_is_one_response_more_than_the_items():
    def world(sigma, set_size):
        k = sample("where", dist.Categorical(jnp.ones(set_size + 1) / (set_size + 1)))
        with plate("items", set_size):
            stimulus = deterministic("stimulus", 3.0 * (jnp.arange(1, set_size + 1) == k))
            sample("measurement", dist.Normal(stimulus, sigma))

    model, trials = (
        models.Observer(world, "where", SIGMA),
        table([0, 0, 3.0], [1.0, np.nan, np.nan]),
    )
    found = model.predict(trials, sigma=1, lapse=0.2).filter(like="p_")
    x = np.array([0, 0, 3]) + np.random.default_rng(0).normal(size=(DRAWS, 3))
    three = np.bincount(np.c_[np.zeros(DRAWS), x - 1.5].argmax(1)) / DRAWS
    one = np.append(0.8 * special.ndtr([0.5, -0.5]) + 0.1, [0, 0])
    assert list(found) == ["p_0", "p_1", "p_2", "p_3"]
    np.testing.assert_allclose(found, [0.8 * three + 0.05, one], atol=0.003 + SAMPLING)
    assert model.response.read(model.displays(trials.assign(response=[3, 0]))).tolist() == [3, 0]
    with pytest.raises(ValueError, match="Row 1.*'response' is 2"):
        model.response.read(model.displays(trials.assign(response=[3, 2])))


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_a_rules_units_do_not_matter(unit):
    def world(sigma, set_size):
        same = sample("same", dist.Bernoulli(0.5))
        with plate("items", set_size):
            stimulus = sample("stimulus", dist.Normal(550 * unit, unit * (5 - 4 * same)))
            sample("measurement", dist.Normal(stimulus, sigma))

    priors = {"sigma": dist.LogNormal(np.log(unit), 0.5)}
    model = models.Observer(
        world, "same", priors, rule=lambda measurement: 9 * unit - jnp.ptp(measurement)
    )
    stimuli = np.array([545, 550, 556.0])
    x = stimuli + 2 * np.random.default_rng(0).normal(size=(DRAWS, 3))
    found = model.predict(table(unit * stimuli), sigma=2 * unit).p_1[0]
    assert found == pytest.approx(np.mean(np.ptp(x, axis=1) < 9), abs=0.003 + SAMPLING)


def oblique_search(oblique):
    def world(sigma, set_size, target):
        present = sample("target_present", dist.Bernoulli(0.5))
        location = sample("location", dist.Categorical(jnp.ones(set_size) / set_size))
        with plate("items", set_size):
            here = present * (jnp.arange(set_size) == location)
            other = sample("distractor", dist.Uniform(-90, 90))
            stimulus = deterministic("stimulus", jnp.where(here, target, other))
            width = sigma * (1 + jnp.sin(stimulus * np.pi / 90) ** 2) if oblique else sigma
            sample("measurement", models.noise(stimulus, width**-2, 180))

    return models.Observer(
        world,
        "target_present",
        SIGMA,
        rule=lambda measurement, target: (
            jnp.max(jnp.cos((measurement - target) * np.pi / 90)) - 0.95
        ),
    )


def test_a_symmetry_is_used_only_where_it_holds():
    trials = table([45, 80.0], [0, -30.0], target=[45, 0])
    found = planned(oblique_search(False), trials, sigma=6).symmetry
    assert found == Symmetry(("target",), mirrored=True, period=180)
    assert not planned(oblique_search(True), trials, sigma=6).symmetry.moved
    zoo = models.VisualSearch(distractor="uniform", period=180)
    assert planned(zoo, trials, sigma=6).symmetry == found
    variable = planned(zoo.with_settings(precision="variable"), trials, sigma=6, tau=0.01)
    assert variable.symmetry == found and variable.route.name == "independent items"


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux limits mappings")
def test_compiled_code_is_forgotten_before_it_uses_up_the_mappings(monkeypatch):
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    model = two_values(dist.Laplace)
    first = model.predict(table(0.5), sigma=1)
    crowded = mappings()
    monkeypatch.setattr(compiling, "MOST_MAPPINGS", 0)
    compiling.make_room()
    assert mappings() < crowded - 100
    pd.testing.assert_frame_equal(model.predict(table(0.5), sigma=1), first)


def test_an_roc_curve_is_refined_until_it_follows_every_crossing():
    def comb(sigma):
        c, k = sample("category", dist.Bernoulli(0.5)), sample("k", dist.DiscreteUniform(0, 4))
        sample(
            "measurement", dist.Normal(sample("stimulus", dist.Normal(20.0 * k + 10 * c, 2)), sigma)
        )

    trials = table(*np.arange(0, 100, 10.0), category=[0, 1] * 5)
    curve = models.Observer(comb, "category", SIGMA).roc(trials, points=5, sigma=3)
    x = trials.stimulus.to_numpy()[1::2, None] + 3 * special.ndtri(
        (np.arange(20_000) + 0.5) / 20_000
    )
    each = stats.norm.logpdf(x[..., None], np.arange(0, 100, 10), 13**0.5)
    d = special.logsumexp(each[..., 1::2], -1) - special.logsumexp(each[..., ::2], -1)
    np.testing.assert_allclose(curve.hit_rate, [np.mean(d > s) for s in curve["shift"]], atol=1e-3)


def test_the_density_of_an_outlying_estimate():
    model = two_values(
        dist.Normal, report="estimate", rule=lambda measurement: measurement.clip(-90, 90)
    )
    values = np.array([0, 5, 18, 30.0])
    found = model.response_density(table(0.0), values, sigma=2, motor_noise=1)[0]
    np.testing.assert_allclose(np.log(found), stats.norm.logpdf(values, 0, 5**0.5), atol=0.01)


def test_weber_noise_at_stimuli_far_below_the_priors_spread():
    grid, z = np.geomspace(1e-3, 5000, 6001), np.linspace(-4.5, 4.5, 91)
    stimuli, expected = (1.0, 10.0, 1000.0), []
    for stimulus in stimuli:
        weight = stats.norm.pdf(stimulus * (1 + 0.15 * z[:, None]), grid, 0.15 * grid)
        weight *= stats.norm.pdf(grid, 100, 300) * grid
        expected.append(special.softmax(-z * z / 2) @ (weight @ grid / weight.sum(1)))
    values = {"sigma": 0.15, "prior_mean": 100, "prior_sd": 300}
    found = models.Estimation(noise="weber").predict(table(*stimuli), **values)
    np.testing.assert_allclose(found.response_mean, expected, rtol=1e-3)


def test_an_estimate_from_two_measurements_is_blurred_only_by_its_motor_noise():
    model = models.CausalInference(
        report="estimate", rule=lambda measurement: 40.0 * (measurement[0] > measurement[1])
    )
    found = model.response_density(table([2.0, 0.0]), [0, 40, 20], sigma=2, motor_noise=0.25)[0]
    chances = [*special.ndtr(np.array([-2, 2]) / 8**0.5), 0]
    np.testing.assert_allclose(found, stats.norm.pdf(0, 0, 0.25) * np.array(chances), atol=0.005)


def test_responses_on_a_circle_have_circular_noise_lapses_and_moments():
    def world(sigma):
        sample(
            "measurement", models.noise(sample("stimulus", dist.Uniform(0, 180)), sigma**-2, 180)
        )

    model, trials = models.Observer(world, "stimulus", SIGMA), table(2.0, 90.0)
    values, grid = {"sigma": 12, "motor_noise": 8, "lapse": 0.1}, np.arange(180.0)
    kappas = [
        in_double(lambda sd=sd: float(models.noise(0, sd**-2, 180).concentration))()
        for sd in (12.0, 8.0)
    ]
    sensory, motor = (stats.vonmises.pdf(grid * np.pi / 90, k) * np.pi / 90 for k in kappas)
    error = 0.9 * np.fft.irfft(np.fft.rfft(sensory) * np.fft.rfft(motor)) + 0.1 / 180
    found = model.response_density(trials, grid, **values)
    np.testing.assert_allclose(found, [np.roll(error, 2), np.roll(error, 90)], rtol=2e-3)

    length = error @ np.cos(grid * np.pi / 90)
    predicted = model.predict(trials, **values)
    np.testing.assert_allclose(predicted.response_mean, [2, 90], atol=1e-3)
    np.testing.assert_allclose(
        predicted.response_sd, 90 / np.pi * np.sqrt(-2 * np.log(length)), 1e-3
    )
    made = model.simulate(trials.loc[[0] * 10_000], **values).response
    assert made.between(0, 180).all()
    assert np.cos((made - 2) * np.pi / 90).mean() == pytest.approx(length, abs=4 * 0.5 / 100)


def test_uniform_noise_keeps_its_edge_beside_a_hypothesis_that_is_a_point():
    def world(sigma):
        c = sample("category", dist.Bernoulli(0.5))
        s = deterministic("stimulus", jnp.where(c, 0.0, sample("own", dist.StudentT(3.0, 0, 2))))
        sample("measurement", dist.Uniform(s - sigma, s + sigma))

    def d(x):
        return -np.log(stats.t.cdf(x + 3, 3, 0, 2) - stats.t.cdf(x - 3, 3, 0, 2))

    # Only measurements within a thousandth of the range from an edge exceed this criterion.
    model = models.Observer(world, "category", SIGMA, rule=lambda d: d - criterion)
    criterion = d(2.994)
    assert model.d(2.999, sigma=3) == pytest.approx(d(2.999), abs=1e-3)
    assert model.predict(table(0.0), sigma=3).p_1[0] == pytest.approx(0.002, abs=3e-4)


def test_a_level_that_failed_the_check_is_not_used_afterwards():
    model, trials = two_values(dist.Laplace), table(-1.0, 0.5, 2.0)

    @in_double
    def levels(**changes):
        experiment, values = model.task(trials).at({"sigma": 1})
        found = refinement.probabilities(replace(experiment, **changes), values, 0)
        groups = refinement.behaviours(found.experiment, found.resolutions)
        return {behaviour.route.integrand.resolution for _, behaviour in groups}

    assert levels() == {0}
    assert levels(coarsest=FINEST) == {FINEST}
