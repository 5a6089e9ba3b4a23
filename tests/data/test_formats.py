"""Every kind of file, and the options that make a lab's table ours."""

import json

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import rdata
import scipy.io

from observerzoo import data, fitting, models
from observerzoo.data import limits, people

ITEMS = [f"stimulus_{i}" for i in (1, 2, 3)]


def random_table(seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.integers(1, 4, 11), 3)
    stimuli = np.where(np.arange(3) < sizes[:, None], rng.normal(0, 30, (12, 3)).round(9), np.nan)
    table = {"subject": rng.choice(["007", "S10", "1e3", "NA"], 12), "set_size": sizes}
    table |= dict(zip(ITEMS, stimuli.T, strict=True)) | {"response": rng.integers(2, size=12)}
    return pd.DataFrame(table)


def listed(table, write=list):
    lists = [write(row[~np.isnan(row)].tolist()) for row in table[ITEMS].to_numpy()]
    return table.drop(columns=ITEMS).assign(stimulus=lists)


def titled_workbook(table, path):
    with pd.ExcelWriter(path) as writer:
        table.rename(columns=lambda n: n.title().replace("_", " ")).to_excel(
            writer, startrow=2, index=False
        )
        writer.sheets["Sheet1"]["A1"] = "Pilot"


def save_matlab(path, variables, version):
    import matio

    matio.save_to_mat(path, variables, version=version)


def vectors(table):
    fields = {
        name: table[name].to_numpy(object if name == "subject" else None)
        for name in table.columns.difference(ITEMS)
    }
    return fields | {"stimulus": table[ITEMS].to_numpy(), "screen": np.array([800, 600])}


WRITERS = {
    "a.xlsx": titled_workbook,
    "a.parquet": lambda t, p: t.to_parquet(p),
    "lists.parquet": lambda t, p: listed(t).to_parquet(p),
    "lists.csv": lambda t, p: listed(t).to_csv(p, index=False),
    "spaces.tsv": lambda t, p: listed(t, lambda v: " ".join(map(str, v))).to_csv(p, sep="\t", index=False),
    "numpy.csv": lambda t, p: listed(t, lambda v: np.array2string(np.array(v), precision=9)).to_csv(p, index=False),
    "a.json": lambda t, p: p.write_text(json.dumps(listed(t).to_dict("records"))),
    "wrapped.json": lambda t, p: p.write_text(json.dumps({"trials": t.to_dict("records")})),
    "columns.json": lambda t, p: p.write_text(json.dumps(t.to_dict("list"))),
    "a.jsonl": lambda t, p: listed(t).to_json(p, orient="records", lines=True),
    "struct.mat": lambda t, p: scipy.io.savemat(p, {"data": vectors(t)}),
    "loose.mat": lambda t, p: scipy.io.savemat(p, vectors(t)),
    "trials.mat": lambda t, p: scipy.io.savemat(p, {"t": listed(t, np.array).to_records(index=False)}),
    "new.mat": lambda t, p: save_matlab(p, {"data": vectors(t)}, version="v7.3"),
    "table.mat": lambda t, p: save_matlab(p, {"T": t.astype({"subject": object})}, version="v7"),
    "a.npz": lambda t, p: np.savez(p, **vectors(t) | {"subject": t.subject.to_numpy(str)}),
    "a.npy": lambda t, p: np.save(p, t.to_records(index=False, column_dtypes={"subject": "U3"})),
    "a.rds": lambda t, p: rdata.write_rds(p, t.astype({"subject": "category"})),
    "a.RData": lambda t, p: rdata.write_rda(p, {"trials": t.astype({"subject": "category"})}),
    "export.txt": lambda t, p: p.write_text("C:\\lab\\a.edat2\n" + t.to_csv(sep="\t", index=False), "utf-16"),
}  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_clean_table(tmp_path, name, seed):
    table = random_table(seed)
    WRITERS[name](table, tmp_path / name)
    pd.testing.assert_frame_equal(data.read_trials(tmp_path / name)[table.columns], table)


