"""Posteriors against dense grids, and the verdict when they cannot be trusted."""

import arviz_plots
import arviz_stats
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import oracles
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.emulation import emulator
from observerzoo.models.behaviour import items


def assert_equals_grid(draws, grid, log_posterior):
    """The mean, and the mass below three quantiles, within four Monte Carlo errors."""
    weight = special.softmax(log_posterior)
    mean = weight @ grid
    sd = np.sqrt(weight @ (grid - mean) ** 2)
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(400)
    for level in (0.05, 0.5, 0.95):
        below = np.mean(draws < np.interp(level, np.cumsum(weight) - weight / 2, grid))
        assert abs(below - level) < 4 * np.sqrt(level * (1 - level) / 400)


def test_search_with_one_free_parameter_equals_a_dense_grid():
    model = models.VisualSearch()
    trials = model.simulate(pd.DataFrame({"set_size": [1, 4] * 60}), seed=5, sigma=6.0, lapse=0.02)
    fit = fitting.fit(model, trials, fixed={"prior": 0.5, "lapse": 0.02}, progress=False)
    grid = np.linspace(np.log(2), np.log(20), 80)
    log_posterior = stats.norm.logpdf(grid, np.log(5), 1.5)
    for (size, present), responses in trials.groupby(["set_size", "target_present"]).response:
        display = [10.0 * (1 - present)] + [10.0] * (size - 1)
        yes = 0.01 + 0.98 * np.array(
            [oracles.gaussian_search(display, s, 0.5) for s in np.exp(grid)]
        )
        log_posterior += stats.binom.logpmf(responses.sum(), len(responses), yes)
    assert fit.converged
    assert_equals_grid(np.log(fit.idata["posterior"]["sigma"].to_numpy()), grid, log_posterior)


def test_a_spike_beside_a_plateau_gets_its_true_weight():
    """Past a noise of 7.3 this observer's two criteria merge and it always gives response 1."""
    model, values = models.Classification((0, 0), (3, 12)), {"prior": 0.64, "lapse": 0.4}
    trials = model.simulate(300, seed=4, sigma=7.2, **values)
    fit = fitting.fit(model, trials, fixed=values, progress=False)
    grid = np.linspace(1, 9, 8001)
    yes = 0.2 + 0.6 * np.array(
        [
            oracles.gaussian_classes(trials.stimulus.to_numpy(), s, 0.64, (0, 0), (3, 12))
            for s in np.exp(grid)
        ]
    )
    log_posterior = stats.bernoulli.logpmf(trials.response.to_numpy(), yes).sum(1)
    log_posterior += stats.norm.logpdf(grid, np.log(np.sqrt(76.5) / 2), 1.5)
    assert 0.05 < special.softmax(log_posterior)[grid < 2].sum() < 0.95
    assert fit.converged
    assert_equals_grid(np.log(fit.idata["posterior"]["sigma"].to_numpy()), grid, log_posterior)


def test_two_distant_modes_get_their_true_weights():
    model = models.Discrimination(
        rule=lambda measurement, shift: measurement - shift**2,
        priors={"shift": dist.Normal(0.2, 1)},
    )
    trials = model.simulate(
        pd.DataFrame({"stimulus": np.linspace(0, 4, 400)}), sigma=1.0, shift=1.4
    )
    fit = fitting.fit(model, trials, fixed={"sigma": 1.0, "lapse": 0.0}, progress=False)
    grid = np.linspace(-2, 2, 4001)
    yes = special.ndtr(trials.stimulus.to_numpy() - grid[:, None] ** 2)
    log_posterior = stats.bernoulli.logpmf(trials.response.to_numpy(), yes).sum(
        1
    ) + stats.norm.logpdf(grid, 0.2)
    assert fit.converged and fit.notes.modes == 2
    positive = special.softmax(log_posterior)[grid > 0].sum()
    assert (fit.idata["posterior"]["shift"] > 0).mean() == pytest.approx(
        positive, abs=4 * 0.5 / np.sqrt(400)
    )


