"""However a lab nests its trials, none is dropped and none invented."""

import re

import numpy as np
import pytest
import scipy.io

from observerzoo import data
from observerzoo.data import people

STIMULUS = np.arange(60.0).reshape(3, 20)
RESPONSE = STIMULUS % 3 // 2


def cell(*elements, shape=-1):
    found = np.empty(len(elements), object)
    for i, element in enumerate(elements):
        found[i] = element
    return found.reshape(shape)


def structs(stimuli, responses):
    return np.rec.fromarrays([stimuli, responses], dtype=[("stimulus", "O"), ("response", "O")])


def blocks(**more):
    return [{"stimulus": s, "response": r, **more} for s, r in zip(STIMULUS, RESPONSE, strict=True)]


def read(tmp_path, variables, **options):
    scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=True)
    return data.read_trials(tmp_path / "a.mat", **options)


@pytest.mark.parametrize(
    ("variables", "who"),
    [
        ({"data": structs(STIMULUS, RESPONSE)}, 1),
        ({"data": structs(STIMULUS.T, RESPONSE.T), "gamma": 2.2}, 1),
        ({"subjects": structs(STIMULUS, RESPONSE)}, 3),
        ({"subjects": cell(*blocks())}, 3),
        ({"subjects": cell(*({"trials": structs(*one.values())} for one in blocks()))}, 3),
        ({"data": cell(*(one | {"id": f"s{i}"} for i, one in enumerate(blocks())))}, 3),
        ({"data": cell(*blocks(screen=np.array([800, 600])))}, "asks"),
        ({"data": structs(cell(*STIMULUS), cell(*RESPONSE))}, "asks"),
        ({"data": {"block": cell(*blocks()), "subject": "anna"}}, 1),
        ({"stimulus": STIMULUS.T, "response": RESPONSE.T}, "asks"),
        ({"stimulus": cell(*STIMULUS), "response": cell(*RESPONSE)}, "asks"),
    ],
)
def test_every_trial_is_read_once(tmp_path, variables, who):
    trials = read(tmp_path, variables)
    assert list(trials.stimulus) == list(STIMULUS.ravel())
    assert list(trials.response) == list(RESPONSE.ravel())
    if who == "asks":
        with pytest.raises(ValueError, match="--column subject=part_id"):
            people.identified(trials)
    else:
        assert len(set(people.identified(trials).get("subject", ["one"]))) == who


@pytest.mark.parametrize("lengths", [(20, 11, 9, 10, 10), (20, 20), (30, 4), (8, 6)])
@pytest.mark.parametrize(
    "kind", [lambda n: np.ones((n, 3)), lambda n: {"a": np.ones(n), "b": np.ones(n)}]
)
def test_separate_blocks_are_not_joined_side_by_side(tmp_path, lengths, kind):
    variables = {"data": {name: kind(n) for name, n in zip("vwxyz", lengths, strict=False)}}
    with pytest.raises(ValueError, match="several tables") as refusal:
        read(tmp_path, variables)
    every = re.search(r"--part '(.+?)'", str(refusal.value))[1]
    assert tuple(read(tmp_path, variables, part=every).groupby("part_id").size()) == lengths
    assert len(read(tmp_path, variables, part="data.w")) == lengths[1]


def test_a_letter_per_trial_and_a_name_for_all(tmp_path):
    trials = read(tmp_path, {"stimulus": np.arange(4), "response": "lrrl", "subject": "anna"})
    assert (list(trials.response), set(trials.subject)) == (list("lrrl"), {"anna"})


def test_trials_whose_fields_are_all_vectors_but_the_response(tmp_path):
    trials = read(tmp_path, {"t": structs(cell(*STIMULUS), np.array([0, 1, 0]))})
    assert list(trials.stimulus_20) == [19, 39, 59]


def test_a_cell_array_with_a_header_is_a_table(tmp_path):
    grid = cell("stimulus", "key", 1.5, "f", -2, "j", 4, "f", shape=(4, 2))
    assert read(tmp_path, {"c": grid}).to_dict("list") == {
        "stimulus": [1.5, -2, 4],
        "key": list("fjf"),
    }