def test_a_matlab_file_of_version_7_3(tmp_path):
    """Those are HDF5 behind a header, with each array transposed."""
    table = random_table(0).drop(columns="subject")
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        fields = {"stimulus": table[ITEMS], "response": table[["response"]]}
        file.create_group("data").attrs["MATLAB_class"] = np.bytes_("struct")
        for name, values in fields.items():
            file[f"data/{name}"] = values.to_numpy(float).T
            file[f"data/{name}"].attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    names = [*ITEMS, "response"]
    pd.testing.assert_frame_equal(data.read_trials(tmp_path / "new.mat")[names], table[names])


def test_fences_and_loose_accents_change_nothing_and_a_number_in_brackets_is_no_list(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "```csv\nsubject,stimulus\n\u00e9,(8)\ne\u0301,4\n```\n", encoding="utf-8"
    )
    table = data.read_trials(file)
    assert table.to_dict("list") == {"subject": ["é", "é"], "stimulus": ["(8)", "4"]}


def test_an_excel_error_is_no_missing_item(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["stimulus_1", "stimulus_2", "response", "z"],
        [0, 5, 1, "#N/A"],
        [5, "#DIV/0!", 0, 1],
    ):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    trials = data.read_trials(tmp_path / "a.xlsx", line_numbers=True)
    with pytest.raises(ValueError, match="Row 3: 'stimulus_2' is #DIV/0!"):
        models.VisualSearch().displays(trials)
    assert list(models.VisualSearch().displays(trials[:1]).set_size) == [2]


def test_an_e_prime_log_has_a_row_for_each_innermost_frame(tmp_path):
    def frame(level, **values):
        lines = [
            f"Level: {level}",
            "*** LogFrame Start ***",
            *(f"{n}: {v}" for n, v in values.items()),
        ]
        return "".join(
            "\t" * (level - 1) + f"{line}\n" for line in [*lines, "*** LogFrame End ***"]
        )

    text = "*** Header Start ***\nSubject: 07\nSessionTime: 10:15:00\n*** Header End ***\n"
    for block, keys in enumerate((["f", ""], ["j"]), 1):
        text += "".join(frame(3, Procedure="Trial", RESP=key) for key in keys)
        text += frame(2, Procedure="Block", Block=block)
    (tmp_path / "a.txt").write_text(text + frame(1, Group=1), "utf-16")
    trials = data.read_trials(tmp_path / "a.txt", columns={"response": "RESP"}, coding="f=0,j=1")
    expected = {
        "subject": "07",
        "procedure": "Trial",
        "block": [1, 1, 2],
        "response": [0, np.nan, 1],
    }
    pd.testing.assert_frame_equal(trials[list(expected)], pd.DataFrame(expected))


def test_a_bids_folder_gives_its_trials_alone(tmp_path):
    for subject, session in (("01", "a"), ("01", "b"), ("02", "a")):
        for root in (tmp_path, tmp_path / "derivatives"):
            (folder := root / f"sub-{subject}/ses-{session}/beh").mkdir(parents=True)
            stem = folder / f"sub-{subject}_ses-{session}_task-tilt_beh"
            stem.with_suffix(".tsv").write_text("stimulus\tresponse\n1\t1\n2\tn/a\n")
            stem.with_suffix(".json").write_text('{"TaskName": "tilt"}')
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-01\t30\n")
    (tmp_path / "dataset_description.json").write_text('{"Name": "tilt"}')
    trials = data.read_trials(tmp_path)
    assert list(trials.subject + trials.session)[::2] == ["sub-01a", "sub-01b", "sub-02a"]
    (folder.parents[3] / "sub-02/sub-02_task-size_events.tsv").write_text(
        "stimulus\tresponse\n1\t1\n"
    )
    with pytest.raises(ValueError, match="--select task="):
        fitting.fit(models.Discrimination(), data.read_trials(tmp_path))


