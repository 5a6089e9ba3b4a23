"""Several tasks in one model, against closed forms. All trials are simulated."""

import io

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import data, fitting, models

JOINT = models.Joint(
    {"side": models.Discrimination(), "place": models.Estimation(response_range=(-20, 20))}
)
FIXED = {"prior": 0.5, "prior_mean": 0.0, "prior_sd": 4.0, "motor_noise": 1.0, "lapse": 0.02}
PRIORS = {"sigma": dist.LogNormal(0.5, 1)}


def design(count, **columns):
    stimulus = np.resize([-3.0, -1, 0.5, 2, 4], count)
    return pd.DataFrame(
        {"task": np.resize(["side", "place"], count), "stimulus": stimulus, **columns}
    )


def exact(trials, sigma):
    s, r, weight = trials.stimulus.to_numpy(), trials.response.to_numpy(), 16 / (16 + sigma**2)
    choice = 0.01 + 0.98 * special.ndtr((2 * r - 1) * s / sigma)
    estimate = 0.02 / 40 + 0.98 * stats.norm.pdf(r, weight * s, np.hypot(weight * sigma, 1))
    return np.log(np.where(trials.task == "side", choice, estimate))


@pytest.fixture(scope="module")
def trials():
    return JOINT.simulate(design(600), sigma=2.0, **FIXED)


@pytest.fixture(scope="module")
def fit(trials):
    return fitting.fit(JOINT, trials, priors=PRIORS, fixed=FIXED, progress=False)


def test_a_shared_parameter_gets_the_posterior_of_both_tasks(trials, fit):
    grid = np.linspace(-0.5, 1.5, 2001)
    each = exact(trials, np.exp(grid)[:, None])
    weight = special.softmax(each.sum(1) + stats.norm.logpdf(grid, 0.5, 1))
    mean, draws = weight @ grid, np.log(fit.idata["posterior"]["sigma"].to_numpy())
    sd = np.sqrt(weight @ (grid - mean) ** 2)
    assert fit.converged and abs(draws.mean() - mean) < 4 * sd / np.sqrt(400)
    assert abs(draws.std() / sd - 1) < 4 / np.sqrt(800) and abs(mean - np.log(2)) < 4 * sd
    stored = fit.idata["log_likelihood"]["response"]
    np.testing.assert_allclose(stored, exact(trials, np.exp(draws)[..., None]), atol=1e-6)
    assert fit.maximum_likelihood()["log_likelihood"] == pytest.approx(each.sum(1).max(), abs=0.01)
    np.testing.assert_allclose(
        JOINT.log_likelihood(trials, sigma=2, **FIXED), exact(trials, 2), atol=1e-8
    )


def test_it_is_checked_saved_and_predicted_task_by_task(trials, fit, tmp_path):
    checks = fit.checks()
    statistics = checks.groupby("task")["statistic"].unique()
    assert (
        "SD of responses" in statistics["place"] and "proportion response 1" in statistics["side"]
    )
    assert checks["observed"].between(checks["lower_95"], checks["upper_95"]).mean() > 0.8
    assert len(fit.checks(prior=True)) and "joint" in fit.report()
    fit.save(tmp_path, report=False)
    for again in (fitting.load(tmp_path), fitting.load(tmp_path, JOINT)):
        pd.testing.assert_frame_equal(again.summary(), fit.summary())
    found, sigma = again.predict(design(4).iloc[::-1]), fit.idata["posterior"]["sigma"].to_numpy()
    assert found.p_1.isna().tolist() == found.response_sd.notna().tolist() == [True, False] * 2
    assert found.p_1[0] == pytest.approx(np.mean(0.01 + 0.98 * special.ndtr(-3 / sigma)), abs=2e-3)
    with pytest.raises(ValueError, match="not the model"):
        fitting.load(tmp_path, JOINT.with_settings(**{"place.motor": "weber"}))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sigma ~ C(task)", {"sigma[task=place]": 1.5}),
        ("sigma ~ C(blur)", {"sigma[blur=1]": 1, "sigma[blur=4]": 4, "sigma[blur=none]": 1.5}),
        (
            "sigma ~ C(task) + log(blur)",
            {"sigma_coefficient[log(blur)]": 1, "sigma[task=place, blur=none]": 1.5},
        ),
    ],
)
def test_a_formula_parts_a_parameter_and_a_task_may_leave_its_column_blank(formula, expected):
    table = design(2000, blur=np.resize([1, np.nan, 4, np.nan], 2000))
    trials = JOINT.simulate(table, sigma=table.blur.fillna(1.5), **FIXED)
    fit = fitting.fit(JOINT, trials, formula, fixed=FIXED, progress=False)
    summary = fit.summary().loc[list(expected)]
    assert (
        fit.converged and ((summary["mean"] - pd.Series(expected)).abs() < 4 * summary["sd"]).all()
    )
    if "blur" in formula:
        with pytest.raises(ValueError, match="no column 'blur'"):
            fit.predict(trials.drop(columns="blur"))
    for rows in (trials[:8:2], trials[1:8:2]):
        pd.testing.assert_frame_equal(
            fit.predict(rows).dropna(axis=1),
            fit.predict(trials[:8]).loc[rows.index].dropna(axis=1),
            atol=1e-6,
        )


