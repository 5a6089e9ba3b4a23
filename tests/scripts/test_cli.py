import io

import numpy as np
import oracles
import pandas as pd
import pytest
import xarray as xr

from observerzoo import data, models
from observerzoo.scripts.cli import arguments, listing

DISCRIMINATION = str(data.example("discrimination").path)


def test_the_demo_recovers_its_truth_and_writes_three_files(run, tmp_path):
    status, out, err = run("demo", "--out", "demo")
    assert status == 0 and "The fit converged" in out and "Sampling" in err
    summary = pd.read_csv("demo/summary.csv", index_col="parameter")
    for name, value in data.example().truth.items():
        assert abs(summary.loc[name, "mean"] - value) < 3.5 * summary.loc[name, "sd"]
    with xr.open_datatree("demo/posterior.nc") as tree:
        assert list(tree["posterior"]["reliability"].to_numpy()) == ["high", "low"]
    assert (tmp_path / "demo/report.html").read_text(encoding="utf-8").count("data:image/png") == 3
    status, _, err = run("demo", "--out", "demo")
    assert status == 2 and "--overwrite" in err and "Sampling" not in err


def test_fit_takes_settings_fixed_values_and_priors_for_each_subject(run, tmp_path):
    trials = data.example("discrimination").trials
    trials.assign(subject=np.resize(["01", "02"], len(trials))).to_csv("two.csv", index=False)
    options = [
        "--set",
        "stimuli=-3,3",
        "--set",
        "lapse=0.03",
        "--prior",
        "sigma=Uniform(2.9, 3)",
        "--no-report",
    ]
    assert run("fit", "discrimination", "two.csv", "--out", "out", *options)[0] == 0
    summary = pd.read_csv("out/summary.csv", dtype={"subject": str}).set_index(
        ["subject", "parameter"]
    )
    assert list(summary.index) == [
        ("01", "sigma"),
        ("01", "prior"),
        ("02", "sigma"),
        ("02", "prior"),
    ]
    assert 2.9 < summary.loc[("02", "sigma"), "mean"] < 3
    assert sorted(p.name for p in (tmp_path / "out/01").iterdir()) == [
        "posterior.nc",
        "summary.csv",
    ]


def test_an_unconverged_fit_is_saved_and_exits_with_3(run, tmp_path):
    status, out, _ = run(
        "fit", "discrimination", DISCRIMINATION, "--out", "out", "--max-draws", 25, "--no-report"
    )
    assert status == 3 and "Do not trust" in out and (tmp_path / "out/posterior.nc").exists()


def test_simulate_feeds_predict(run, tmp_path):
    values = ["--set", "sigma=5", "--set", "distractor=-8"]
    status, out, _ = run("simulate", "visual-search", "--trials", 6, "--set-size", "2,3", *values)
    (tmp_path / "trials.csv").write_text(out)
    assert (
        status == 0
        and out == run("simulate", "visual-search", "--trials", 6, "--set-size", "2,3", *values)[1]
    )
    table = pd.read_csv(io.StringIO(run("predict", "visual-search", "trials.csv", *values)[1]))
    expected = [
        oracles.gaussian_search(row.dropna(), 5.0, 0.5, distractor=-8)
        for _, row in table.filter(like="stimulus").iterrows()
    ]
    np.testing.assert_allclose(
        table[["p_0", "p_1"]], np.column_stack([1 - np.array(expected), expected]), atol=2e-4
    )


def test_models_lists_the_whole_zoo(run):
    out = run("models")[1]
    assert all(f"{name}: " in out for name in [*models.ZOO, *models.NETWORKS])
    assert "Beta(1, 10)" in out and "before_1" in out and "precision=equal" in out


def test_the_stored_listing_is_current():
    assert "\n\n".join(arguments.zoo().values()) == listing.zoo() + "\n"


def test_saved_fits_are_reported_and_compared(run, tmp_path):
    for name, value in (("even", 0.5), ("biased", 0.6)):
        options = ["--set", "stimuli=-3,3", "--set", f"prior={value}", "--no-report"]
        assert run("fit", "discrimination", DISCRIMINATION, "--out", name, *options)[0] == 0
    status, out, _ = run("compare", "even", "biased", "--out", "both", "--no-report")
    assert status == 0 and list(pd.read_csv("both/tables/comparison.csv").model) == [
        "biased",
        "even",
    ]
    assert run("compare", "even", "biased", "--out", "even")[0] == 2
    assert run("report", "even")[0] == 0 and (tmp_path / "even/report.html").exists()


