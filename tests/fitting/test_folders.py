"""A folder loads as what was last saved in it, whole, and holds on to all that is not ours."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.fitting import recording
from observerzoo.fitting.storage import disk, folders

MODEL, FIXED = models.Discrimination(), {"prior": 0.5, "lapse": 0.02}
FIT = ["fit", "discrimination", "trials.csv", "--out", "out", "--no-report"]
FIT += ["--set", "prior=0.5", "--set", "lapse=0.02"]


@pytest.fixture(scope="module")
def trials():
    return MODEL.simulate(pd.DataFrame({"subject": np.repeat(["a", "b", "=c"], 80)}), sigma=1.0)


@pytest.fixture(scope="module")
def fits(trials):
    return fitting.fit(MODEL, trials, fixed=FIXED, progress=False)


def some(fits, subjects):
    return fits[subjects] if subjects in fits else fitting.Fits({s: fits[s] for s in subjects})


def loaded(folder):
    found = fitting.load(folder)
    return sorted(found) if isinstance(found, dict) else found.notes.subject


def files(folder):
    return {
        f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*.*") if f.is_file()
    }


@pytest.mark.parametrize(
    ("old", "new"), list(itertools.permutations(["b", ("a", "b"), ("=c", "a", "b")], 2))
)
def test_overwriting_leaves_only_the_new_fits_and_other_files(fits, tmp_path, old, new):
    some(fits, new).save(fresh := tmp_path / "fresh", report=False)
    some(fits, old).save(out := tmp_path / "out", report=False)
    assert loaded(out) == (old if old in fits else sorted(old))
    fits["a"].save(out / "pilot", report=False)
    (out / "_c").mkdir(exist_ok=True)
    (out / "_c/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        some(fits, new).save(out, report=False)
    some(fits, new).save(out, report=False, overwrite=True)
    assert loaded(out) == (new if new in fits else sorted(new))
    others = {"_c/notes.txt", "pilot/posterior.nc", "pilot/summary.csv"}
    assert files(out).keys() - {folders.CONTENTS} == files(fresh).keys() | others


@pytest.mark.parametrize("old", ["b", ("a", "b")])
def test_a_save_that_fails_leaves_the_earlier_results(fits, tmp_path, monkeypatch, old):
    some(fits, old).save(tmp_path, report=False)
    before, write = files(tmp_path), disk.write_tree
    monkeypatch.setattr(disk, "write_tree", lambda p, f: 1 / 0 if f is fits["b"] else write(p, f))
    with pytest.raises(ZeroDivisionError):
        fitting.Fits({"a": fits["=c"], "b": fits["b"]}).save(tmp_path, False, overwrite=True)
    assert before.items() <= files(tmp_path).items()
    with pytest.warns(fitting.FitWarning, match="earlier results"):
        assert loaded(tmp_path) == (old if old in fits else sorted(old))


def test_leftovers_of_an_overwrite_by_an_earlier_release_are_pointed_out(fits, tmp_path):
    fits.save(tmp_path, report=False)
    disk.write_summaries(tmp_path, {subject: fits[subject].summary() for subject in "ab"})
    with pytest.warns(fitting.FitWarning, match="does not list the fits in .*_c.*earlier run"):
        assert loaded(tmp_path) == ["=c", "a", "b"]


def test_a_lost_subject_or_a_list_that_points_elsewhere_is_noticed(fits, tmp_path):
    fits.save(tmp_path, report=False)
    shutil.rmtree(tmp_path / "b")
    with pytest.warns(fitting.FitWarning, match="not loaded: b"):
        assert loaded(tmp_path) == ["=c", "a"]
    folders.Contents(["a", "b"], {}, True).write(tmp_path)
    with pytest.raises(ValueError, match="lost the fit of b.*delete"):
        fitting.load(tmp_path)
    folders.Contents(["../elsewhere"], {}, True).write(tmp_path)
    with pytest.raises(ValueError, match="damaged"):
        fits.save(tmp_path, overwrite=True)


@pytest.fixture
def fitted(monkeypatch):
    """The subjects fitted so far. The run stops dead at the one that follows a None."""
    done, data_tree = [], recording.data_tree

    def counted(job, *more):
        if done[:1] == [None] and len(done) > 1:
            raise KeyboardInterrupt
        done.append(job.subject)
        return data_tree(job, *more)

    monkeypatch.setattr(recording, "data_tree", counted)
    return done


def test_an_interrupted_fit_does_not_load_and_resumes(run, tmp_path, trials, fits, fitted):
    trials.to_csv("trials.csv", index=False)
    fitted.append(None)
    assert run(*FIT)[0] and fitted == [None, "a"]
    with pytest.raises(ValueError, match="not finished, and lacks _c, b.*again to resume"):
        fitting.load("out")
    assert "--overwrite" in run(*FIT, "--seed", 1)[2]
    fitted.clear()
    assert run(*FIT)[0] == 0 and fitted == ["b", "=c"]
    pd.testing.assert_frame_equal(
        fitting.load("out").summary().sort_index(), fits.summary().sort_index()
    )
    assert len(pd.read_csv("out/summary.csv")) == 3 and "--overwrite" in run(*FIT)[2]

    again = [*FIT, "--overwrite", "--seed", 1, "--select", "subject=a,b"]
    fitted[:] = [None]
    assert run(*again)[0]
    with pytest.warns(fitting.FitWarning, match="earlier results"):
        assert [fit.notes.seed for fit in fitting.load("out").values()] == [0, 0, 0]
    fitted.clear()
    assert run(*again)[0] == 0 and fitted == ["b"]
    assert {s: fit.notes.seed for s, fit in fitting.load("out").items()} == {"a": 1, "b": 1}
    assert run(*FIT, "--overwrite", "--select", "subject=b")[0] == 0
    assert files(tmp_path / "out").keys() == {"posterior.nc", "summary.csv"}


def test_the_earlier_fit_of_a_subject_who_now_fails_is_set_aside(fits, tmp_path):
    fits.save(tmp_path, report=False)
    new = some(fits, ("a", "=c"))
    new.failures = {"b": "Why."}
    new.save(tmp_path, report=False, overwrite=True)
    with pytest.warns(fitting.FitWarning, match="Subject b was not fitted. Why."):
        assert loaded(tmp_path) == ["=c", "a"]
    assert loaded(tmp_path / "superseded") == "b"
