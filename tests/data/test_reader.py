import csv

import numpy as np
import pandas as pd
import pytest

from observerzoo import data

CLEAN = "subject,set_size,stimulus_1,stimulus_2,response\n007,1,-1.5,,1\n7,2,0.25,10,0\n"
EXPECTED = {
    "subject": ["007", "7"],
    "set_size": [1, 2],
    "stimulus_1": [-1.5, 0.25],
    "stimulus_2": [np.nan, 10],
    "response": [1, 0],
}


def read(tmp_path, text, encoding="utf-8", **options):
    path = tmp_path / options.pop("name", "trials.csv")
    path.write_bytes(text.encode(encoding))
    return data.read_trials(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("set_size", " Set Size").replace("response", "RESPONSE"),
        "Experiment 1, pilot\n\n" + CLEAN.replace("\n7", "\n,,,,\n\n7"),
        CLEAN.replace("\n", ",,\n"),
        "".join(f"# setting {n}: on, {n}\n" for n in range(80)) + CLEAN,
        "Pilot, room two, Monday, left eye, no glasses, tired\n" + CLEAN,
        "Subject,S1,,,\nAge,23,,,\n,,,,\n" + CLEAN + "END OF FILE\n",
        CLEAN + "\nExported on Monday\n",
        "# " + CLEAN.replace(",,", ",nan,").replace(",", "   "),
        CLEAN.replace(
            "7,2,0.25,10,0", "\ufeffresponse,subject,stimulus_2,stimulus_1,set_size\n0,7,10,0.25,2"
        ),
        CLEAN.replace(",", "\t").replace("\n0", "\n1\t0").replace("\n7", "\n2\t7"),
        CLEAN.replace(",,1", ",NA,Yes").replace(",0\n", ",no\n").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("\n7", "\n" + CLEAN.partition("\n")[0] + "\n7"),
    ],
)
def test_files_as_people_save_them_give_the_clean_table(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize("seed", range(150))
def test_random_tables_survive_any_dialect(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    count, scale = one_of(5, 12, 60), 10.0 ** rng.integers(-6, 6)
    labels = ["01", "NA", "a;b", "c, d", 'say "e"', "1e3", "Müller", "O'Neil", "€ 5"]
    table = pd.DataFrame(
        {
            "subject": rng.choice(labels, count),
            "stimulus": np.where(np.arange(count) == 2, np.nan, rng.normal(size=count) * scale),
            "response": rng.integers(2, size=count),
            "side": rng.choice(["left", "far right"], count),
        }
    ).iloc[:, rng.permutation(4)]
    separator, header = one_of(",", ";", "\t", "|", " "), rng.random() < 0.8
    text = one_of("", "", "Pilot, second room\n\n", "Screen: 60 Hz\nDistance: 57 cm\n" * 20)
    text += table.to_csv(
        index=False,
        header=header,
        sep=separator,
        na_rep="NaN" if separator == " " else one_of("", "NA"),
        decimal=one_of(",", ".") if separator in ";\t" else ".",
        quoting=one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        lineterminator=one_of("\n", "\r\n"),
    )
    encoding = one_of("utf-8", "utf-8-sig", "utf-16", "cp1252")
    found = read(
        tmp_path,
        text,
        encoding,
        names=() if header else list(table),
        name="a.txt" if separator in " \t" else "a.csv",
    )
    pd.testing.assert_frame_equal(found, table)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"Press \"f\", or \"j\""', 'Press "f", or "j"'),
        ('"Press "f", or "j""', 'Press "f", or "j"'),
        ('"Press "f"\nor "j", now"', 'Press "f"\nor "j", now'),
        ('5" wide', '5" wide'),
        ('"<p style=""a:1;b:2;c:3;d:4;e:5"">"', '<p style="a:1;b:2;c:3;d:4;e:5">'),
        ('"' + "x, " * 99_999 + 'x"', "x, " * 99_999 + "x"),
    ],
    ids=["OpenSesame", "PsychoPy", "two lines", "inches", "CSS", "long"],
)
def test_quotes_as_each_tool_writes_them(tmp_path, written, meant):
    rows = "".join(f"{n},{written},{n % 2}\n" for n in range(4))
    found = read(tmp_path, "stimulus,text,response\n" + rows)
    assert found.to_numpy().tolist() == [[n, meant, n % 2] for n in range(4)]


