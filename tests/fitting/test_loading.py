"""Saved fits open whole in another process, run no code, and survive failed writes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import special

from observerzoo import data, fitting, models

SAMPLE = Path(__file__).with_name("format_1.nc")
MODEL = models.Discrimination()


def test_a_fit_saved_in_format_1_still_opens_whole():
    """The sample is 20 draws a chain for the first 12 trials of the simulated classification."""
    fit, trials = fitting.load(SAMPLE), data.example("classification").trials[:12]
    assert fit.idata.attrs["observerzoo_format"] == 1
    assert (fit.model.name, fit.notes.subject, fit.model.sds) == ("classification", "007", (3, 12))
    assert list(fit.summary().index)[:2] == ["sigma[contrast=high]", "sigma[contrast=low]"]
    for name in ("stimulus", "contrast", "response"):
        assert list(fit.trials[name]) == list(trials[name])
    chances = fit.predict(trials)[["p_0", "p_1"]].to_numpy()[np.arange(12), trials.response]
    stored = np.exp(fit.idata["log_likelihood"]["response"]).mean(("chain", "draw"))
    np.testing.assert_allclose(chances, stored, atol=2e-3)
    assert len(fit.checks()) and "data:image/png" in fit.report()
    assert fitting.compare({"a": fit, "b": fit}).table()["difference"].tolist() == [0, 0]


def test_an_old_fit_whose_likelihoods_cannot_be_given_again_opens_with_a_warning():
    with pytest.warns(UserWarning, match="another model, or .* to redo"):
        fit = fitting.load(SAMPLE, models.Classification((0, 0), (3, 30)))
    assert fit.summary().equals(fitting.load(SAMPLE).summary())


def test_a_group_saved_in_format_1_still_opens_whole():
    """The sample is two chains of 20 draws for 8 simulated trials from each of two subjects."""
    fit = fitting.load(SAMPLE.with_name("format_1_group.nc"))
    assert fit.hierarchical and list(fit.trials.subject.unique()) == ["007", "S2"]
    assert len(fit.summary("member")) == len(fit.summary("offset")) == 2
    chances = fit.predict(fit.trials)[["p_0", "p_1"]].to_numpy()[np.arange(16), fit.trials.response]
    stored = np.exp(fit.idata["log_likelihood"]["response"]).mean(("chain", "draw"))
    np.testing.assert_allclose(chances, stored, atol=1e-6)
    assert np.isfinite(fit.sensitivity()["prior"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_any_labels_and_rows_survive_the_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["007", "NA", "=1+1", 'é,;"ü', "1e3", "a/b", "True"], 4, replace=False)
    design = {"stimulus": rng.normal(0, 2, 120), "level": np.resize(labels[:2], 120)}
    index = [rng.permutation(500)[:120], [f"t{i}" for i in range(120)], range(120)][seed]
    trials = MODEL.simulate(pd.DataFrame(design, index), sigma=1.0)
    trials = trials.assign(subject=np.repeat(labels[2:], 60))
    fixed = {"lapse": rng.choice([0.01, 0.05], 120)}
    fits = fitting.fit(MODEL, trials, "sigma ~ C(level)", fixed=fixed, seed=seed, progress=False)
    fits.save(tmp_path, report=False)
    loaded = fitting.load(tmp_path)
    assert set(loaded) == set(fits)
    for subject, fit in fits.items():
        xr.testing.assert_equal(loaded[subject].idata, fit.idata)
        assert loaded[subject].notes == fit.notes
        pd.testing.assert_frame_equal(loaded[subject].trials, fit.trials)
        pd.testing.assert_frame_equal(loaded[subject].checks(), fit.checks())
    with pytest.raises(ValueError, match="fixed trial by trial"):
        loaded.predict(trials)
    assert list(loaded.predict(trials[::-1], 5, lapse=0.0).index) == list(trials.index[::-1])


def own_model(width):
    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.sample("stimulus", dist.Normal(category - 0.4, width))
        numpyro.sample("measurement", dist.Normal(stimulus + width, sigma))

    return models.Observer(
        world, "category", {"sigma": dist.LogNormal(0, 1)}, rule=lambda measurement: measurement
    )


def test_an_own_model_is_passed_in_again_and_a_changed_one_is_noticed(tmp_path):
    model = own_model(1.0)
    fitting.fit(model, model.simulate(100, sigma=1.0), progress=False).save(tmp_path, report=False)
    with pytest.raises(ValueError, match="your own model 'world'.*Pass the model again"):
        fitting.load(tmp_path)
    assert len(fitting.load(tmp_path, own_model(1.0)).trials) == 100
    with pytest.raises(ValueError, match="not the model that.*log-likelihoods differ"):
        fitting.load(tmp_path, own_model(1.01))
    with pytest.raises(ValueError, match="has the parameters lapse, sigma"):
        fitting.load(tmp_path, MODEL)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    design = pd.DataFrame(
        {"stimulus": np.resize([-2.0, -1, 1, 2], 400), "level": [1, 2, 4, 4, 1] * 80}
    )
    trials, folder = MODEL.simulate(design, sigma=design.level**0.5), tmp_path_factory.mktemp("fit")
    fit = fitting.fit(MODEL, trials, "sigma ~ scale(log(level))", progress=False)
    fit.save(folder, report=False)
    return fit, folder


def test_a_new_process_predicts_new_conditions_as_the_closed_form_does(saved, tmp_path):
    fit, folder = saved
    new = pd.DataFrame({"stimulus": [0.5, -3.0, 0.0], "level": [3, 8, 1]})
    new.to_csv(tmp_path / "new.csv", index=False)
    command = [
        Path(sys.executable).with_name("observerzoo"),
        "predict",
        folder,
        tmp_path / "new.csv",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        predicted = pd.read_csv(process.stdout)
    draws = {
        n: v.to_numpy().reshape(4 * len(v.draw), -1)
        for n, v in fit.idata["posterior"].data_vars.items()
    }
    power = np.log2(draws["sigma"][:, 1:2] / draws["sigma"][:, :1])
    sigma = draws["sigma"][:, :1] * new.level.to_numpy() ** power
    yes = special.ndtr(new.stimulus.to_numpy() / sigma + sigma / 2 * special.logit(draws["prior"]))
    yes += draws["lapse"] * (0.5 - yes)
    assert np.all(np.abs(predicted.p_1 - yes.mean(0)) < 4 * yes.std(0) / np.sqrt(400))


def tampered(folder, tmp_path, change):
    file = shutil.copy(folder / "posterior.nc", tmp_path)
    with h5py.File(file, "r+") as stored:
        change(stored.attrs)
    return file


def test_a_formula_in_a_file_is_never_run(saved, tmp_path):
    def change(attrs):
        formulas = {"sigma": f"I(open({str(tmp_path / 'ran')!r}, 'w'))"}
        attrs["observerzoo"] = json.dumps(json.loads(attrs["observerzoo"]) | {"formulas": formulas})

    with pytest.raises(ValueError, match="may use only columns"):
        fitting.load(tampered(saved[1], tmp_path, change)).predict(saved[0].trials)
    assert not (tmp_path / "ran").exists()


def test_files_that_cannot_be_opened_say_why(saved, tmp_path):
    file = tampered(saved[1], tmp_path, lambda attrs: attrs.update(observerzoo_format=99))
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        fitting.load(file)
    (tmp_path / "cut.nc").write_bytes(SAMPLE.read_bytes()[:9000])
    with pytest.raises(ValueError, match="not a whole netCDF file"):
        fitting.load(tmp_path / "cut.nc")
    with pytest.raises(FileNotFoundError, match="not a saved fit"):
        fitting.load(tmp_path / "nothing")


INTERRUPTED = """
import os, resource, signal, sys
from observerzoo import fitting
fit = fitting.load(sys.argv[1])
if sys.argv[2] == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
else:
    os.fsync = lambda _: os.kill(os.getpid(), getattr(signal, sys.argv[2]))
