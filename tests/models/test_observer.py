"""A researcher's own program: right numbers, or a message that names the site."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracles
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import models
from observerzoo.models.experiments.fingerprints import fingerprint
from observerzoo.models.visual_search import visual_search

PRIORS = {"sigma": dist.LogNormal(1.5, 1), "prior": dist.Beta(8, 8)}
SIGMA = {"sigma": PRIORS["sigma"]}
TRIALS = pd.DataFrame({"stimulus": np.linspace(-15, 15, 21)})


def my_world(sigma, prior):
    category = numpyro.sample("category", dist.Bernoulli(prior))
    stimulus = numpyro.sample("stimulus", dist.Normal(0, jnp.where(category, 12, 3)))
    numpyro.sample("measurement", dist.Normal(stimulus, sigma))


def test_step_1_alone_gives_step_3_with_lapses():
    computed = models.Observer(my_world, "category", PRIORS).response_probability(
        TRIALS, sigma=4, prior=0.4, lapse=0.1
    )
    expected = oracles.gaussian_classes(TRIALS.stimulus, 4, 0.4, (0, 0), (3, 12))
    np.testing.assert_allclose(computed[:, 1], 0.05 + 0.9 * expected, atol=1e-6)


def test_a_new_observer_sees_a_changed_variable():
    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.deterministic("stimulus", gap * category)
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))

    for gap in (1.0, 6.0):
        computed = models.Observer(world, "category", SIGMA).response_probability(TRIALS, sigma=4)
        np.testing.assert_allclose(
            computed[:, 1], special.ndtr((TRIALS.stimulus - gap / 2) / 4), atol=1e-9
        )


def test_beliefs_set_the_criterion_and_the_truth_sets_the_noise():
    priors = PRIORS | {"assumed": dist.LogNormal(1, 1)}
    model = models.Observer(my_world, "category", priors, beliefs={"sigma": "assumed"})
    computed = model.response_probability(TRIALS, sigma=6, assumed=1, prior=0.5)
    reach = np.sqrt(np.log(145 / 10) / (1 / 10 - 1 / 145))
    inside = stats.norm.cdf(reach, TRIALS.stimulus, 6) - stats.norm.cdf(-reach, TRIALS.stimulus, 6)
    np.testing.assert_allclose(computed[:, 0], inside, atol=1e-6)


def test_columns_supply_other_arguments_and_sites_can_be_renamed():
    def world(sigma, contrast, width=12.0):
        side = numpyro.sample("side", dist.DiscreteUniform(1, 2))
        tilt = numpyro.sample("tilt", dist.Normal(0, jnp.where(side == 2, width, 3)))
        numpyro.sample("x", dist.Normal(tilt, sigma / contrast))

    model = models.Observer(world, "side", SIGMA, stimulus="tilt", measurement="x")
    trials = TRIALS.rename(columns={"stimulus": "tilt"})
    predicted = model.predict(trials.assign(contrast=0.5), sigma=2)
    expected = oracles.gaussian_classes(trials.tilt, 4, 0.5, (0, 0), (3, 12))
    np.testing.assert_allclose(predicted.p_2, expected, atol=1e-6)
    with pytest.raises(ValueError, match="'contrast' is neither a parameter nor a column"):
        model.predict(trials, sigma=2)


CLASSES = {
    "uniform": (
        lambda c: dist.Uniform(-4.0 - 6 * c, 4.0 + 6 * c),
        lambda c: stats.uniform(-4 - 6 * c, 8 + 12 * c),
    ),
    "gamma": (lambda c: dist.Gamma(2.0 + 4 * c, 0.5), lambda c: stats.gamma(2 + 4 * c, scale=2)),
    "student": (lambda c: dist.StudentT(4.0, 6.0 * c, 2.0), lambda c: stats.t(4, 6 * c, 2)),
    "laplace": (lambda c: dist.Laplace(6.0 * c, 2.0), lambda c: stats.laplace(6 * c, 2)),
}


@pytest.mark.parametrize("family", CLASSES)
def test_latents_without_a_conjugate_form_match_brute_force_at_any_noise(family):
    ours, theirs = CLASSES[family]

    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        numpyro.sample(
            "measurement", dist.Normal(numpyro.sample("stimulus", ours(category)), sigma)
        )

    x, s = np.linspace(0.3, 9.5, 12), np.arange(-200, 200, 0.001) + 0.0005
    model = models.Observer(world, "category", SIGMA)
    for sigma in (0.02, 1.0, 30.0):
        first, second = (stats.norm.pdf(x[:, None], s, sigma) @ theirs(c).pdf(s) for c in (0, 1))
        np.testing.assert_allclose(
            model.posterior(x, sigma=sigma)[:, 1], second / (first + second), atol=5e-4
        )


def test_a_normal_latent_behind_a_curved_link_is_not_taken_for_conjugate():
    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.sample("stimulus", dist.Normal(2.0 * category, 1.0))
        numpyro.sample("measurement", dist.Normal(jnp.exp(stimulus), sigma))

    x, s = np.linspace(0.5, 12, 9), np.linspace(-8, 10, 200_001)
    first, second = (
        stats.norm.pdf(x[:, None], np.exp(s), 0.5) @ stats.norm.pdf(s, m) for m in (0, 2)
    )
    np.testing.assert_allclose(
        models.Observer(world, "category", SIGMA).d(x, sigma=0.5), np.log(second / first), atol=1e-4
    )


def test_an_enumerated_site_in_a_plate_does_not_underflow():
    def world(set_size, sigma):
        present = numpyro.sample("present", dist.Bernoulli(0.5))
        location = numpyro.sample("location", dist.DiscreteUniform(1, set_size))
        with numpyro.plate("items", set_size):
            here = numpyro.sample(
                "here", dist.Bernoulli(0.5 * present * (jnp.arange(1, set_size + 1) == location))
            )
            numpyro.sample(
                "measurement", dist.Normal(numpyro.deterministic("stimulus", 1.0 * here), sigma)
            )

    x = np.array([0.0, 0.0, 1.0])
    expected = special.logsumexp(np.logaddexp((x - 0.5) / 0.002**2, 0)) - np.log(6)
    assert models.Observer(world, "present", SIGMA).d(x, sigma=0.002) == pytest.approx(expected)


def test_a_copy_of_search_that_breaks_the_shortcut_gets_the_general_route():
    def crowded(set_size, sigma):
        visual_search(set_size, sigma * set_size**0.5)

    trials = oracles.table([[0.0, 10, 10, 10], [10.0, 10, 10, 10], [0.0, 10]])
    computed = models.Observer(crowded, "target_present", SIGMA).response_probability(
        trials, sigma=3
    )
    expected = [
        oracles.gaussian_search(row.dropna(), 3 * row.count() ** 0.5, 0.5)
        for _, row in trials.iterrows()
    ]
    np.testing.assert_allclose(computed[:, 1], expected, atol=0.01)


def test_spike_counts_as_the_measurement():
    def world(gain):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.deterministic("stimulus", 1.0 + category)
        numpyro.sample("measurement", dist.Poisson(gain * stimulus))

    model = models.Observer(world, "category", {"gain": dist.LogNormal(1, 1)})
    computed = model.response_probability(pd.DataFrame({"stimulus": [1.0, 2.0]}), gain=5.0)
    np.testing.assert_allclose(computed[:, 1], stats.poisson.sf(5 / np.log(2), [5, 10]), atol=0.015)


def with_latent(draw):
    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.deterministic("stimulus", category + draw(category))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))

    return world


def ignores_its_stimulus(sigma):
    category = numpyro.sample("category", dist.Bernoulli(0.5))
    numpyro.deterministic("stimulus", 1.0 * category)
    numpyro.sample("measurement", dist.Normal(category, sigma))


def noise_follows_the_class(sigma):
    category = numpyro.sample("category", dist.Bernoulli(0.5))
    stimulus = numpyro.sample("stimulus", dist.Normal(category, 1))
    numpyro.sample("measurement", dist.Normal(stimulus, sigma * (1 + category)))


def items_interact(sigma):
    category = numpyro.sample("category", dist.Bernoulli(0.5))
    with numpyro.plate("items", 2):
        stimulus = numpyro.sample("stimulus", dist.Normal(category, 1))
        numpyro.sample("measurement", dist.Normal(stimulus + 0.3 * stimulus[::-1], sigma))


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        (
            with_latent(lambda _: numpyro.sample("count", dist.Poisson(2.0))),
            {},
            "'count' has no fixed, finite set",
        ),
        (
            with_latent(lambda _: numpyro.sample("pair", dist.Dirichlet(jnp.ones(2)))[0]),
            {},
            "'pair' has several dim",
        ),
        (
            with_latent(lambda _: numpyro.sample("seen", dist.Normal(), obs=1.0)),
            {},
            "'seen' has obs=",
        ),
        (with_latent(lambda category: 1 if category else 0), {}, r"jnp.where\(condition"),
        (
            with_latent(lambda _: sum(numpyro.sample(f"n{i}", dist.Gamma(2.0)) for i in range(4))),
            {},
            "the limit is",
        ),
        (with_latent(lambda _: 0), {"infer": "class"}, "no site 'class'"),
        (
            with_latent(lambda _: 0),
            {"rule": lambda measurement: measurement > 0},
            "signed quantity",
        ),
        (with_latent(lambda _: 0), {"priors": SIGMA | {"bias": dist.Normal()}}, "prior for 'bias'"),
        (with_latent(lambda _: 0), {"priors": {"sigma": 3.0}}, "continuous NumPyro distribution"),
        (ignores_its_stimulus, {}, "No measurement depends on site 'stimulus'"),
        (noise_follows_the_class, {}, "depends on site 'category' other than through"),
        (items_interact, {}, "items of site 'stimulus' are not independent"),
    ],
)
def test_a_program_that_cannot_be_handled_is_refused(program, options, message):
    trials = oracles.table([[0.0, 1.0]]) if program is items_interact else TRIALS
    with pytest.raises(ValueError, match=message):
        model = models.Observer(program, **{"infer": "category", "priors": SIGMA, **options})
        model.response_probability(trials, sigma=1.0)


def test_a_fingerprint_covers_a_large_table_inside_a_compiled_helper():
    def of(entry):
        table = np.zeros(5000)
        table[4000] = entry
        return fingerprint(lambda i: jax.jit(lambda j: jnp.asarray(table)[j])(i), 3)

    assert of(1) == of(1) != of(2)


def test_annotations_may_name_types_that_were_never_imported():
    def world(sigma: Unknown):  # noqa: F821
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        numpyro.sample(
            "measurement", dist.Normal(numpyro.deterministic("stimulus", category), sigma)
        )

    model = models.Observer(world, "category", {"sigma": dist.LogNormal(0, 1)})
    assert model.d(2.0, sigma=1) == pytest.approx(1.5)