def test_the_maximum_likelihood_is_found_in_a_mode_that_the_prior_disfavours():
    """Negative shifts cannot raise the criterion past 1.9, but the prior prefers them."""
    model = models.Discrimination(
        rule=lambda measurement, shift: (
            measurement - jnp.where(shift > 0, shift, 1.9 - 1.9 * (shift / 2 + 1) ** 2)
        ),
        priors={"shift": dist.Normal(-0.6, 1)},
    )
    stimulus = np.resize([1.0, 3.0], 1000)
    trials = pd.DataFrame(
        {"stimulus": stimulus, "response": (stimulus > 2) ^ (np.arange(1000) < 158)}
    )
    fit = fitting.fit(model, trials * 1, fixed={"sigma": 1.0, "lapse": 0.0}, progress=False)
    best = fit.maximum_likelihood()
    assert (fit.idata["posterior"]["shift"] < 0).mean() > 0.5
    assert best["shift"] == pytest.approx(2, abs=0.01)
    assert best["log_likelihood"] == pytest.approx(
        842 * special.log_ndtr(1) + 158 * special.log_ndtr(-1), abs=0.02
    )


def test_a_thin_curved_ridge_gets_its_true_length():
    """The data fix only a + b², so along the ridge b has its prior times that of a = c − b²."""
    model = models.Discrimination(
        rule=lambda measurement, a, b: measurement - a - b**2,
        priors={"a": dist.Normal(0, 1), "b": dist.Normal(0.5, 1)},
    )
    design = pd.DataFrame({"stimulus": np.linspace(-0.6, 0.6, 2000)})
    trials = model.simulate(design, sigma=0.05, a=0.0, b=0.0)
    fit = fitting.fit(model, trials, fixed={"sigma": 0.05, "lapse": 0.0}, progress=False)
    grid, posterior = np.linspace(-3, 3, 601), fit.idata["posterior"]
    total = (posterior["a"] + posterior["b"] ** 2).mean().item()
    assert fit.converged and fit.notes.jumps and abs(total) < 0.02
    log_posterior = stats.norm.logpdf(grid, 0.5) + stats.norm.logpdf(total - grid**2)
    assert_equals_grid(posterior["b"].to_numpy(), grid, log_posterior)


def test_a_rule_with_many_crossings_is_not_fitted_as_if_it_had_few():
    def rule(measurement, pitch):
        return jnp.cos(measurement * pitch)

    model = models.Discrimination(rule=rule, priors={"pitch": dist.Uniform(0.1, 1.0)})
    trials = model.simulate(
        pd.DataFrame({"stimulus": np.linspace(-6, 6, 200)}), sigma=0.5, pitch=0.9
    )
    fit = fitting.fit(model, trials, fixed={"sigma": 0.5, "lapse": 0.02}, progress=False)
    assert fit.converged and fit.notes.level > 0
    assert [setback.remedy for setback in fit.notes.history].count(
        "finer_integral"
    ) == fit.notes.level
    assert abs(fit.summary()["mean"]["pitch"] - 0.9) < 3.5 * fit.summary()["sd"]["pitch"] < 0.1


def test_localization_is_emulated_unless_the_emulator_proves_wrong(monkeypatch):
    model, fixed = models.VisualSearch(report="location", spread=8), {"lapse": 0.05}
    trials = model.simulate(60, sigma=5, **fixed)
    monkeypatch.setattr(items, "_MOST_RUNGS_PER_GRADIENT", 0)
    emulated = fitting.fit(model, trials, fixed=fixed, progress=False)
    true = emulator.EmulatorFitter.fit

    def wrong(self, box, log_likelihood):
        return true(self, box, log_likelihood and (lambda levels: 2 * log_likelihood(levels)))

    monkeypatch.setattr(emulator.EmulatorFitter, "fit", wrong)
    exact = fitting.fit(model, trials, fixed=fixed, progress=False)
    assert emulated.converged and emulated.notes.emulated
    assert exact.converged and not exact.notes.emulated
    first, second = (fit.summary().loc["sigma"] for fit in (emulated, exact))
    assert abs(first["mean"] - second["mean"]) < 4 * second["sd"] * np.sqrt(2 / 400)