def test_recover_needs_no_responses(run, tmp_path):
    (tmp_path / "design.csv").write_text("stimulus\n" + "-2\n-1\n1\n2\n" * 50)
    options = ["--datasets", 3, "--workers", 1, "--out", "out"]
    status, out, _ = run("recover", "discrimination", "design.csv", *options)
    assert status == 0 and "coverage_95" in out
    assert "simulated data alone" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data]\nfiles = 'a.csv'", "needs 'models'"),
        ("[data]\nfile = 'a.csv'\n[models.discrimination]", "'file' is not a key of [data]"),
        ("[data]\nfiles = 3\n[models.discrimination]", "must be text in quotes or a list"),
        ("[data]\nfiles = 'a.csv'\n[models.mine]", "no model 'mine'"),
        ("[data", "study.toml: "),
    ],
)
def test_mistakes_in_a_study_file_are_named(run, tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    status, _, err = run("study", "study.toml")
    assert status == 2 and message in err


@pytest.mark.parametrize(
    ("states", "typed"),
    [('["True", "False"]', "True"), ('["1", "0"]', "1"), ('["none", "1,5"]', "none")],
)
def test_evidence_is_taken_by_name(run, tmp_path, states, typed):
    (tmp_path / "signs.toml").write_text(
        "[cause]\nprobabilities = [0.5, 0.5]\n[sign]\nparents = ['cause']\n"
        f"values = {states}\nprobabilities = [[0.9, 0.1], [0.1, 0.9]]"
    )
    out = run("query", "signs.toml", "cause", "--given", f"sign={typed}")[1]
    assert pd.read_csv(io.StringIO(out)).probability[0] == pytest.approx(0.9)


PLAIN = """
from observerzoo import models

class Plain(models.Discrimination):
    def __init__(self, gap=1.0):
        super().__init__((-gap, gap))

def shifted(measurement):
    return measurement - 1
"""


@pytest.mark.parametrize(
    ("model", "option", "offered"),
    [
        ("causal-inference", "report=estimate", "spread"),
        ("discrimination", "rule=max", "stimuli"),
        ("discrimination", "beliefs=3", "stimuli"),
        ("plain.py:Plain", "confidence=3", "settings are: gap."),
        ("plain.py:Plain", "gap=wide", "settings are: gap."),
    ],
)
def test_an_option_that_a_model_lacks_names_those_it_has(run, tmp_path, model, option, offered):
    (tmp_path / "plain.py").write_text(PLAIN)
    crossed = ["compare", model, DISCRIMINATION, "--out", "out", "--factor", f"{option},x"]
    for typed in (["simulate", model, "--set", option], crossed):
        status, _, err = run(*typed)
        assert status == 2 and option.split("=")[0] in err and offered in err


def test_a_rule_comes_from_a_file(run, tmp_path):
    (tmp_path / "plain.py").write_text(PLAIN)
    (tmp_path / "trials.csv").write_text("stimulus\n1\n3\n")
    values = ["--set", "rule=plain.py:shifted", "--set", "sigma=2"]
    table = pd.read_csv(io.StringIO(run("predict", "discrimination", "trials.csv", *values)[1]))
    np.testing.assert_allclose(table.p_1, [0.5, 0.8413], atol=1e-4)


def test_graph_writes_a_figure(run, tmp_path):
    for name in ("seven-nodes", "discounting"):
        assert run("graph", name, "--out", f"{name}.svg")[0] == 0
        assert "<svg" in (tmp_path / f"{name}.svg").read_text()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["predict", "visual-serch", DISCRIMINATION], "Did you mean 'visual-search'"),
        (["predict", "discrimination", DISCRIMINATION, "--set", "sigma"], "NAME=VALUE"),
        (
            ["predict", "discrimination", DISCRIMINATION, "--set", "sigmaa=1"],
            "Did you mean 'sigma'",
        ),
        (["predict", "discrimination", DISCRIMINATION, "--set", "sigma=1,5"], "decimal point"),
        (["predict", "discrimination", "bad.csv", "--set", "sigma=1"], "Line 3: 'stimulus' is 'x'"),
        (["predict", "absent.py:model", DISCRIMINATION], "not a Python file"),
        (["fit", "discrimination", "nowhere.csv", "--out", "out"], "does not exist"),
        (
            ["fit", "discrimination", DISCRIMINATION, "--out", "out", "--prior", "sigma=Gauss(1)"],
            "--prior sigma",
        ),
        (["query", "common-effect", "A", "--given", "C=2"], "cannot be 2"),
        (["query", "markov-chain", "X1", "--set", "size=2"], "Its settings are: length."),
        (["graph", "markov-chain", "--out", "out", "--set", "size=2"], "settings are: length."),
    ],
)
def test_mistakes_exit_with_2_and_a_remedy(run, tmp_path, typed, message):
    (tmp_path / "bad.csv").write_text("stimulus\n1\nx\n")
    status, out, err = run(*typed)
    assert (status, out) == (2, "") and message in err and not (tmp_path / "out").exists()