LAB = """Participant,Phase,Ori 1,Ori 2,key.keys,side,stimulus
07,practice,1,2,x,left,<p>
07,test,3,4,F,left,<p>
07,test,5,,j,Right,<p>
07,test,7,8,None,right,<p>
"""
OPTIONS = {
    "columns": {"response": "key.keys", "stimulus": "Ori"},
    "coding": ["f=absent,j=present", "side:left=-1,right=1"],
    "select": "phase!=practice",
}


def test_options_map_code_and_select(tmp_path):
    (tmp_path / "lab.csv").write_text(LAB)
    trials = data.read_trials(tmp_path / "lab.csv", line_numbers=True, **OPTIONS)
    expected = {"subject": "07", "stimulus_1": [3, 5, 7], "stimulus_2": [4, np.nan, 8]}
    expected |= {"response": [0, 1, np.nan], "side": [-1, 1, 1]}
    pd.testing.assert_frame_equal(trials[list(expected)], pd.DataFrame(expected, trials.index))
    assert list(trials.index) == [3, 4, 5] and "stimulus" not in trials
    assert (
        len(data.read_trials(tmp_path / "lab.csv", select=["ori 1>=3", "ori_2", "side=right"])) == 1
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"select": ()}, "line 2: 'response' holds x, which the coding does not name"),
        ({"select": ["phase!=practise", "ori_1>1"]}, "no row has 'practise'"),
        ({"select": "phse=test"}, "Did you mean 'phase'"),
        ({"select": "phase>test"}, "must compare numbers"),
        ({"select": "ori_1>1 and ori_1<5"}, "not one condition"),
        ({"select": "ori_1>99"}, "No row meets"),
        ({"columns": {"response": "keys"}}, "no column 'keys'"),
        ({"coding": "f absent"}, "not a coding"),
        ({"part": "Sheet1"}, "has none"),
    ],
)
def test_wrong_options_name_the_cause(tmp_path, change, message):
    (tmp_path / "lab.csv").write_text(LAB)
    with pytest.raises(ValueError, match=message):
        data.read_trials(tmp_path / "lab.csv", **OPTIONS | change)


@pytest.mark.parametrize(("codes", "option"), [("12", "1=0,2=1"), ("fj", "f=0,j=1")])
def test_an_ambiguous_coding_is_refused_with_the_option_to_add(codes, option):
    trials = data.read_trials(pd.DataFrame({"stimulus": [-1, 1], "response": list(codes)}))
    with pytest.raises(ValueError, match=f"holds {codes[0]}, {codes[1]}.*--coding {option}"):
        fitting.fit(models.Discrimination(), trials)


def test_many_files_are_one_subject_each(tmp_path):
    for name, text in {
        "S10": "stimulus\n1",
        "S2": "stimulus_1,stimulus_2\n2,3",
        ".x": "a\n1",
    }.items():
        (tmp_path / f"{name}.csv").write_text(text)
    for source in (tmp_path, tmp_path / "S*.csv", [tmp_path / "S2.csv", tmp_path / "S10.csv"]):
        trials = data.read_trials(source, line_numbers=True)
        assert (list(trials.subject), list(trials.stimulus_1)) == (["S2", "S10"], [2, 1])
    assert trials.index[1] == f"2 of {tmp_path / 'S10.csv'}"
    (tmp_path / "S2.json").write_text('[{"stimulus": 2}]')
    with pytest.raises(ValueError, match="in two formats"):
        data.read_trials(tmp_path)