@pytest.mark.parametrize("label", ["é", "Åsa", "\N{MINUS SIGN}", "李", "Иван", "°±µ", "🙂"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, label):
    assert list(read(tmp_path, f"subject,response\n{label},1\n").subject) == [label]


def test_a_file_with_no_header_keeps_its_first_trial(tmp_path):
    text = "   1.0e+00  -2.5e+00   3\n   2.0e+00   4.0e+00   5\n"
    found = read(tmp_path, text, columns={"stimulus": "column_2..column_3"})
    assert found[["stimulus_1", "stimulus_2"]].to_numpy().tolist() == [[-2.5, 3], [4, 5]]
    words = read(tmp_path, "s1:left:f\ns1:right:j\n", separator=":", names="subject,side,key")
    assert list(words.key) == ["f", "j"]
    with pytest.raises(ValueError, match="3 columns, but 2 names"):
        read(tmp_path, text, names=["a", "b"])


def test_lists_as_psychopy_writes_them(tmp_path):
    text = """stimulus,response,category
"[np.float64(0.5), np.float64(-1.0)]",['f'],True
"array([1., 2.], dtype=float32)",None,False
"[3, None]",[u'j'],True
"[4, 5]","['f', 'j']",False
"""
    with pytest.raises(ValueError, match=r"line 5: .* --coding f\+j=missed"):
        read(tmp_path, text, coding="f=0,j=1")
    found = read(tmp_path, text, coding=["f=0,j=1", "f+j=missed"])
    expected = [[0.5, -1, 0, 1], [1, 2, np.nan, 0], [3, np.nan, 1, 1], [4, 5, np.nan, 0]]
    np.testing.assert_array_equal(found, expected)


def test_padding_units_and_derived_columns(tmp_path):
    text = """Left Ori,Right Ori,Side,key.corr,key
0.5,999,left,1,f
1.0,-1.5,right,0,f
2.0,999,Right,,
"""
    found = read(
        tmp_path,
        text,
        columns={"stimulus": "Left Ori..Right Ori"},
        missing=999,
        derive=[
            "stimulus = degrees(stimulus) / 2",
            "signed = where(Side == 'left', -Left Ori, Left Ori^2)",
            "response = (Side == 'right') == key.corr",
            "both = not key.corr and `Left Ori` > 0",
        ],
        select="signed<100",
    )
    np.testing.assert_allclose(found.stimulus_2, [np.nan, -1.5 * 90 / np.pi, np.nan])
    expected = [[-0.5, 0, 0], [1, 0, 1], [4, np.nan, np.nan]]
    np.testing.assert_array_equal(found[["signed", "response", "both"]], expected)
    assert len(read(tmp_path, text, derive={"far": "Left Ori > 0.7"}, select="far=1")) == 2


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ("x = open('a')", "may use only"),
        ("x = stimulus_1.real", "no column 'stimulus_1.real'"),
        ("x = subject * 2", "is text"),
        ("x = set_size +", "may use only"),
        ("x == 2", "NAME = EXPRESSION"),
    ],
)
def test_a_derived_column_is_only_arithmetic(tmp_path, derive, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, CLEAN, derive=derive)


def test_line_numbers_count_titles_and_empty_lines(tmp_path):
    assert list(read(tmp_path, "Pilot\n\n" + CLEAN, line_numbers=True).index) == [4, 5]


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    assert list(read(tmp_path, 'stimulus,response\n"1,234",1\n5,0\n').stimulus) == ["1,234", "5"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "needs a header"),
        ("stimulus,response\n", "utf-8", "needs a header"),
        ("response,Response\n1,0\n", "utf-8", "2 columns are named 'response'"),
        ("stimulus,response\n1,5,0\n", "utf-8", "line 2 has 3 values"),
        ('response,note\n1,"oops\n0,fine\n', "utf-8", "line 2 opens a quote"),
        ("stimulus,response\n" + "1,2.5\n2,3\n" * 6 + "18,33\n", "utf-8", "line 14 holds the sums"),
        (CLEAN, "utf-16-le", "as 'CSV UTF-8'"),
        ('response,note\n1,"oops\n0,"fine\n', "utf-8", "line 2 opens a quote"),
        ("stimulus rt response\n1 0.5 1\n2 0\n3 0.4 1\n", "utf-8", "line 3 has 2 values"),
    ],
)
def test_unreadable_files_are_explained(tmp_path, text, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, encoding)
