import numpy as np
import pandas as pd
import pytest

from observerzoo import data, fitting, models
from observerzoo.data import counts
from observerzoo.fitting import jobs

LEVEL, YES = np.array([-4, -2, 0, 2, 4]), np.array([0, 7, 21, 33, 39])
LONG = {"stimulus": np.tile(LEVEL, 2), "response": np.repeat([1, 0], 5), "count": [*YES, *40 - YES]}


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (LONG, {}),
        ({"level": LEVEL, "n_yes": YES, "n_total": 40}, {}),
        ({"Intensity": LEVEL, "prop_yes": (YES / 40).round(2), "N": 40}, {}),
        ({"stimulus": LEVEL, "no": 40 - YES, "yes": YES}, {}),
        ({"level": LEVEL + 4, "nCorrect": YES, "nTotal": 40}, {}),
        ({"stimulus": LEVEL, "L": 40 - YES, "R": YES}, {"counts": "L,R"}),
        ({"stimulus": LEVEL, "a": YES, "b": 40}, {"counts": "a/b"}),
        (
            {"level": LEVEL, "n_correct": np.where(LEVEL < 0, 40 - YES, YES), "total": 40},
            {"counts": "n_correct/total", "swap": "level<0"},
        ),
    ],
)
def test_counts_become_trials(table, options):
    trials = data.read_trials(pd.DataFrame(table), **options)
    found = trials.groupby("stimulus").response.agg(["sum", "size"])
    assert (list(found["sum"]), set(found["size"])) == (list(YES), {40})


def planned(trials, *formulas):
    return jobs.plan(fitting.Candidate(models.Discrimination(), formulas), trials)


def test_a_fit_asks_about_what_may_be_counts():
    right = pd.DataFrame({"level": LEVEL, "n_correct": YES, "n_total": 40})
    dots = pd.DataFrame(LONG).assign(rt=np.linspace(0.3, 1, 10))
    for table in (pd.DataFrame(LONG), data.read_trials(right), data.read_trials(dots)):
        with pytest.raises(ValueError, match="--counts"):
            planned(table)
    assert len(planned(data.read_trials(dots, counts="none"))[0].trials) == 10
    assert len(planned(dots, "sigma ~ count")[0].trials) == 10
    assert len(planned(data.read_trials(dots.assign(count=range(10))))[0].trials) == 10


@pytest.mark.parametrize(
    "table",
    [
        {"pos": [1, 3, 2, 4], "n": 4, "trial": [5, 6, 7, 8]},
        {"correct": [1, 0, 1, 1], "total": 4},
        {"correct": np.arange(40) // 2, "total": np.arange(1, 41)},
        {"stimulus": [8, 12, 8, 9], "count": [8, 12, 8, 9], "response": [0, 1, 1, 0]},
    ],
)
def test_trials_that_only_resemble_counts_stay_as_they_are(table):
    trials = data.read_trials(pd.DataFrame(table))
    assert trials.equals(pd.DataFrame(table)) and not counts.question(trials)


@pytest.mark.parametrize(
    ("yes", "total", "message"),
    [
        ([3, 41], 40, "row 1: "),
        ([3, 2.5], 40, "row 1: "),
        ([3, None], 40, "row 1: "),
        ([3, 4], 1e12, "add up to"),
    ],
)
def test_impossible_counts_are_refused(yes, total, message):
    with pytest.raises(ValueError, match=message):
        data.read_trials(pd.DataFrame({"level": [1, 2], "a": yes, "b": total}), counts="a/b")