def test_an_emulated_likelihood_equals_a_dense_grid():
    model, values = models.CausalInference(spread=15), {"prior": 0.5, "lapse": 0.05}
    trials = model.simulate(250, seed=1, sigma=4.0, **values)
    fit = fitting.fit(model, trials, fixed=values, progress=False)
    stimuli, grid = trials.filter(like="stimulus").to_numpy(), np.linspace(np.log(2), np.log(8), 50)
    z = special.ndtri(stats.qmc.Sobol(2, rng=0).random(2048))
    yes = [
        np.mean(oracles.common_source_ratio(stimuli[:, None] + s * z, np.full(2, s), 15) > 0, 1)
        for s in np.exp(grid)
    ]
    pointwise = stats.bernoulli.logpmf(trials.response.to_numpy(), 0.025 + 0.95 * np.array(yes))
    log_posterior = pointwise.sum(1) + stats.norm.logpdf(grid, np.log(stimuli.std() / 2), 1.5)
    assert fit.converged and fit.notes.corrected
    assert_equals_grid(np.log(fit.idata["posterior"]["sigma"].to_numpy()), grid, log_posterior)
    stored = fit.idata["log_likelihood"]["response"].mean(("chain", "draw"))
    gap = np.exp(stored.to_numpy()) - np.exp(special.softmax(log_posterior) @ pointwise)
    # The integral's own error in a probability, not the emulator's, is all that is left.
    assert np.sqrt(np.mean(gap**2)) < 0.003 and np.abs(gap).max() < 0.015


MODEL = models.Discrimination()


@pytest.fixture(scope="module")
def trials():
    design = pd.DataFrame(
        {"stimulus": np.resize([-3.0, -1, 0, 1, 3], 600), "level": np.repeat([1, 2, 4], 200)}
    )
    return MODEL.simulate(design, seed=0, sigma=0.8 * np.sqrt(design.level), prior=0.6, lapse=0.03)


@pytest.fixture(scope="module")
def fit(trials):
    return fitting.fit(MODEL, trials, ["sigma ~ 0 + C(level)"], progress=False)


def test_arviz_works_on_the_result_as_it_is(fit):
    groups = {
        "posterior",
        "prior",
        "sample_stats",
        "log_likelihood",
        "posterior_predictive",
        "observed_data",
    }
    assert groups <= set(fit.idata.children)
    summary = arviz_stats.summary(fit.idata, round_to=6)
    assert list(summary.index) == ["sigma[1]", "sigma[2]", "sigma[4]", "prior", "lapse"]
    np.testing.assert_allclose(summary["mean"].astype(float), fit.summary()["mean"], atol=1e-5)
    assert summary["r_hat"].max() <= 1.01 and summary[["ess_bulk", "ess_tail"]].min().min() >= 400
    assert 2 < arviz_stats.loo(fit.idata).p < 7
    for plot in (arviz_plots.plot_trace_dist, arviz_plots.plot_ppc_pava, arviz_plots.plot_energy):
        assert plot(fit.idata, backend="matplotlib").viz["figure"].item().axes
    plt.close("all")


def test_the_stored_log_likelihood_and_prior_are_the_models(fit, trials):
    draw = fit.idata["posterior"].isel(chain=1, draw=7)
    sigma = draw["sigma"].sel(level=trials.level.to_numpy()).to_numpy()
    yes = special.ndtr(trials.stimulus / sigma + sigma / 2 * special.logit(draw["prior"].item()))
    expected = stats.bernoulli.logpmf(trials.response, yes + draw["lapse"].item() * (0.5 - yes))
    np.testing.assert_allclose(fit.idata["log_likelihood"]["response"][1, 7], expected, atol=1e-8)
    assert stats.kstest(fit.idata["prior"]["lapse"][0], stats.beta(1, 10).cdf).pvalue > 0.001


