"""Hierarchical fits, against brute-force integration over every member's offset."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.jobs import plan
from observerzoo.fitting.sampling.transport import Transport
from observerzoo.models.numerics.compiling import in_double

MODEL = models.Discrimination()
FIXED = {"prior": 0.5, "lapse": 0.04}
LABELS = ["S10", "007", "S2", "=x", "7", "é"]


def group(counts, seed=0):
    rng = np.random.default_rng(seed)
    design = pd.DataFrame({"subject": np.repeat(LABELS, counts)})
    design["stimulus"] = rng.choice([-2.0, -0.7, 0.7, 2], len(design))
    sigma = np.repeat(np.exp(0.4 * rng.normal(size=len(LABELS))), counts)
    return MODEL.simulate(design, seed, sigma=sigma, **FIXED)


@pytest.mark.parametrize("counts", [[6, 10, 4, 12, 8, 20], [900, 30, 1500, 5, 700, 1100]])
def test_few_or_many_trials_give_the_posterior_of_a_dense_grid(counts):
    trials = group(counts)
    fit = fitting.fit(MODEL, trials, "sigma ~ (1 | subject)", fixed=FIXED, progress=False)
    assert fit.converged and fit.hierarchical

    own, mean = np.linspace(-7, 7, 1401), np.linspace(-3, 3, 121)
    spread = (np.arange(100) + 0.5) * 0.04
    given = stats.norm.pdf(own, mean[:, None, None], spread[:, None])
    log_weight = stats.norm.logpdf(mean, 0, 1.5)[:, None] + stats.halfnorm.logpdf(spread)
    for _, rows in trials.groupby("subject"):
        yes = 0.02 + 0.96 * special.ndtr(rows.stimulus.to_numpy() / np.exp(own[:, None]))
        likelihood = special.softmax(stats.bernoulli.logpmf(rows.response, yes).sum(1))
        log_weight += np.log(given @ likelihood + 1e-300)
    weight, posterior = special.softmax(log_weight), fit.idata["posterior"]
    for draws, grid, mass in (
        (np.log(posterior["sigma"]), mean, weight.sum(1)),
        (posterior["sigma_sd"], spread, weight.sum(0)),
    ):
        for level in (0.05, 0.5, 0.95):
            below = (draws < np.interp(level, np.cumsum(mass) - mass / 2, grid)).mean()
            assert abs(below - level) < 4 * np.sqrt(level * (1 - level) / 400)
    np.testing.assert_allclose(
        posterior["sigma_subject"],
        posterior["sigma"].data[..., None] * np.exp(posterior["sigma_offset"].data),
    )
    assert posterior["subject"].to_numpy().tolist() == ["007", "7", "=x", "S2", "S10", "é"]


@pytest.fixture(scope="module")
def slopes():
    design = group([300] * 6).drop(columns="response")
    design["load"] = np.resize([1, 2, 4], len(design))
    design = design[(design.subject != "S2") | (design.load < 4)]
    trials = MODEL.simulate(design, 1, sigma=0.6 * design.load**0.5, **FIXED)
    formulas = ["sigma ~ log(load) + (1 + log(load) | subject)", "prior ~ (1 | subject)"]
    priors = {"sigma:sd(log(load) | subject)": dist.HalfNormal(0.2)}
    return fitting.fit(MODEL, trials, formulas, priors=priors, progress=False)


def test_group_slopes_missing_conditions_and_contrasts(slopes):
    summary = slopes.summary()
    assert (
        slopes.converged and slopes.notes.priors["sigma:sd(log(load)|subject)"] == "HalfNormal(0.2)"
    )
    power = summary.loc["sigma_coefficient[log(load)]"]
    assert abs(power["mean"] - 0.5) < 3.5 * power["sd"]
    assert "sigma_subject[subject=S2, load=2]" in summary.index
    assert "sigma_subject[subject=S2, load=4]" not in summary.index
    contrast = slopes.contrasts().loc["sigma[load=4] − sigma[load=1]"]
    assert contrast["mean"] == pytest.approx(
        np.ptp(summary["mean"][["sigma[load=4]", "sigma[load=1]"]])
    )
    assert (
        contrast["ratio_lower_95"] < 2 < contrast["ratio_upper_95"]
        and contrast["p_positive"] > 0.99
    )
    assert "Members of the group" in slopes.report()
    assert slopes.checks("007")["trials"].max() <= 300 < slopes.checks()["trials"].sum()


def test_a_saved_group_predicts_its_members_and_a_newcomer(slopes, tmp_path):
    slopes.save(tmp_path, report=False)
    fit, rows = fitting.load(tmp_path), slopes.trials.iloc[::97]
    draws = fit.idata["posterior"].sizes["draw"] * 4
    chances = fit.predict(rows, draws)[["p_0", "p_1"]].to_numpy()[
        np.arange(len(rows)), rows.response
    ]
    stored = np.exp(slopes.idata["log_likelihood"]["response"][..., ::97]).mean(("chain", "draw"))
    np.testing.assert_allclose(chances, stored, atol=1e-6)
    newcomer = fit.predict(pd.DataFrame({"subject": ["new"], "load": 4, "stimulus": 1.2}))
    assert newcomer.p_1.item() == pytest.approx(0.02 + 0.96 * special.ndtr(1), abs=0.04)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sigma ~ 1 | subject", "not a group term"),
        ("sigma ~ (1 | subjet)", "Did you mean 'subject'"),
        ("sigma ~ (1 | subject) + (1 | subject)", "same effect"),
        ("sigma ~ (1 | lab)", "only one lab"),
    ],
)
def test_bad_group_terms_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        fitting.fit(MODEL, group([5] * 6).assign(lab="here"), formula, progress=False)


@in_double
def test_the_transport_whitens_the_gaussian_of_a_dense_factorization():
    trials = group([8] * 6).assign(load=np.resize([1, 2], 48), day=np.resize([1, 2, 3], 48))
    formulas = ["sigma ~ load + (1 + load | subject) + (1 | day)", "prior ~ (1 | subject)"]
    (job,) = plan(fitting.Candidate(MODEL, formulas), trials)
    unknowns, rng = job.experimenter.unknowns, np.random.default_rng(0)
    (grid, rest), spread, size = unknowns.by_member, unknowns.is_spread, unknowns.size
    assert grid.shape == (6, 3)
    curvature = np.eye(size)
    for own in grid:
        linked = np.append(own, rest[~spread[rest]])
        curvature[np.ix_(linked, linked)] += np.cov(rng.normal(size=(len(linked), 5)))
    at, gradient, z = rng.normal(size=(3, size))
    transport = Transport.fitted(unknowns, curvature, at, gradient)

    precision = curvature + unknowns.among(unknowns(z).precision, *[np.arange(size)] * 2)
    gap = (y := transport(unknowns, z)[0]) - np.linalg.solve(
        precision, (curvature @ at - gradient) * ~spread
    )
    assert gap @ precision @ gap == pytest.approx(z @ z)
    assert transport(unknowns, z)[1] == pytest.approx(-np.linalg.slogdet(precision)[1] / 2)
    np.testing.assert_allclose(transport.inverse(unknowns, y), z, atol=1e-10)
