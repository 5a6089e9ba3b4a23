"""Downloads, from a server on this machine."""

import hashlib
import http.server
import threading

import numpy as np
import pandas as pd
import pytest

from observerzoo import data, fitting, models
from observerzoo.data import public

MADE_UP = b"subject,stimtype,task,s,contrast_id,Chat,g,rt,C\n"
MADE_UP += b"1,grate,A,4,1,1,2,1,1\n1,grate,B,-3,2,-1,1,1,1\n"


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            body = served.files[self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) if served.cut != "quietly" else 40))
            self.end_headers()
            self.wfile.write(body[:40] if served.cut else body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.asked, served.cut = {}, [], False
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def made_up(server, monkeypatch):
    files = {"v3_data.csv": hashlib.sha256(MADE_UP).hexdigest()}
    monkeypatch.setitem(
        public.SOURCES, "adler2018", public.SOURCES["adler2018"]._replace(files=files)
    )
    server.files["v3_data.csv"] = MADE_UP
    return server


@pytest.mark.parametrize("cut", [True, "quietly"])
def test_a_cut_off_download_is_not_kept_and_a_whole_one_is_cached(made_up, tmp_path, cut):
    made_up.cut = cut
    with pytest.raises(OSError, match="could not be fetched whole"):
        data.load("adler2018", tmp_path, made_up.url)
    assert not list(tmp_path.glob("*/*"))
    made_up.cut = False
    for _ in range(2):
        trials = data.load("adler2018", tmp_path, made_up.url)
    assert list(trials.response) == [1, 0] and "Adler WT" in trials.attrs["citation"]
    assert made_up.asked == [f"/{public.SOURCES['adler2018'].folder}/v3_data.csv"] * 2
    with pytest.raises(ValueError, match="--select task=A"):
        fitting.fit(models.Classification(), data.read_trials(trials))


def test_offline_the_message_says_which_file_to_put_where(made_up, tmp_path):
    made_up.shutdown()
    made_up.server_close()
    with pytest.raises(
        OSError, match=r"download http.*v3_data.csv yourself and put it at"
    ) as error:
        data.load("adler2018", tmp_path, made_up.url)
    place = tmp_path / "adler2018" / "v3_data.csv"
    assert str(place) in str(error.value)
    place.write_bytes(MADE_UP)
    assert len(data.load("adler2018", tmp_path, made_up.url)) == 2


@pytest.mark.parametrize(
    ("name", "folder", "select"),
    [
        ("mihali2020", "mihali2020_search_detection", "task=detection"),
        ("mihali2020", "mihali2020_search_localization", "task=localization"),
        ("adler2018", "adler2018_expt1", ()),
        ("acerbi2018", "acerbi2018_heading", ()),
    ],
)
def test_the_authors_files_give_the_reference_tables(
    server, real_data, tmp_path, name, folder, select
):
    server.files = {file.name: file.read_bytes() for file in (real_data / "originals").iterdir()}
    ours = data.read_trials(data.load(name, tmp_path, server.url), select=select)
    theirs = data.read_trials(real_data / folder / "trials.csv").rename(
        columns={"target_index": "location"}
    )
    if name == "adler2018":
        theirs[["response", "category"]] -= 1
    order = [column for column in ("subject", "condition", "task") if column in theirs]
    ours, theirs = (
        t.sort_values(order, kind="stable").reset_index(drop=True) for t in (ours, theirs)
    )
    assert set(theirs) - set(ours) <= {"trial"}
    for column in theirs.columns.intersection(ours.columns):
        if theirs[column].dtype.kind in "if":
            np.testing.assert_allclose(ours[column], theirs[column], atol=1e-3, err_msg=column)
        else:
            pd.testing.assert_series_equal(ours[column], theirs[column])
