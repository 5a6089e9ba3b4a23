"""A study gives the same results wherever it runs, and whatever stops it on the way."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

from observerzoo import data, fitting, models
from observerzoo.fitting import jobs
from observerzoo.fitting.studies import identity, runner, study_folder
from observerzoo.models.generative.program import Program

MODEL = models.Discrimination()
RIVALS = fitting.factorial(MODEL, lapse=[0.02, "free"])
QUIET = {"progress": False, "report": False}
STUDY = """
[data]
files = "trials.csv"

[models.discrimination]
factors = { lapse = [0.02, "free"] }
"""


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    design = pd.DataFrame({"subject": np.repeat(["007", "S10", "=a", "S2"], 120)})
    trials = MODEL.simulate(design.assign(stimulus=np.resize([-2.5, -1, 1, 2.5], 480)), sigma=1.0)
    return data.read_trials(trials)


@pytest.fixture(scope="module")
def undisturbed(trials):
    return fitting.study(RIVALS, trials, workers=1, **QUIET).tables


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("fits/*/*/posterior.nc")}


def assert_same(tables, undisturbed):
    for name in ("parameters", "comparison", "checks"):
        pd.testing.assert_frame_equal(tables[name], undisturbed[name], check_exact=True)


def test_a_killed_study_resumes_with_only_what_is_missing(trials, undisturbed, tmp_path):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    command = [Path(sys.executable).with_name("observerzoo"), "study", tmp_path / "study.toml"]
    out = tmp_path / "results/study"
    with subprocess.Popen([*command, "--workers", "2"], start_new_session=True) as process:
        while len(stamps(out)) < 2 and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert 2 <= len(stamps(out)) < 8
    with pytest.raises(ValueError, match="has not finished"):
        fitting.load(out / "fits/lapse_free")
    relabelled = data.read_trials(tmp_path / "trials.csv", line_numbers=True)
    kept = stamps(out)
    assert_same(fitting.study(RIVALS, relabelled, out, workers=1, **QUIET).tables, undisturbed)
    assert kept.items() < stamps(out).items()
    assert len(fitting.load(out / "fits/lapse_free")) == 4


def test_a_study_that_loses_a_dask_worker_ends_the_same(trials, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        victim = cluster.workers[0].pid

        def kill():
            for _ in range(6000):
                if any(w.processing for w in list(cluster.scheduler.workers.values())):
                    break
                time.sleep(0.01)
            time.sleep(1)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        study = fitting.study(
            RIVALS, trials, tmp_path, scheduler=cluster.scheduler_address, **QUIET
        )
        assert cluster.workers[0].pid != victim
    assert_same(study.tables, undisturbed)


def test_only_changed_fits_are_redone_and_none_is_lost(trials, tmp_path, monkeypatch):
    two, ran, attempt = trials[:240], [], runner._attempt
    monkeypatch.setattr(runner, "_attempt", lambda t: ran.append(t.jobs[0].subject) or attempt(t))

    def redone(table, rivals=RIVALS, **options):
        ran.clear()
        study = fitting.study(rivals, table, tmp_path, workers=1, **QUIET, **options)
        return study, sorted(ran)

    assert redone(two)[1] == ["007", "007", "S10", "S10"]
    study, again = redone(two.assign(note="x").set_axis(two.index + 5))
    assert not again and study.fits["lapse=free"]["007"].idata["observed_data"]["trial"][0] == 5
    assert redone(two[1:])[1] == ["007", "007"]
    assert len(list(tmp_path.glob("superseded/*/posterior.nc"))) == 2
    assert not redone(two)[1]
    wider = RIVALS | {"lapse=free": fitting.Candidate(MODEL, priors={"lapse": dist.Beta(1, 9)})}
    assert redone(two, wider)[1] == ["007", "S10"]
    assert len(redone(two, seed=1)[1]) == 4


@pytest.mark.parametrize("held", [0, 1e9], ids=["on disk", "in memory"])
def test_a_rerun_leaves_an_earlier_study_as_it_was(trials, tmp_path, monkeypatch, held):
    monkeypatch.setattr(study_folder, "_MOST_HELD", held)

    def study(name, prior):
        rivals = {name: fitting.Candidate(MODEL, fixed={"prior": prior, "lapse": 0.02})}
        return fitting.study(rivals, trials[:120], tmp_path, workers=1, **QUIET).fits[name]

    first = study("m", 0.5)
    expected = fitting.load(tmp_path / "fits/m").idata
    for name, prior in (("m", 0.8), ("renamed", 0.5)):
        study(name, prior)
        for group in ("log_likelihood", "posterior_predictive"):
            found = first.idata[group]["response"]
            np.testing.assert_array_equal(found[1:, ::3], expected[group]["response"][1:, ::3])
    if not held:
        shutil.rmtree(tmp_path / "fits")
        with pytest.raises(FileNotFoundError, match="deleted or replaced"):
            first.idata["log_likelihood"]["response"].to_numpy()


EDITED = """
import numpy as np, numpyro, numpyro.distributions as dist, jax.numpy as jnp
from observerzoo.models import Observer

TABLE = np.linspace(0, 1, 5000)
TABLE[2500] = 0.25

def gain(x):
    return 1.5 * x

