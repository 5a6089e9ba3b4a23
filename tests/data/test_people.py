"""People are told apart where that is clear, and never pooled without a question."""

import json

import numpy as np
import pandas as pd
import pytest

from observerzoo import data, fitting, models
from observerzoo.data import people
from observerzoo.fitting import jobs

TRIALS = pd.DataFrame({"stimulus": np.tile([-2, -1, 1, 2], 6), "response": np.tile([0, 1], 12)})
BLOCKS, MIXED = np.repeat([7, 8, 9], 8), np.tile([7, 8, 9], 8)


def planned(trials, *formulas):
    return jobs.plan(fitting.Candidate(models.Discrimination(), formulas), trials)


@pytest.mark.parametrize(
    "name",
    [
        "Subj_idx",
        "SubjectNumber",
        "sub.ID",
        "Participant #",
        "particpant",
        "OBSERVER",
        "workerId",
        "PROLIFIC_PID",
        "animal id",
        "Subject",
        "pp_nr",
        "Participant Private ID",
    ],
)
@pytest.mark.parametrize("tidy", [data.read_trials, lambda table: table])
def test_a_column_that_names_people_is_used_in_any_order(name, tidy):
    found = planned(tidy(TRIALS.assign(**{name: MIXED})))
    assert [len(job.trials) for job in found] == [8, 8, 8]
    assert found[0].people.lower() == f"3 subjects were told apart by the column '{name}'.".lower()


@pytest.mark.parametrize(
    ("columns", "outcome"),
    [
        ({"ID": BLOCKS}, 3),
        ({"animal": BLOCKS}, 3),
        ({"Participant Public ID": "BLIND", "Participant Private ID": BLOCKS}, 3),
        ({"participant": BLOCKS, "subject_code": BLOCKS + 1}, 3),
        ({"subject_nr": BLOCKS % 2, "jatosStudyResultId": BLOCKS}, 3),
        ({"ID": MIXED}, "asks"),
        ({"person_id": MIXED}, "asks"),
        ({"obs_id": range(24)}, 1),
        ({"trial_type": "html-keyboard-response", "trial_index": np.tile(range(2, 10), 3)}, 3),
        ({"run_id": BLOCKS}, "asks"),
        ({"participant_age": BLOCKS}, "asks"),
        ({"subject_nr": BLOCKS % 2, "worker": BLOCKS}, "asks"),
        ({"expname": "tilt", "participant": None, "date": BLOCKS}, "asks"),
        ({"id": range(24)}, 1),
        ({"id": TRIALS.stimulus + 3}, 1),
        ({"block_id": BLOCKS, "contrast_id": MIXED, "subjective": BLOCKS, "object": BLOCKS}, 1),
    ],
)
def test_a_column_that_may_name_people(columns, outcome):
    table = TRIALS.assign(**columns)
    if outcome == "asks":
        with pytest.raises(ValueError, match="may name people"):
            planned(data.read_trials(table))
        outcome, table = 1, data.read_trials(table, subjects="one")
    found = planned(data.read_trials(table))
    assert len(found) == outcome
    assert ("one person" in found[0].people) == (outcome == 1)


@pytest.mark.parametrize("name", ["participant", "id", "Subj ID"])
def test_a_group_term_takes_the_files_own_name_for_people(name):
    table = TRIALS.assign(**{name: BLOCKS})
    for trials in (table, data.read_trials(table)):
        (job,) = planned(trials, f"sigma ~ (1 | {name})")
        assert job.subject is None and job.experimenter.unknowns.offsets


def visits(first=0):
    index = np.tile(np.arange(first, first + 16, 2), 3)
    return TRIALS.assign(trial_index=index, time_elapsed=1000 * index + BLOCKS)


@pytest.mark.parametrize("first", [0, 2])
def test_jspsych_visitors_are_told_apart_until_their_rows_are_shuffled(first):
    assert list(data.read_trials(visits(first)).subject) == [f"run {n - 6}" for n in BLOCKS]
    typed = visits(first).assign(participant=np.where(np.arange(24) % 8, None, BLOCKS.astype(str)))
    assert list(data.read_trials(typed).subject) == list(BLOCKS.astype(str))
    for mixed in (
        visits(first).sample(frac=1, random_state=0),
        visits(first).sort_values("response"),
    ):
        with pytest.raises(ValueError, match="out of order"):
            planned(data.read_trials(mixed))
    assert len(planned(data.read_trials(visits(first)[:8].sample(frac=1, random_state=0)))) == 1


@pytest.mark.parametrize("context", [lambda n: {"jatosStudyResultId": n}, lambda n: {}])
def test_oswebs_subject_number_only_counterbalances(tmp_path, context):
    results = [
        {"data": TRIALS.assign(subject_nr=n % 2).to_dict("records"), "context": context(n)}
        for n in range(5)
    ]
    (tmp_path / "results.txt").write_text("".join(map(json.dumps, results)))
    assert data.read_trials(tmp_path / "results.txt").subject.nunique() == 5


def test_sessions_are_not_people_given_a_pattern(tmp_path):
    for name in ("tilt_S1_day1", "tilt_S1_day2", "tilt_S10_day1"):
        TRIALS.assign(id=1).to_csv(tmp_path / f"{name}.csv", index=False)
    assert people.account(data.read_trials(tmp_path)).startswith(
        "3 subjects were told apart by their"
    )
    trials = data.read_trials(tmp_path, subjects="*_{subject}_day*")
    assert trials.groupby("subject").size().to_dict() == {"S1": 48, "S10": 24}
    assert people.account(trials.assign(subject=trials.response)).endswith("the column 'subject'.")
    with pytest.raises(ValueError, match="tilt_S1_day1.csv: its name does not fit"):
        data.read_trials(tmp_path, subjects="{subject}-*")


def test_one_label_in_every_file_gives_way_to_a_column_that_differs(tmp_path):
    for file, worker in enumerate("aab"):
        TRIALS.assign(participant=1, worker=worker).to_csv(tmp_path / f"{file}.csv", index=False)
    assert data.read_trials(tmp_path).groupby("subject").size().to_dict() == {"a": 48, "b": 24}