def test_ambiguous_damaged_and_huge_files_are_refused(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        for name in ("practice", "test"):
            pd.DataFrame({"phase": [name], "response": 1}).to_excel(
                writer, sheet_name=name, index=False
            )
    blocks = {
        name: {"response": np.ones(n), "rt": np.ones(n)} for name, n in (("a", 20), ("b", 30))
    }
    scipy.io.savemat(tmp_path / "two.mat", blocks)
    for name, part, count in (("two.xlsx", "test", 1), ("two.mat", "b", 30)):
        with pytest.raises(ValueError, match="--part"):
            data.read_trials(tmp_path / name)
        assert len(data.read_trials(tmp_path / name, part=part)) == count
    for ending in ("xlsx", "mat", "parquet", "json"):
        (tmp_path / f"cut.{ending}").write_bytes((tmp_path / "two.xlsx").read_bytes()[:10])
        with pytest.raises(ValueError, match=f"cut.{ending}: "):
            data.read_trials(tmp_path / f"cut.{ending}")
    monkeypatch.setattr(limits, "MOST_BYTES", 100)
    with pytest.raises(ValueError, match="larger than"):
        data.read_trials(tmp_path / "two.xlsx")


def test_a_dataframe_is_tidied_with_its_own_row_labels():
    raw = pd.DataFrame({"Key": pd.Categorical(list("fjf")), "ID": [7, 7, 10]}, index=[4, 4, 2])
    trials = data.read_trials(
        raw, columns={"response": "key", "subject": "id"}, coding={"f": 0, "j": 1}
    )
    assert trials[["subject", "response"]].reset_index().to_numpy().tolist() == [
        [4, "7", 0],
        [4, "7", 1],
        [2, "10", 0],
    ]


def test_the_overview_counts_trials_misses_and_accuracy():
    trials = pd.DataFrame(
        {"subject": list("bbba"), "category": [0, 1, 1, 0], "response": [0, 0, None, 0]}
    )
    table = data.overview.subjects(data.read_trials(trials))
    assert table[["trials", "missed", "correct"]].to_numpy().tolist() == [[2, 1, 0.5], [1, 0, 1]]
    assert len(data.overview.plot(trials).axes) == 2


def test_files_from_real_labs(real_data):
    def read(name, **options):
        return data.read_trials(real_data / "lab_files" / name, **options)

    options = {"coding": "f=absent,j=present", "select": ["set_size", "test_part!=practice"]}
    one = read("jspsych/search_one_participant.json", **options)
    three = read("jspsych/search_three_participants.csv", **options)
    assert list(three.subject.unique()) == ["run 1", "run 2", "run 3"]
    for name in ("set_size", "target_present", "response"):
        assert list(three[name][: len(one)]) == list(one[name])
    assert (one.response == one.target_present).mean() > 0.7

    options = {
        "columns": {"response": "respDots.keys", "category": "direction"},
        "select": "direction",
    }
    options["coding"] = ["left=0,right=1", "category:left=0,right=1"]
    dots = read("psychopy/*.csv", **options)
    assert list(dots.subject.unique()) == ["s01", "s02"]
    scored = dots[dots.subject == "s02"]
    assert list(scored.response == scored.category) == list(scored["respdots.corr"] == 1)

    flanker = read(
        "bids/sub-01_task-flankertask_run-01_events.tsv", columns={"response": "Rsponse"}
    )
    assert set(flanker.stimulus) == {"congruent", "incongruent"} and len(flanker) == 24
    columns = {"stimulus": "ComparisonStim", "response": "BrightnessJudgement"}
    light = read(
        "psychtoolbox_csv/brightness_2afc.csv", columns=columns, coding="darker=0,brighter=1"
    )
    assert light.response.corr(light.stimulus) > 0.3
    assert "subject" not in people.identified(light)  # its ID numbers the stimuli
    matrix = read("matlab/matrix_unity.mat")
    np.testing.assert_array_equal(
        matrix, scipy.io.loadmat(real_data / "lab_files/matlab/matrix_unity.mat")["dataset"]
    )
    struct = read("matlab/struct_changing_prior.mat", columns={"stimulus": "StimulusAngle_2"})
    assert len(struct) == 800 and struct[["stimulus", "response"]].notna().all().all()