try:
    fit.save(sys.argv[1], report=False, overwrite=True)
except OSError as error:
    sys.exit(f"refused: {error}")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("how", ["full", "SIGINT", "SIGKILL"])
def test_a_full_disk_or_a_kill_leaves_earlier_results_whole(saved, tmp_path, how):
    folder = shutil.copytree(saved[1], tmp_path / "fit")
    before = {name: (folder / name).read_bytes() for name in ("posterior.nc", "summary.csv")}
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, folder, how], capture_output=True)
    assert done.returncode and (how != "full" or done.stderr.startswith(b"refused")), done.stderr
    assert before == {name: (folder / name).read_bytes() for name in before}
    assert fitting.load(folder).converged


def test_draws_are_saved_before_a_plot_can_fail(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting.Fit, "report", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitting.Fits({"a": saved[0], "b": saved[0]}).save(tmp_path)
    assert all(fitting.load(tmp_path / name).converged for name in "ab")


def test_a_loaded_fit_needs_its_file_no_more(tmp_path):
    shutil.copy(Path(__file__).with_name("format_1.nc"), file := tmp_path / "fit.nc")
    expected, fit = fitting.load(file).summary(), fitting.load(file)
    file.write_bytes(b"another run")
    assert "prior" in fit.idata["posterior"] and fit.summary().equals(expected)