def test_checks_cover_a_true_model_and_expose_a_wrong_one(fit, trials):
    def outside(fit):
        checks = fit.checks()
        return np.mean((checks.observed < checks.lower_95) | (checks.observed > checks.upper_95))

    wrong = fitting.fit(MODEL, trials, fixed={"sigma": 10, "prior": 0.5}, progress=False)
    assert outside(fit) < 0.15 and outside(wrong) > 0.3
    assert "the model misses something" in wrong.report()


def test_a_seed_reproduces_a_fit(fit, trials):
    again, other = (
        fitting.fit(MODEL, trials, "sigma ~ 0 + C(level)", seed=s, progress=False) for s in (0, 1)
    )
    xr.testing.assert_identical(again.idata, fit.idata)
    assert other.summary()["mean"].ne(fit.summary()["mean"]).all()


def test_other_units_give_the_same_posterior_in_those_units(fit, trials):
    model = models.Discrimination((-1000, 1000))
    scaled = fitting.fit(
        model, trials.assign(stimulus=1000 * trials.stimulus), "sigma ~ C(level)", progress=False
    )
    gap = scaled.summary()["mean"] / [1000, 1000, 1000, 1, 1] - fit.summary()["mean"]
    assert np.all(np.abs(gap) < 4 * fit.summary()["sd"] * np.sqrt(2 / 400))


def test_a_slope_formula_reports_conditions_and_its_coefficient(trials):
    fit = fitting.fit(
        MODEL,
        trials,
        ["sigma ~ log(level)"],
        priors={"sigma:log(level)": dist.Normal(0, 2)},
        progress=False,
    )
    posterior, slope = fit.idata["posterior"], fit.summary().loc["sigma_coefficient[log(level)]"]
    assert abs(slope["mean"] - 0.5) < 3.5 * slope["sd"]
    ratio = posterior["sigma"].sel(level=4) / posterior["sigma"].sel(level=1)
    np.testing.assert_allclose(ratio, 4 ** posterior["sigma_coefficient"][..., 0])
    np.testing.assert_allclose(posterior["sigma_baseline"], posterior["sigma"].sel(level=2))


def test_a_fit_that_stops_short_says_so(trials):
    with pytest.warns(fitting.FitWarning, match="Do not trust this fit.*too few effective draws"):
        fit = fitting.fit(MODEL, trials, ["sigma ~ 0 + C(level)"], max_draws=30, progress=False)
    assert not fit.converged and "Do not trust this fit" in fit.report()


def test_a_shortcut_that_fails_at_one_set_size_is_dropped():
    def odd_at_two(set_size, sigma):
        models.visual_search.visual_search(set_size, sigma * (4 if set_size == 2 else 1))

    model = models.Observer(odd_at_two, "target_present", {"sigma": dist.LogNormal(1, 1)})
    trials = models.VisualSearch().simulate(pd.DataFrame({"set_size": [2, 3] * 50}), sigma=4.0)
    notes = fitting.fit(model, trials, progress=False).notes
    assert "wrong_shortcut" in [setback.cause for setback in notes.history]
    assert notes.route == "quasi-Monte Carlo" and notes.simulation_agrees