def test_tasks_with_other_columns_items_and_ratings_give_what_each_gives_alone():
    tasks = {1: models.CueCombination(), 2: models.Classification(confidence=2)}
    joint, values = (
        models.Joint(tasks, by="block"),
        {"sigma": 3.0, "step_2": 1.0, "motor_noise": 0.5},
    )
    trials = joint.simulate(40, **values)
    assert trials.confidence.notna().equals(trials.stimulus_2.isna())
    trials = data.read_trials(trials)
    sigma = np.where(trials.block == 1, [[1.0], [2.0]], 3.0).T
    found = joint.log_likelihood(trials, **values | {"sigma": sigma})
    cues, classes = (trials[trials.block == n].dropna(axis=1) for n in tasks)
    np.testing.assert_allclose(
        found[::2], tasks[1].log_likelihood(cues, sigma=[[1, 2]], motor_noise=0.5)
    )
    np.testing.assert_allclose(found[1::2], tasks[2].log_likelihood(classes, sigma=3, step_2=1))
    fit = fitting.fit(joint, trials, "sigma ~ C(block):C(item)", progress=False)
    assert fit.converged and "mean confidence" in set(fit.checks().query("task == '2'").statistic)


def test_a_group_in_which_someone_missed_a_task_and_a_recovery():
    table = design(900, subject=np.repeat(list("abc"), 300))
    trials = JOINT.simulate(table.query("subject != 'c' or task == 'side'"), sigma=2.0, **FIXED)
    fixed = {name: FIXED[name] for name in FIXED if name != "prior_sd"}
    formulas = ["sigma ~ (1 | p | subject)", "prior_sd ~ (1 | p | subject)"]
    group = fitting.fit(JOINT, trials, formulas, fixed=fixed, progress=False)
    assert (
        group.converged
        and "group_correlation[prior_sd:1, sigma:1|subject]" in group.summary().index
    )
    apart = fitting.fit(JOINT, trials, fixed=fixed, progress=False)
    assert list(apart["c"].summary().index) == ["sigma"] and len(apart.checks())
    scores = fitting.compare({"group": group, "apart": apart}).table()
    assert abs(scores["difference"].min()) < 5
    rival = fitting.Candidate(JOINT, priors=PRIORS, fixed=FIXED)
    recovered = fitting.recover(rival, design(400), 8, workers=1, progress=False).parameters()
    assert recovered["rank_correlation"].item() > 0.8


def test_the_command_line_and_a_study_file(run, trials, tmp_path):
    trials.to_csv("both.csv", index=False)
    sets = [f"--set={n}={v}" for n, v in FIXED.items()] + ["--set=place.response_range=-20,20"]
    model = "side=discrimination,place=estimation"
    status, text, _ = run("maximize", model, "both.csv", *sets, "--quantity", "J=1/sigma^2")
    (row,) = pd.read_csv(io.StringIO(text)).itertuples()
    assert status == 0 and pytest.approx(row.sigma**-2) == row.J
    assert row.log_likelihood == pytest.approx(exact(trials, row.sigma).sum())
    (tmp_path / "study.toml").write_text(
        f'data.files = "both.csv"\n[models.both]\nmodel = "{model}"\nquantities.J = "1/sigma^2"\n'
        'set = {prior = 0.5, prior_mean = 0, prior_sd = 4, "side.stimuli" = [-2, 2]}\n'
        'factors.sigma = {shared = "free", apart = "~ C(task)"}'
    )
    assert run("study", "study.toml", "--workers", 1)[0] == 0
    assert "J[task=side]" in (tmp_path / "results/study/tables/parameters.csv").read_text(
        "utf-8-sig"
    )


def test_mistakes_name_the_task_and_the_remedy(trials):
    def refused(table, message, model=JOINT):
        with pytest.raises(ValueError, match=message):
            fitting.fit(model, table, progress=False)

    refused(trials.replace("place", "plaec"), "Row 1 .* Did you mean 'place'")
    refused(trials.assign(response=0.5), "In the task 'side': Row 0")
    refused(trials.drop(columns="task"), "no column 'task'")
    flipped = trials.assign(
        response=trials.response.mask(trials.task == "side", 1 - trials.response)
    )
    refused(flipped, "--swap task=side")
    np.testing.assert_allclose(
        data.read_trials(flipped, swap="task=side").response, trials.response
    )
    with pytest.raises(ValueError, match="give it the priors"):
        models.Joint(
            {n: models.Discrimination(priors={"sigma": dist.HalfNormal(n)}) for n in (1, 2)}
        )
