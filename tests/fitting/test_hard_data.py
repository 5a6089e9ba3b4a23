"""Data at the edges give an honest posterior, and likely mistakes give a message."""

import arviz_stats
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, special, stats

from observerzoo import fitting, models
from observerzoo.fitting.diagnostics import loo
from observerzoo.fitting.jobs import plan

MODEL = models.Discrimination()
DESIGN = pd.DataFrame({"stimulus": np.resize([-2.0, -1, 1, 2], 200)})
RIGHT = DESIGN.assign(response=(DESIGN.stimulus > 0) * 1)


def fit(trials, model=MODEL, **options):
    return fitting.fit(model, trials, progress=False, **options)


def findings(result):
    return dict(result.unconstrained().to_numpy())


def test_one_trial_leaves_the_prior_and_says_so():
    result = fit(RIGHT[:1])
    assert result.converged and set(findings(result)) == {"sigma", "prior", "lapse"}
    assert np.isfinite(result.summary().to_numpy()).all() and "not constrained" in result.report()


def test_ceiling_and_chance_are_named():
    assert "only from above" in findings(fit(RIGHT))["sigma"]
    guesses = DESIGN.assign(response=np.resize([0, 0, 1, 1, 1, 1, 0, 0], 200))
    assert "only from below" in findings(fit(guesses, fixed={"prior": 0.5}))["sigma"]
    assert not findings(fit(MODEL.simulate(DESIGN, sigma=1.2), fixed={"lapse": 0.0}))


def test_always_present_at_set_size_1_gives_a_finite_posterior():
    trials = pd.DataFrame({"set_size": 1, "target_present": [0, 1] * 50, "response": 1})
    result = fit(trials, models.VisualSearch())
    assert result.converged and np.isfinite(result.loo()["elpd"]).all()
    assert result.predict(trials[:2]).p_1.min() > 0.95


def test_one_error_with_no_lapses_widens_the_noise_as_a_grid_does():
    trials = RIGHT.assign(response=RIGHT.response.mask(RIGHT.index == 0, 1))
    result = fit(trials, fixed={"lapse": 0.0, "prior": 0.5})
    grid = np.linspace(-2, 1, 600)
    signed = (trials.stimulus * (2 * trials.response - 1)).to_numpy()
    log_posterior = special.log_ndtr(signed / np.exp(grid[:, None])).sum(1) - grid**2 / 4.5
    summary = result.summary().loc["sigma"]
    assert result.converged
    assert abs(summary["mean"] - special.softmax(log_posterior) @ np.exp(grid)) < summary["sd"] / 5
    with pytest.warns(fitting.FitWarning, match="all but impossible"):
        fit(trials, fixed={"lapse": 0.0, "sigma": 0.05})


def test_two_noises_that_only_add_are_named_as_a_trade_off():
    model = models.Discrimination(decision_noise=True, criterion="fixed")
    trials = model.simulate(pd.concat([DESIGN] * 10), sigma=1.0, decision_noise=1.0, criterion=0.0)
    said = " ".join(fit(trials, model, fixed={"lapse": 0.0}).unconstrained().finding)
    assert "trades off with" in said


@pytest.fixture(scope="module")
def usual():
    return fit(MODEL.simulate(DESIGN, 3, sigma=1.3, prior=0.6, lapse=0.1))


def test_shuffled_rows_give_the_same_draws_with_outputs_on_their_own_rows(usual):
    shuffled = fit(usual.trials.sample(frac=1, random_state=0))
    xr.testing.assert_identical(shuffled.idata["posterior"], usual.idata["posterior"])
    pd.testing.assert_frame_equal(shuffled.loo().sort_index(), usual.loo())


def test_words_in_a_dataframe_are_responses_too(usual):
    words = usual.trials.assign(response=usual.trials.response.map({0: "Absent", 1: "present"}))
    pd.testing.assert_frame_equal(fit(words).summary(), usual.summary())


def test_maximum_likelihood_equals_an_independent_optimizer(usual):
    s, response = usual.trials.stimulus.to_numpy(), usual.trials.response.to_numpy()

    def cost(theta):
        yes = special.ndtr(s / theta[0] + theta[0] / 2 * special.logit(theta[1]))
        return -stats.bernoulli.logpmf(response, yes + theta[2] * (0.5 - yes)).sum()

    best = optimize.minimize(cost, [1, 0.5, 0.1], bounds=[(0.1, 9), (0.01, 0.99), (0, 0.9)])
    found = usual.maximum_likelihood()
    assert found["log_likelihood"] == pytest.approx(-best.fun, abs=0.02)
    assert cost(found[["sigma", "prior", "lapse"]].to_numpy()) == pytest.approx(
        -found["log_likelihood"]
    )
    assert found["bic"] - found["aic"] == pytest.approx(3 * np.log(200) - 6)