def test_subjects_are_fitted_one_by_one_and_missed_trials_are_counted(fit, trials):
    other = trials.assign(response=trials.response.mask(trials.index < 3)).iloc[::-1]
    both = pd.concat([trials.assign(subject="007"), other.assign(subject="7")], ignore_index=True)
    fits = fitting.fit(MODEL, both, ["sigma ~ 0 + C(level)"], progress=False)
    pd.testing.assert_frame_equal(fits.summary().loc["007"], fit.summary())
    assert fits["7"].notes.missed_trials == 3
    observed = fits["7"].idata["observed_data"]["response"].to_series()
    assert (observed == both.response[observed.index]).all() and len(observed) == 597
    with pytest.raises(AttributeError, match="Pick one"):
        fits.idata  # noqa: B018


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="response"), {}, "no column 'response'"),
        (
            lambda t: t.assign(response=t.response + 1),
            {},
            r"'response' is 2, but must be 0 or 1.*holds 1, 2",
        ),
        (
            lambda t: t.assign(stimulus=t.stimulus.astype(object).mask(t.index == 4, "3o")),
            {},
            "Row 4: 'stimulus' is '3o'",
        ),
        (
            lambda t: t.assign(stimulus=t.stimulus.mask(t.index == 9)),
            {},
            "Row 9: 'stimulus' is blank",
        ),
        (lambda t: t.assign(run_id=t.index // 50), {}, "may name people"),
        (lambda t: t.assign(stimulus=t.stimulus + 90), {}, "Set stimuli"),
        (
            lambda t: t.assign(level=np.where(t.index == 3, "Low", "low")),
            {"formulas": ["sigma ~ C(level)"]},
            "conditions 'low' and 'Low'",
        ),
        (lambda t: t[:0], {}, "0 trials"),
        (None, {"formulas": ["sigma ~ C(levle)"]}, "Did you mean 'level'"),
        (None, {"formulas": ["noise ~ 1"]}, "no parameter 'noise'"),
        (None, {"formulas": ["sigma = level"]}, "not a formula"),
        (None, {"formulas": ["sigma ~ log(level - 1)"]}, "not a finite number where level=1"),
        (None, {"formulas": ["sigma ~ level + I(2 * level)"]}, "cannot tell its terms apart"),
        (None, {"formulas": ["sigma ~ 0 + level"]}, "no baseline"),
        (None, {"formulas": ["sigma ~ open(level)"]}, "may use only columns"),
        (None, {"priors": {"sigma": dist.Normal(1, 1)}}, "allows values from -inf"),
        (None, {"fixed": {"sigma": 1}, "formulas": ["sigma ~ level"]}, "is fixed, and also"),
        (None, {"fixed": {"sigma": 1, "prior": 0.5, "lapse": 0}}, "Every parameter is fixed"),
    ],
)
def test_bad_input_names_the_cause(trials, change, options, message):
    with pytest.raises(ValueError, match=message):
        fitting.fit(MODEL, change(trials) if change else trials, progress=False, **options)


def test_results_are_saved_whole_with_labels_as_text_and_never_over_others(fit, trials, tmp_path):
    names = {1: "=1+1", 2: "<script>alert(1)</script>", 4: "$a^$"}
    labelled = trials.assign(
        level=trials.level.map(names), subject="../<b>", email="private@example.org"
    )
    result = fitting.fit(MODEL, labelled, ["sigma ~ 0 + C(level)"], progress=False)
    fitting.Fits({"=x": result, "../<b>": result}).save(tmp_path / "all", report=False)
    assert sorted(p.name for p in (tmp_path / "all").iterdir()) == ["____b_", "_x", "summary.csv"]
    assert pd.read_csv(tmp_path / "all/summary.csv").subject[0] == "'=x"

    result.save(tmp_path)
    page, before = (
        (tmp_path / "report.html").read_text(encoding="utf-8"),
        (tmp_path / "posterior.nc").read_bytes(),
    )
    assert (
        "<script>" not in page
        and "<b>" not in page
        and "http:" not in page
        and "https:" not in page
    )
    assert b"private@" not in before
    with xr.open_datatree(tmp_path / "posterior.nc") as stored:
        xr.testing.assert_equal(
            stored["posterior"].to_dataset(), result.idata["posterior"].to_dataset()
        )
    with pytest.raises(FileExistsError, match="overwrite"):
        fit.save(tmp_path)
    assert (tmp_path / "posterior.nc").read_bytes() == before and not list(tmp_path.glob(".*"))
