"""Correlated group effects. All trials are simulated."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.jobs import plan

MODEL = models.Discrimination()
DESIGN = pd.DataFrame({"subject": np.arange(24) % 4, "x": np.arange(24) % 3, "stimulus": 1.0})
THREE = ["sigma ~ (1 + x | p | subject)", "prior ~ (1 | p | subject)"]


def experimenter(formulas, **priors):
    candidate = fitting.Candidate(MODEL, formulas, priors, {"lapse": 0})
    return plan(candidate, DESIGN, responses=False)[0].experimenter


@pytest.mark.parametrize(
    ("formulas", "pairs"),
    [
        (["sigma ~ (1 + x || subject)", "prior ~ (1 | subject)"], []),
        (["sigma ~ (1 | subject) + (0 + x | subject)"], []),
        (["sigma ~ (1 + x | subject)", "prior ~ (1 | subject)"], ["sigma:1, sigma:x|subject"]),
        (
            THREE,
            ["prior:1, sigma:1|subject", "prior:1, sigma:x|subject", "sigma:1, sigma:x|subject"],
        ),
    ],
)
def test_which_effects_are_correlated(formulas, pairs):
    own = experimenter(formulas)
    labels = models.compiling.in_double(own.named)(np.zeros((1, own.unknowns.size)))
    assert [label[18:-1] for label in labels if label.startswith("group_correlation")] == pairs


@models.compiling.in_double
def test_the_prior_is_lkj_with_multivariate_normal_offsets():
    own = experimenter(THREE, **{"sigma:cor(subject)": dist.LKJ(3, 1.5)})
    y = own.unknowns.draw(np.random.default_rng(0), 4000)
    found = {name: variable.values for name, variable in own.variables(y).items()}
    # Under LKJ(η) in K dimensions, each correlation is Beta(η − 1 + K/2, the same) on −1 to 1.
    for values in found["group_correlation"].T:
        assert stats.kstest((values + 1) / 2, stats.beta(2, 2).cdf).pvalue > 1e-3
    sd = np.hstack([found["prior_sd"], found["sigma_sd"]])
    offsets = np.hstack([found["prior_offset"], found["sigma_offset"]]).reshape(-1, 3, 4)
    correlation = np.tile(np.eye(3), (4000, 1, 1))
    correlation[:, [0, 0, 1], [1, 2, 2]] = correlation[:, [1, 2, 2], [0, 0, 1]] = found[
        "group_correlation"
    ]
    root = sd[..., None] * np.linalg.cholesky(correlation)
    white = np.linalg.solve(root, offsets)
    assert stats.kstest(np.sum(white**2, axis=1).ravel(), stats.chi2(3).cdf).pvalue > 1e-3

    # The density of the offsets, against that of offsets of 0 and of uncorrelated ones.
    still = np.hstack([0 * y[:, :12], y[:, 12:]])
    gap = own.constrain(y).log_prior - own.constrain(still).log_prior
    np.testing.assert_allclose(gap, -np.sum(white**2, axis=(1, 2)) / 2, rtol=1e-6)
    apart = np.hstack([still[:, :-3], 0 * y[:, -3:]])
    gap = own.constrain(still).log_prior - own.constrain(apart).log_prior
    shapes, probit = np.array([2, 2, 1.5]), y[:, -3:]
    vine = (shapes - 1) * np.log(4 * special.ndtr(probit) * special.ndtr(-probit)) - probit**2 / 2
    np.testing.assert_allclose(gap, vine.sum(1) - 2 * np.linalg.slogdet(correlation)[1], atol=1e-6)


def test_a_correlation_across_parameters_is_recovered_and_shapes_a_newcomer(tmp_path):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(24), 400)
    offsets = rng.multivariate_normal([0, 0], [[0.16, 0.29], [0.29, 0.64]], 24)
    design = pd.DataFrame({"subject": person, "stimulus": np.resize([-2.0, -1, 0, 1, 2], 9600)})
    truth = {"sigma": np.exp(offsets[person, 0]), "prior": special.expit(offsets[person, 1])}
    trials = MODEL.simulate(design, **truth)
    formulas = ["sigma ~ (1 | p | subject)", "prior ~ (1 | p | subject)"]
    fit = fitting.fit(MODEL, trials, formulas, fixed={"lapse": 0}, progress=False)
    found = fit.summary().loc["group_correlation[prior:1, sigma:1|subject]"]
    assert fit.converged and found["lower_95"] > 0.3
    assert abs(found["mean"] - np.corrcoef(offsets.T)[0, 1]) < 4 * found["sd"]

    fit.save(tmp_path, report=False)
    draws = {
        name: v.to_numpy().reshape(-1, 1) for name, v in fit.idata["posterior"].data_vars.items()
    }
    a, b = rng.normal(size=(2, len(draws["sigma"]), 200))
    b = draws["group_correlation"] * a + np.sqrt(1 - draws["group_correlation"] ** 2) * b
    sigma = draws["sigma"] * np.exp(draws["sigma_sd"] * a)
    yes = special.ndtr(sigma * (special.logit(draws["prior"]) + draws["prior_sd"] * b) / 2)
    new = pd.DataFrame({"subject": np.arange(100, 140), "stimulus": 0.0})
    predicted = fitting.load(tmp_path).predict(new).p_1.mean()
    # Without the correlation it would be about 0.04 less.
    assert predicted == pytest.approx(yes.mean(), abs=4 * yes.std() / np.sqrt(40 * 400) + 0.003)
