"""A reversed subject stops no other, and the advice puts things right."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from observerzoo import data, fitting, models

MODEL, FIXED = models.Discrimination(), {"prior": 0.5, "lapse": 0.02}
ODD = "Lee, J"
FIT = ["fit", "discrimination", "trials.csv", "--out", "out", "--no-report"]
FIT += ["--set", "prior=0.5", "--set", "lapse=0.02"]
TRIALS = MODEL.simulate(pd.DataFrame({"subject": np.repeat([ODD, "a", "b"], 100)}), sigma=1.0)
FLIPPED = TRIALS.assign(response=TRIALS.response.mask(TRIALS.subject == ODD, 1 - TRIALS.response))


def advised(option, text):
    return [option, *shlex.split(re.search(rf"{option} ('.*?'|\S+)", text)[1])]


@pytest.mark.parametrize("option", ["--swap", "--select"])
def test_the_others_are_fitted_and_the_advice_works_beside_a_coding(run, option):
    FLIPPED.replace({"response": {0: "f", 1: "j"}}).to_csv("trials.csv", index=False)
    typed = [*FIT, "--coding", "f=0,j=1"]
    status, out, _ = run(*typed)
    assert status == 3 and f"Subject {ODD} was not fitted" in out and "--coding" not in out
    with pytest.warns(fitting.FitWarning, match=f"Subject {ODD} was not fitted"):
        assert list(fitting.load("out")) == ["a", "b"]
    assert run(*typed)[1].endswith(out[out.index("Saved in") :])
    status, out, _ = run(*typed, *advised(option, out))
    assert status == 0 and "Resuming: 2 of" in out
    responses = [fit.trials.response for fit in fitting.load("out").values()]
    assert list(pd.concat(responses)) == list(TRIALS.response[100 * (option == "--select") :])


def test_in_python_the_subject_is_named_and_the_advice_works():
    with pytest.warns(fitting.FitWarning, match=f"Subject {ODD} was not fitted.*reversed"):
        fits = fitting.fit(MODEL, FLIPPED[:200], fixed=FIXED, progress=False)
    assert list(fits) == ["a"] and list(fits.failures) == [ODD] and not fits.converged
    swap = re.search(r"swap='(.*?)' or", fits.failures[ODD])[1]
    assert list(data.read_trials(FLIPPED, swap=swap).response) == list(TRIALS.response)
    with pytest.warns(fitting.FitWarning, match=ODD):
        assert list(dict(fitting.fit_each(MODEL, FLIPPED[:200], fixed=FIXED, progress=False))) == [
            "a"
        ]


def test_if_everyone_is_reversed_nothing_is_fitted_and_the_advice_is_for_all(run, tmp_path):
    TRIALS.assign(response=1 - TRIALS.response)[:200].to_csv("trials.csv", index=False)
    status, _, err = run(*FIT)
    assert status == 2 and not (tmp_path / "out").exists()
    assert run(*FIT, *advised("--coding", err))[0] == 0


def test_a_group_is_fitted_without_the_subject_and_compared_on_the_rest(tmp_path):
    fixed = FIXED | {"lapse": np.resize([0.01, 0.03], 300)}
    group = fitting.Candidate(MODEL, "sigma ~ (1 | subject)", fixed=fixed)
    rivals = {"group": group, "apart": fitting.Candidate(MODEL, fixed=fixed)}
    for _ in ("fitted", "resumed"):
        with pytest.warns(fitting.FitWarning, match=f"group failed for subject {ODD}.*--swap"):
            study = fitting.study(
                rivals, FLIPPED, tmp_path, workers=1, report=False, progress=False
            )
        assert list(study.fits["group"].trials.index) == list(range(100, 300))
        assert study.comparison.scores().shape == (2, 2)
    assert f"Subject {ODD} was not fitted" in fitting.load(tmp_path / "fits/group").verdict
    with pytest.raises(ValueError, match=f"of subject {ODD} run against.*--swap"):
        fitting.fit(MODEL, FLIPPED[:200], "sigma ~ (1 | subject)", progress=False)


def test_swaps_apply_in_turn_and_leave_blanks():
    table = pd.DataFrame(
        {"subject": list("aabb"), "keys": [1, 2, 1, 2], "response": [1, None, 2, 2]}
    )
    found = data.read_trials(table, swap=["subject=b", "keys=2"]).response
    np.testing.assert_array_equal(found, [1, np.nan, 1, 2])
    with pytest.raises(ValueError, match="swap: no row has 'c'"):
        data.read_trials(table, swap="subject=c")
    with pytest.raises(ValueError, match="4 different responses, not two"):
        data.read_trials(table.assign(response=range(4)), swap="subject=a")
