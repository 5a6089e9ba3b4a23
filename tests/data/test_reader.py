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
    path = tmp_path / "trials.csv"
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
        CLEAN.replace(",,1", ",NA,Yes").replace(",0\n", ",no\n").replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("\n7", "\n" + CLEAN.partition("\n")[0] + "\n7"),
    ],
)
def test_files_as_people_save_them_give_the_clean_table(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_survive_any_dialect(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "subject": rng.choice(["01", "NA", "a;b", "c, d", 'say "e"', "1e3"], 12),
            "stimulus": np.where(
                rng.random(12) < 0.2, np.nan, rng.normal(size=12) * 10.0 ** rng.integers(-6, 6)
            ),
            "response": rng.integers(2, size=12),
        }
    )
    separator = str(rng.choice([",", ";", "\t"]))
    text = table.to_csv(index=False, sep=separator, decimal="," if separator == ";" else ".")
    pd.testing.assert_frame_equal(read(tmp_path, text), table)


def test_line_numbers_count_titles_and_empty_lines(tmp_path):
    assert list(read(tmp_path, "Pilot\n\n" + CLEAN, line_numbers=True).index) == [4, 5]


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    assert list(read(tmp_path, 'stimulus,response\n"1,234",1\n5,0\n').stimulus) == ["1,234", "5"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "needs a header"),
        ("1,2\n3,4\n", "utf-8", "needs a header"),
        ("response,Response\n1,0\n", "utf-8", "2 columns are named 'response'"),
        ("stimulus,response\n1,5,0\n", "utf-8", "line 2 has 3 values"),
        ('response,note\n1,"oops\n0,fine\n', "utf-8", "line 2 opens a quote"),
        ("stimulus,response\n" + "1,2.5\n2,3\n" * 6 + "18,33\n", "utf-8", "line 14 holds the sums"),
        (CLEAN, "utf-16", "Save it as 'CSV UTF-8'"),
    ],
)
def test_unreadable_files_are_explained(tmp_path, text, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, encoding)
