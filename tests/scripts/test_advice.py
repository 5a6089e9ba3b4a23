"""The options that an error advises must work when they are typed as shown."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.fitting import jobs
from observerzoo.scripts.cli import fit_commands

STIMULUS = np.tile([-2, 2], 20)
RIGHT = (STIMULUS > 0).astype(int)
OPTION = r"--(?:coding|select|missing|counts|column|derive|part|subjects) (?:'[^']*'(?:\"'\"'[^']*')*|[^\s;]*[^\s;.,)])"


def odd(values, *cells):
    return [*cells, *np.asarray(values, object)[len(cells) :]]


def table(**columns):
    return pd.DataFrame({"stimulus": STIMULUS, "response": RIGHT} | columns)


KEYS = np.array(["f", "j"])[RIGHT]
SEARCH = {"set_size": 1, "stimulus_1": 5 * RIGHT, "stimulus_2": 999, "response": RIGHT}
ANGLES = np.radians(np.arange(-80, 80, 4))
CASES = {
    "a miss as -10": (table(response=odd(RIGHT + 1, -10)), "discrimination", 39),
    "a miss as 99": (table(response=odd(RIGHT, 99, 99)), "discrimination", 38),
    "a third key": (table(response=odd(KEYS, "space", "J")), "discrimination", 39),
    "keys that are signs": (table(response=np.array([",", "="])[RIGHT]), "discrimination", 40),
    "two keys": (table(response=odd([f"['{k}']" for k in KEYS], "['f', 'j']", "None")), "discrimination", 38),
    "a stray word": (table(response=odd(RIGHT, "too slow")), "discrimination", 39),
    "a blank stimulus": (table(stimulus=odd(STIMULUS, None)), "discrimination", 39),
    "an error cell": (table(stimulus=odd(STIMULUS, "#N/A")), "discrimination", 39),
    "a rating of 0": (table(confidence=odd(RIGHT + 1, 0)), "discrimination --set confidence=2", 39),
    "a silent subject": (table(subject=odd(["a"] * 40, "b, c"), response=odd(RIGHT, None)), "discrimination", 39),
    "maybe people": (table(run_id=np.repeat([1, 2], 20)), "discrimination", 40),
    "maybe counts": (table(count=np.tile([1, 3], 20)), "discrimination", 80),
    "padding": (pd.DataFrame(SEARCH), "visual-search --set distractor=0 --set target=5", 40),
    "radians": (pd.DataFrame({"stimulus_1": ANGLES, "response": RIGHT}), "visual-search --set distractor=uniform --set period=180", 40),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_gives_trials_that_a_fit_takes(run, monkeypatch, name):
    written, model, count = CASES[name]
    written.to_csv("lab.csv", index=False)
    planned = []
    monkeypatch.setattr(fit_commands, "_fit", lambda *a, **_: planned.extend(jobs.plan(*a[:2])))
    command = ["fit", *model.split(), "lab.csv", "--out", "out"]
    status, _, error = run(*command)
    assert status == 2
    advice = re.findall(OPTION, error)
    advice = advice[:1] if "maybe" in name else advice
    assert run(*command, *shlex.split(" ".join(advice)))[0] == 0, error
    fitted = pd.concat(job.trials for job in planned)
    assert len(fitted) == count
    if "stimulus" in fitted:
        assert (fitted.response == (fitted.stimulus > 0))[1:].all()


def test_inspect_stays_a_screenful(run):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.integers(9, size=(600, 300))).add_prefix("a long name " * 9 + "x")
    wide = wide.assign(Subj_idx=np.arange(600) // 3, response=1, html="<p>" * 9000)
    wide.assign(note=rng.choice(["a" * 5000, "b" * 5000], 600)).to_csv("wide.csv", index=False)
    status, output, _ = run("inspect", "wide.csv")
    assert status == 0 and "200 subjects were told apart by the column 'Subj_idx'" in output
    assert len(output.splitlines()) <= 60 and max(map(len, output.splitlines())) <= 100


def test_predict_leaves_out_instructions_and_says_who_is_who(run):
    Path("lab.csv").write_text("participant,stimulus,response,text\n,,,Hello\na,2,,\na,-2,1,\n")
    status, output, errors = run("predict", "discrimination", "lab.csv", "--set", "sigma=1")
    assert (status, len(output.splitlines())) == (0, 3)
    assert "1 row(s)" in errors and "one person's, by the column 'participant'" in errors


def test_a_formula_takes_the_files_own_spelling(tmp_path):
    from observerzoo import data

    model, sigma = models.Discrimination(), np.repeat([1.0, 3.0], 200)
    saved = model.simulate(400, sigma=sigma).assign(
        **{"Viewing Time": sigma, "trials.thisN": range(400)}
    )
    trials = data.read_trials(saved)
    formulas = ["sigma ~ 0 + C(Viewing Time)", "prior ~ scale(trials.thisN)"]
    priors = {"prior:scale(trials.thisN)": models.parameters.parse("", "Normal(0, 0.1)")}
    fitting.fit(model, trials, formulas, priors=priors, fixed={"lapse": 0}, progress=False).save(
        tmp_path, report=False
    )
    fit = fitting.load(tmp_path)
    low, high = fit.summary().filter(like="sigma", axis=0).itertuples()
    assert abs(low.mean - 1) < 4 * low.sd and abs(high.mean - 3) < 4 * high.sd
    assert fit.notes.priors["prior:scale(trials_thisn)"] == "Normal(0, 0.1)"
    assert len(fit.predict(trials[:3], draws=5)) == 3
    assert "All trials were taken as one person" in fit._repr_html_()