def world(sigma, spread):
    category = numpyro.sample("category", dist.Bernoulli(0.5))
    stimulus = numpyro.sample("stimulus", dist.Normal(2 * category - 1, spread))
    numpyro.sample("measurement", dist.Normal(gain(stimulus), sigma))

def believed(sigma, spread):
    category = numpyro.sample("category", dist.Bernoulli(0.4))
    stimulus = numpyro.sample("stimulus", dist.Normal(2 * category - 1, spread))
    numpyro.sample("measurement", dist.Normal(stimulus, sigma))

def rule(d, spread, sigma):
    return d - jnp.asarray(TABLE)[(100 * spread).astype(int)]

class Edited(Observer):
    def __init__(self):
        priors = {"sigma": dist.LogNormal(0, 1), "spread": dist.LogNormal(0, 2)}
        super().__init__(world, "category", priors, beliefs=believed, rule=rule, criterion="linear")

class Estimating(Observer):
    def __init__(self):
        priors = {"sigma": dist.LogNormal(0, 1), "spread": dist.LogNormal(0, 2)}
        super().__init__(world, "stimulus", priors, readout="mean", response_range=(-9, 9))
"""


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [
        ("Edited", "1.5 * x", "1.6 * x"),
        ("Edited", "Bernoulli(0.4)", "Bernoulli(0.45)"),
        ("Edited", "100 * spread", "100 * sigma"),
        ("Edited", "= 0.25", "= 0.26"),
        ("Edited", '"linear"', '"quadratic"'),
        ("Estimating", '"mean"', '"map"'),
        ("Estimating", "(-9, 9)", "(-9, 10)"),
    ],
)
def test_any_edit_to_a_model_kept_in_the_zoo_changes_its_digest(trials, model, old, new):
    def digest(source):
        exec(source, names := {"__name__": "observerzoo.models.edited"})
        return identity.digest(jobs.plan(fitting.Candidate(names[model]()), trials[:120])[0])

    commented = EDITED.replace("    return", "    # A comment.\n    return")
    assert digest(EDITED) == digest(commented) != digest(EDITED.replace(old, new))


def test_the_form_of_the_motor_noise_is_in_the_digest(trials):
    def digest(form):
        model = models.Estimation()
        integrand = replace(model.definition.integrand, motor=Program(form))
        model.definition = replace(model.definition, integrand=integrand)
        return identity.digest(jobs.plan(fitting.Candidate(model), trials[:120])[0])

    assert digest(lambda motor_noise: motor_noise) != digest(lambda motor_noise: 2 * motor_noise)


def test_an_own_model_is_redone_when_a_value_that_it_reads_changes(trials):
    def model(width):
        def world(sigma):
            category = numpyro.sample("category", dist.Bernoulli(0.4))
            stimulus = numpyro.sample("stimulus", dist.Normal(2 * category - 1, width))
            numpyro.sample("measurement", dist.Normal(stimulus, sigma))

        return models.Observer(world, "category", {"sigma": dist.LogNormal(0, 1)})

    def digest(width):
        return identity.digest(jobs.plan(fitting.Candidate(model(width)), trials[:120])[0])

    assert digest(2.0) == digest(2.0) != digest(2.0000001)


def test_a_digest_is_the_same_in_every_process():
    code = """
import numpyro.distributions as dist
from observerzoo import data, fitting, models
from observerzoo.fitting import jobs
from observerzoo.fitting.studies import identity
model = models.Classification((0, 0), (3, 12), rule=lambda d: d - 1)
rival = fitting.Candidate(model, "sigma ~ C(contrast)", {"sigma": dist.Gamma(2, 1)}, {"lapse": 0})
print(identity.digest(jobs.plan(rival, data.example("classification").trials)[0]))
"""
    found = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "1234"
    }
    assert len(found) == 1


def test_a_failed_fit_does_not_stop_the_rest_and_the_report_says_so(trials, tmp_path):
    flipped = trials.assign(
        response=trials.response.mask(trials.subject == "S2", 1 - trials.response)
    )

    def accuracy(table):
        return (table.response == (table.stimulus > 0)).mean()

    options = {"statistics": [accuracy], "prior_checks": True, "workers": 1, "progress": False}
    with pytest.warns(fitting.FitWarning, match="failed for subject S2.*reversed"):
        study = fitting.study(RIVALS, flipped, tmp_path, **options)
    assert list(study.comparison.scores().index) == ["007", "S10", "=a"]
    assert study.tables["statistics"]["p_above"].between(0.01, 0.99).all()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        "Do not trust all" in page and "lapse fixed at 0.02" in page and "NUTS in 4 chains" in page
    )
    assert len(list(tmp_path.glob("figures/*.svg"))) == len(study.figures()) == page.count("<img")
    assert {f.stem for f in tmp_path.glob("tables/*.csv")} == set(study.tables)
    assert set(pd.read_csv(tmp_path / "tables/scores.csv").subject) == {"007", "S10", "'=a"}
    with pytest.raises(FileExistsError, match="overwrite"):
        fitting.study(RIVALS, trials, next(tmp_path.glob("fits/*/007")), **QUIET)


def test_a_process_that_dies_costs_only_its_own_task():
    tasks = {"dies": runner.Task(os._exit, (), (1,)), "lives": runner.Task(abs, (), (-2,))}
    found = dict(runner.run(tasks, 2, None))
    assert found["lives"] == 2 and "failed twice" in found["dies"].reason