def test_sensitivity_is_arvizs_and_a_narrow_prior_pulls(usual):
    theirs = arviz_stats.psense(usual.idata, group="prior")
    for name, value in usual.sensitivity()["prior"].items():
        assert value == pytest.approx(theirs[name].item(), rel=0.15)
    narrow = fit(usual.trials, priors={"sigma": dist.LogNormal(1.2, 0.15)}).sensitivity()
    assert narrow.loc["sigma", "sensitive"] and narrow.loc["sigma", "prior_pull"] > 0.5


def test_prior_checks_are_wider_and_an_own_statistic_is_checked(usual):
    def width(table):
        return (table.upper_95 - table.lower_95)[table.against == "stimulus"].mean()

    before = fitting.prior_checks(MODEL, usual.trials)
    assert width(before) == pytest.approx(width(usual.checks(prior=True)), rel=0.2)
    assert width(before) > 2 * width(usual.checks())
    rates = usual.check(lambda t: t.response.groupby(t.stimulus).mean())
    np.testing.assert_allclose(rates.predicted, usual.checks().predicted[:4])
    assert rates.p_above.between(0.01, 0.99).all()


@pytest.mark.parametrize("seed", range(4))
def test_loo_equals_arviz_for_light_and_heavy_tails(seed):
    rng = np.random.default_rng(seed)
    values = -np.abs(rng.standard_t(3, (2, 400, 30)) * rng.uniform(0.05, 2, 30))
    groups = {"log_likelihood": values, "posterior": values[..., :1]}
    tree = xr.DataTree.from_dict(
        {n: xr.Dataset({"y": (("chain", "draw", n + "_i"), v)}) for n, v in groups.items()}
    )
    with pytest.warns(UserWarning, match="Pareto"):
        theirs = arviz_stats.loo(tree, pointwise=True, reff=1.0)
    ours = loo.pointwise(values.reshape(800, 30))
    np.testing.assert_allclose(ours.elpd, theirs.elpd_i, atol=1e-6)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-6)
    assert loo.pointwise(np.full((800, 1), -0.7)).iloc[0].tolist() == pytest.approx([-0.7, 0, 0])


@pytest.mark.parametrize(
    ("name", "settings", "factor"),
    [
        ("visual-search", {"distractor": "uniform", "period": 180}, np.pi / 180),
        ("visual-search", {"distractor": "uniform", "period": np.pi}, 180 / np.pi),
        ("change-detection", {}, np.pi / 180),
        ("classification", {}, np.pi / 180),
        ("causal-inference", {}, np.pi / 180),
        ("sameness", {}, np.pi / 180),
    ],
)
def test_radians_for_degrees_or_the_reverse_are_refused(name, settings, factor):
    model = models.ZOO[name](**settings)
    trials = model.simulate(60, sigma=0.3)
    angles = trials.filter(regex="^(stimulus|before|after)") * factor
    with pytest.raises(ValueError, match="units"):
        fit(trials.assign(**angles), model)


def tilt(sigma):
    right = numpyro.sample("right", dist.Bernoulli(0.5))
    stimulus = numpyro.sample("stimulus", models.noise(40 * right - 20.0, 20.0**-2, 180))
    numpyro.sample("measurement", models.noise(stimulus, sigma**-2, 180))


@pytest.mark.parametrize("degrees", [np.linspace(-89.7, 89.9, 60), np.arange(-30, 30, 7)])
def test_radians_are_refused_on_a_circle_of_ones_own_but_small_angles_are_not(degrees):
    model = models.Observer(tilt, "right", {"sigma": dist.LogNormal(1, 1)})
    with pytest.raises(ValueError, match="units"):
        fit(pd.DataFrame({"stimulus": np.radians(degrees).round(3), "response": 1}), model)
    for small in (np.linspace(-3, 3, 61), np.linspace(-1.5, 1.5, 61), np.arange(-4, 5) / 2):
        assert plan(fitting.Candidate(model), pd.DataFrame({"stimulus": small, "response": 1}))


def test_179_and_1_degrees_are_2_apart():
    model = models.VisualSearch(target=1, distractor="uniform", period=180)
    trials = pd.DataFrame({"stimulus_1": [179.0, -1, 3], "stimulus_2": 60.0})
    chances = model.response_probability(trials, sigma=3.0)
    np.testing.assert_allclose(chances, chances[[2, 2, 2]], atol=1e-9)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="Give 1 to 2,000,000"):
        fit(pd.DataFrame(index=range(2_000_001)))
    with pytest.raises(ValueError, match="must be 1 to 128"):
        fit(
            RIGHT.assign(set_size=129, target_present=1).drop(columns="stimulus"),
            models.VisualSearch(),
        )
    with pytest.raises(ValueError, match="limit is 3,000"):
        many = pd.concat([RIGHT] * 16).assign(subject=range(3200))
        fit(many, formulas="sigma ~ (1 | subject)")
