"""Causal inference from two Gaussian measurements, against closed forms on a dense grid."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, sample
from scipy import special, stats

from observerzoo import models

VALUES = {"sigma_v": 2.75, "sigma_a": 5.5, "spread": 4.26, "same": 0.56}
OTHER = {"sigma": 1.0, "prior_mean": 0, "prior_sd": 1}
RNG = np.random.default_rng(0)
TRIALS = pd.DataFrame(RNG.uniform(-15, 15, (60, 2)), columns=["light", "sound"])


def world(sigma_v, sigma_a, spread, same, gain=1.0):
    common = sample("common", dist.Bernoulli(same))
    light = sample("light", dist.Normal(0, spread))
    sound = deterministic(
        "sound", jnp.where(common, light, sample("other", dist.Normal(0, spread)))
    )
    sample("seen", dist.Normal(light, sigma_v))
    sample("heard", dist.Normal(gain * sound, sigma_a))


def observer(infer, **options):
    priors = dict.fromkeys(VALUES, dist.LogNormal(1, 0.5)) | {"same": dist.Beta(2, 2)}
    sites = {"stimulus": ("light", "sound"), "measurement": ("seen", "heard")}
    return models.Observer(world, infer, priors, **sites, **options)


def by_hand(x, y, sigma_v, sigma_a, spread, same):
    """The log posterior ratio for one source, and the posterior mean of the light."""
    v, a, p = sigma_v**2, sigma_a**2, spread**2
    one = stats.multivariate_normal([0, 0], [[v + p, p], [p, a + p]]).logpdf(np.stack([x, y], -1))
    two = stats.norm.logpdf(x, 0, np.sqrt(v + p)) + stats.norm.logpdf(y, 0, np.sqrt(a + p))
    d, apart = one - two + special.logit(same), x * p / (v + p)
    return d, apart + special.expit(d) * ((x / v + y / a) / (1 / v + 1 / a + 1 / p) - apart)


def on_a_grid(quantity, trials=TRIALS, values=VALUES):
    """The mean over the noise of `quantity(trial, d, estimate)`."""
    x, y = np.linspace(-35, 35, 701), np.linspace(-50, 50, 501)
    found = by_hand(*np.meshgrid(x, y, indexing="ij"), **values)
    return np.array(
        [
            special.softmax(stats.norm.logpdf(x, trial.light, values["sigma_v"]))
            @ quantity(trial, *found)
            @ special.softmax(stats.norm.logpdf(y, trial.sound, values["sigma_a"]))
            for trial in trials.itertuples()
        ]
    )


def test_the_posterior_mean_survives_compilation():
    x, y = 10 * RNG.normal(size=(2, 2000))
    found = observer("light").estimate({"seen": x, "heard": y}, **VALUES)
    np.testing.assert_allclose(found, by_hand(x, y, **VALUES)[1], atol=1e-8)


@pytest.mark.parametrize("beliefs", [{"gain": 1}, partial(world, gain=1.0)])
def test_a_belief_held_at_a_number_is_not_replaced_by_the_truth(beliefs):
    model = observer("common", beliefs=beliefs, defaults={"gain": 2.0})
    found = model.d({"seen": 3.0, "heard": 6.0}, **VALUES)
    assert found == pytest.approx(by_hand(3.0, 6.0, **VALUES)[0])


def test_densities_with_little_motor_noise():
    model, noises = (
        observer("light", response_range=(-45, 45)),
        {"motor_noise": 0.25, "lapse": 0.01},
    )
    trials = model.simulate(TRIALS, **VALUES, **noises)
    density = on_a_grid(lambda t, _, mean: np.exp(-8 * (t.response - mean) ** 2), trials)
    expected = np.log(0.99 * density / (0.25 * np.sqrt(2 * np.pi)) + 0.01 / 90)
    np.testing.assert_allclose(
        model.log_likelihood(trials, **VALUES, **noises), expected, atol=0.01
    )


def beside_an_estimate(model, trials):
    """The likelihood of choices, which take the lattice in such a joint model."""
    rows = [trials.assign(task="choice"), pd.DataFrame({"task": ["other"], "stimulus": 0.0})]
    joint = models.Joint({"choice": model, "other": models.Estimation()})
    return joint.likelihood(pd.concat(rows).assign(response=1), resolution=1)


def test_choices_with_decision_noise_and_their_slopes():
    model, noises = observer("common", decision_noise=True), {"decision_noise": 0.3}
    likelihood = beside_an_estimate(model, TRIALS)

    def chance(sigma_v):
        return jnp.exp(likelihood(**VALUES | {"sigma_v": sigma_v}, **noises, **OTHER).log_prob(1))[
            :-1
        ]

    def expected(sigma_v):
        return on_a_grid(
            lambda _, d, __: special.ndtr(d / 0.3), values=VALUES | {"sigma_v": sigma_v}
        )

    with jax.enable_x64(True):
        found, slope = jax.jvp(chance, (jnp.array(2.75),), (jnp.array(1.0),))
    np.testing.assert_allclose(found, expected(2.75), atol=0.003)
    np.testing.assert_allclose(slope, (expected(2.76) - expected(2.74)) / 0.02, atol=0.005)


def test_stimuli_that_span_thousands_of_noises_are_still_resolved():
    model, centre, gap = (
        models.CausalInference(spread=3e3),
        RNG.normal(0, 1e3, 40),
        np.arange(40) / 5,
    )
    trials = pd.DataFrame({"stimulus_1": centre, "stimulus_2": centre + gap, "response": 1})
    with jax.enable_x64(True):
        found = np.exp(beside_an_estimate(model, trials)(**OTHER).log_prob(1))[:-1]
    # With so wide a prior the observer says "one source" for measurements within this reach.
    reach = np.sqrt(4 * np.log(3e3 / np.sqrt(2)) + 2 * (centre / 3e3) ** 2)
    expected = special.ndtr((reach - gap) / np.sqrt(2)) - special.ndtr((-reach - gap) / np.sqrt(2))
    np.testing.assert_allclose(found, expected, atol=0.003)
