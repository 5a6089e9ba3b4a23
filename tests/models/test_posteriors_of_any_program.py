"""Step 2 for programs that are not in the zoo, against closed forms and dense grids."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample
from scipy import special, stats

from observerzoo import models
from observerzoo.models.inference.degrees import Traced
from observerzoo.models.numerics.compiling import in_double

SIGMA = {"sigma": dist.LogNormal(0.0, 0.5)}
EVEN = dist.Categorical(np.array([0.5, 0.5]))


def estimator(belief, noise=dist.Normal, **options):
    def world(sigma):
        sample("measurement", noise(sample("stimulus", belief()), sigma))

    return models.Observer(world, "stimulus", SIGMA, **options)


def on_orientation(stimulus, sigma):
    return models.noise(stimulus, 1 / sigma**2, 180)


@pytest.mark.parametrize("low", [-90.0, 0.0])
def test_an_estimate_on_a_circle_is_the_circular_mean_within_the_priors_range(low):
    model = estimator(lambda: dist.Uniform(low, low + 180), on_orientation)
    x = low + np.array([1, 70, 100, 179.0])
    np.testing.assert_allclose(model.estimate(x, sigma=20), x, atol=1e-6)


def test_a_doubled_angle_has_half_the_period_of_its_noise():
    model = estimator(lambda: dist.Uniform(0, np.pi), lambda s, k: dist.VonMises(2 * s, k))
    np.testing.assert_allclose(model.estimate([0.2, -0.2], sigma=3), [0.1, np.pi - 0.1], atol=1e-5)


def test_a_von_mises_prior_pulls_the_estimate_by_adding_vectors():
    model = estimator(lambda: dist.VonMises(3.0, 2.0), dist.VonMises)
    x = np.array([-3.0, 0.5])
    expected = np.angle(2 * np.exp(3j) + 5 * np.exp(1j * x))
    np.testing.assert_allclose(model.estimate(x, sigma=5), expected, atol=1e-6)


def test_a_mode_stays_in_the_support():
    model = estimator(lambda: dist.Uniform(600, 1000), readout="map")
    x = np.array([450.0, 700, 1050])
    np.testing.assert_allclose(model.estimate(x, sigma=60), x.clip(600, 1000), atol=0.01)


def test_the_highest_mode_is_found_though_it_is_narrow_and_holds_little_mass():
    belief = dist.MixtureSameFamily(EVEN, dist.Normal(np.zeros(2), np.array([0.01, 10.0])))
    x, grid = np.array([13.0, 17.0]), np.linspace(-1, 30, 310_001)
    prior = stats.norm.pdf(grid, 0, 0.01) + stats.norm.pdf(grid, 0, 10)
    expected = grid[np.argmax(prior * stats.norm.pdf(x[:, None], grid, 4), axis=1)]
    assert expected[0] < 0.1 < 10 < expected[1]
    found = estimator(lambda: belief, readout="map").estimate(x, sigma=4)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    "belief",
    [
        lambda: dist.ImproperUniform(dist.constraints.real, (), ()),
        lambda: dist.Normal(0, 1).mask(False),
        lambda: dist.Cauchy(0, 1),
    ],
    ids=["improper", "masked", "cauchy"],
)
def test_mass_far_out_in_a_flat_or_heavy_tailed_prior_is_found(belief):
    x = np.array([-3e4, 1e7])
    np.testing.assert_allclose(estimator(belief).estimate(x, sigma=0.5), x, rtol=0, atol=1e-3)


def test_two_narrow_peaks_far_apart_both_count():
    model = estimator(lambda: dist.Normal(10, 30), lambda s, sigma: dist.Normal(s**2, sigma))
    weight = stats.norm.pdf([20, -20], 10, 30)
    assert model.estimate(400.0, sigma=0.01) == pytest.approx(
        weight @ [20, -20] / weight.sum(), 1e-4
    )


def test_a_kink_in_the_tail_is_not_taken_for_conjugate():
    model = estimator(lambda: dist.Normal(10, 4), lambda s, w: dist.Normal(jnp.maximum(s, 0), w))
    x, grid = np.array([-3.0, 0]), np.linspace(-30, 60, 90_001)
    weight = stats.norm.pdf(x[:, None], grid.clip(0), 1) * stats.norm.pdf(grid, 10, 4)
    np.testing.assert_allclose(model.estimate(x, sigma=1), weight @ grid / weight.sum(1), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "degree"),
    [
        (lambda x: jnp.where(np.array([True, False]), 3 * x, 1.0).sum() / 2, 1),
        (lambda x: ((x - 1) ** 2).sum() + x[0] * x[1], 2),
        (lambda x: x**2.0 * x, 3),
        (lambda x: jnp.maximum(x, -1e9), np.inf),
        (lambda x: jnp.where(x > 1e9, 0, x), np.inf),
        (lambda x: 1 / x, np.inf),
        (lambda x: jnp.exp(2.0) + jnp.zeros_like(x), 0),
    ],
)
def test_degrees_are_read_off_the_traced_steps(function, degree):
    assert in_double(Traced)(function, np.ones(2)).degrees(1) == degree


def classifier(stimulus, noise=dist.Normal):
    def world(sigma):
        category = sample("category", dist.Bernoulli(0.5))
        sample("measurement", noise(sample("stimulus", stimulus(category)), sigma))

    return models.Observer(world, "category", SIGMA)


def test_a_point_mass_is_a_value():
    model = classifier(lambda c: dist.Delta(2.0 * c - 1))
    np.testing.assert_allclose(model.d([-1, 2.0], sigma=1), [-2, 4], atol=1e-9)


def test_a_transformed_distribution_keeps_its_bases_support():
    def stimulus(c):
        stretch = dist.transforms.AffineTransform(3.0 * c, 4.0)
        return dist.TransformedDistribution(dist.Uniform(0, 1), stretch)

    x = np.array([1.0, 3.2, 8])
    low, high = (special.ndtr(x - start) - special.ndtr(x - start - 4) for start in (0, 3))
    np.testing.assert_allclose(classifier(stimulus).d(x, sigma=1), np.log(high / low), atol=1e-4)


def test_a_spike_and_a_slab():
    parts = [dist.Delta(0.0), dist.Normal(0, 3)]
    model = estimator(lambda: dist.MixtureGeneral(EVEN, parts, support=dist.constraints.real))
    x = np.array([0.5, 2.5])
    slab, spike = stats.norm.pdf(x, 0, 10**0.5), stats.norm.pdf(x)
    np.testing.assert_allclose(model.estimate(x, sigma=1), 0.9 * x * slab / (slab + spike))


def boxcar(stimulus, half):
    return dist.Uniform(stimulus - half, stimulus + half)


def test_hard_edged_noise_far_narrower_than_the_prior():
    model = classifier(lambda c: dist.Normal(0, jnp.where(c, 12.0, 3.0)), boxcar)
    x = np.array([2.0, 13])
    narrow, wide = (
        special.ndtr((x + 0.002) / sd) - special.ndtr((x - 0.002) / sd) for sd in (3, 12)
    )
    np.testing.assert_allclose(model.d(x, sigma=0.002), np.log(wide / narrow), atol=1e-3)


def test_a_measurement_that_no_hypothesis_allows_is_an_error():
    model = classifier(lambda c: dist.Delta(1.0 * c), boxcar)
    np.testing.assert_array_equal(model.posterior([0.5, 1.9], sigma=1), [[0.5, 0.5], [0, 1]])
    with pytest.raises(ValueError, match="impossible under every hypothesis"):
        model.posterior(2.5, sigma=1)
    with pytest.raises(ValueError, match="impossible under every hypothesis"):
        model.predict(pd.DataFrame({"stimulus": [0, 1.5]}), sigma=1)


def test_a_scaled_site_counts_by_its_scale():
    def world(sigma):
        stimulus = sample("stimulus", dist.Normal(0, 1))
        with numpyro.handlers.scale(scale=0.5):
            sample("measurement", dist.Normal(stimulus, sigma))

    assert models.Observer(world, "stimulus", SIGMA).estimate(3.0, sigma=1) == pytest.approx(1)


def test_weights_that_do_not_sum_to_one_are_refused_by_site():
    def world(sigma):
        k = sample("category", dist.Categorical(jnp.array([30.0, 10, 5])))
        sample("measurement", dist.Normal(deterministic("stimulus", 1.0 * k), sigma))

    model = models.Observer(world, "category", SIGMA)
    for ask in (model.posterior, model.simulate):
        with pytest.raises(ValueError, match="site 'category'.*sum to 1"):
            ask(1, sigma=1)


def test_a_parameter_for_each_row_counts_once():
    model, x, priors = models.VisualSearch(), np.array([4.0, 9, 11, 10]), np.array([0.2, 0.5, 0.8])
    ratio = np.mean(stats.norm.pdf(x, 0, 4) / stats.norm.pdf(x, 10, 4))
    for prior in (priors[:, None], priors):
        found = model.d(np.tile(x, (3, 1)), sigma=4, prior=prior)
        np.testing.assert_allclose(found, np.log(ratio) + special.logit(priors))
    with pytest.raises(ValueError, match="'prior' cannot vary between items"):
        model.d(x[:3], sigma=4, prior=priors)


def test_nested_plates():
    def world(sigma, set_size):
        category = sample("category", dist.Bernoulli(0.5))
        with plate("items", set_size):
            stimulus = sample("stimulus", dist.Normal(2.0 * category - 1, 1))
            with plate("looks", 2):
                sample("measurement", dist.Normal(stimulus, sigma))

    x = np.random.default_rng(0).normal(size=(5, 2, 3))
    found = models.Observer(world, "category", SIGMA).d(x, sigma=2)
    np.testing.assert_allclose(found, 2 * x.mean(1).sum(1) / (1 + 4 / 2))


def test_a_flat_belief_about_the_centre_judges_sameness_alike_everywhere():
    x, sd = np.array([[0, 7.0], [170, 177]]), 2**0.5 * np.array([4, np.hypot(4, 10)])
    expected = np.subtract(*stats.norm.logpdf(7, 0, sd))
    np.testing.assert_allclose(models.Sameness().d(x, sigma=4), expected, atol=1e-5)
    assumed = {"beliefs": {"sigma": "assumed"}, "priors": {"assumed": dist.LogNormal(1, 1)}}
    np.testing.assert_allclose(models.Sameness(**assumed).d(x, assumed=4), expected, atol=1e-5)
    assert models.CueCombination(**assumed).estimate(x[1], assumed=4) == pytest.approx(173.5)


@pytest.mark.parametrize(
    ("model", "centre"),
    [
        (models.Sameness(centre_sd=30), 150),
        (models.CausalInference(), 80),
        (models.Classification(), 35),
        (models.Estimation(means=(0, 10), sds=(2, 2)), 30),
        (models.Discounting(), 1.5),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_stimuli_that_a_fixed_belief_rules_out_are_refused(model, centre):
    trials = model.simulate(
        pd.DataFrame({"set_size": [2] * 60}).filter(["set_size"] * model.definition.sized), sigma=1
    )
    model.check(trials)
    moved = trials.assign(
        **{name: trials[name] + centre for name in trials.filter(like="stimulus")}
    )
    with pytest.raises(ValueError, match="SDs from where this observer believes"):
        model.check(moved)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: models.CausalInference(report="estimate"), ValueError, "one of two alternatives"),
        (lambda: models.Estimation(rule=lambda d: d), ValueError, "asks for d.*continuous"),
        (lambda: models.Sameness(spraed=3), TypeError, "no option 'spraed'. Did you mean 'spread'"),
        (lambda: estimator(lambda: dist.Delta(0.0), readout="map"), ValueError, "point masses"),
    ],
)
def test_what_a_model_cannot_do_is_said_plainly(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_an_observer_whose_outside_variable_has_changed_is_refused():
    width = [1.0]
    model = estimator(lambda: dist.Normal(0, width[0]))
    assert model.estimate(2.0, sigma=1) == pytest.approx(1)
    width[0] = 3.0
    with pytest.raises(ValueError, match="has changed since"):
        model.estimate(2.0, sigma=1)


def test_a_mode_on_the_edge_of_an_arc():
    def world(sigma):
        s = sample("stimulus", dist.Uniform(138.0, 186.0))
        sample("measurement", models.noise(s, 1 / sigma**2, 360.0))

    model = models.Observer(world, "stimulus", {"sigma": dist.LogNormal(3, 1)}, readout="map")
    x = np.linspace(100, 220, 61)
    np.testing.assert_allclose(model.estimate(x, sigma=24), x.clip(138, 186), atol=0.01)


def test_noise_that_swings_with_the_stimulus_through_a_heavy_tail():
    def world(sigma):
        c = sample("category", dist.Bernoulli(0.5))
        s = sample("stimulus", dist.Cauchy(3.0 * c - 1, 0.75))
        sample("measurement", dist.Normal(s, sigma * (1 + jnp.sin(s / 5) ** 2)))

    x, s = np.linspace(-8, 8, 200), np.linspace(-40, 40, 8001)
    likelihood = stats.norm.pdf(x[:, None], s, 1 + np.sin(s / 5) ** 2)
    zero, one = (likelihood @ stats.cauchy.pdf(s, centre, 0.75) for centre in (-1, 2))
    found = models.Observer(world, "category", {"sigma": dist.LogNormal(0, 1)}).d(x, sigma=1)
    np.testing.assert_allclose(found, np.log(one / zero), atol=1e-3)


def test_a_gamma_prior_whose_width_is_a_latent():
    def world(sigma):
        c = sample("category", dist.Bernoulli(0.5))
        mean, sd = 10.0 + c, (1 + c) * sample("width", dist.LogNormal(0.0, 0.3))
        s = sample("stimulus", dist.Gamma((mean / sd) ** 2, mean / sd**2))
        sample("measurement", dist.Poisson(s / sigma))

    def evidence(c, z=np.linspace(-8, 8, 801)):  # noqa: B008
        rate = (10 + c) / ((1 + c) * np.exp(0.3 * z)) ** 2
        return stats.nbinom.pmf(14, (10 + c) * rate, rate / (rate + 1)) @ stats.norm.pdf(z)

    found = models.Observer(world, "category", {"sigma": dist.LogNormal(0, 1)}).d(14, sigma=1)
    assert found == pytest.approx(np.log(evidence(1) / evidence(0)), abs=1e-3)
