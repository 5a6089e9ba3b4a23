"""A researcher's own model reaches workers that cannot see its files."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from observerzoo import fitting
from observerzoo.fitting.studies import packing
from observerzoo.scripts.cli import options, own_files

FILES = {
    "mine.py": """
import numpyro, numpyro.distributions as dist
import lab.gains
from helpers import spread
from observerzoo import models

def world(sigma):
    from late import OFFSET

    category = numpyro.sample("category", dist.Bernoulli(0.5))
    stimulus = numpyro.sample("stimulus", dist.Normal(2 * category - 1, spread()))
    numpyro.sample("measurement", dist.Normal(lab.gains.Gain(2.0)(stimulus) + OFFSET, sigma))

class Mine(models.Observer):
    def __init__(self, **options):
        super().__init__(world, "category", {"sigma": dist.LogNormal(0, 1)}, **options)

model = Mine()
""",
    "helpers.py": """
import functools, pathlib
WIDTH = float(pathlib.Path(__file__).with_name("width.txt").read_text())

@functools.cache
def spread():
    return WIDTH
""",
    "width.txt": "0.7",
    "late.py": "OFFSET = 0.3",
    "lab/__init__.py": "",
    "lab/gains.py": """
import dataclasses, lab

@dataclasses.dataclass
class Gain:
    size: float

    def __call__(self, x):
        return self.size * x
""",
}


def write(folder, **changes):
    for name, text in (FILES | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def no_trace(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    own_files.forget()
    for name in ("mine", "helpers", "late", "lab", "lab.gains"):
        sys.modules.pop(name, None)


def test_a_model_in_a_file_is_compared_on_several_processes(run, tmp_path):
    write(tmp_path / "code")
    (tmp_path / "trials.csv").write_text(
        run("simulate", "code/mine.py:model", "--set", "sigma=1")[1]
    )
    typed = ["code/mine.py:Mine", "trials.csv", "--factor", "lapse=0.01,0.3", "--workers", 2]
    status, out, _ = run("compare", *typed, "--out", "out", "--no-report")
    assert status == 0, out
    assert pd.read_csv("out/tables/comparison.csv").model[0] == "lapse=0.01"


def test_an_imported_model_runs_on_dask_without_its_files(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        sys.path.insert(0, str(write(tmp_path / "code")))
        from mine import model

        shutil.rmtree(tmp_path / "code")
        trials = model.simulate(200, sigma=1.0)
        there = fitting.study(model, trials, scheduler=cluster.scheduler_address, progress=False)
    here = fitting.fit(model, trials, progress=False)
    pd.testing.assert_frame_equal(there.fits["mine"].summary(), here.summary())


def test_a_helper_that_cannot_be_pickled_is_imported_by_the_worker(tmp_path):
    helpers = "import threading\nLOCK = threading.Lock()\ndef spread():\n    return LOCK and 0.7"
    write(tmp_path, **{"helpers.py": helpers})
    packed = packing.packer()(options.from_file(f"{tmp_path}/mine.py:spread"))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[0]())"
    assert (
        float(subprocess.check_output([sys.executable, "-c", code], input=packed, cwd=tmp_path))
        == 0.7
    )


def test_files_of_one_name_each_get_their_own_helpers(tmp_path):
    folders = [write(tmp_path / width, **{"width.txt": width}) for width in "12"]
    found = [options.from_file(f"{folder}/mine.py:spread") for folder in folders]
    assert [spread() for spread in found] == [1, 2]
    assert [packing.unpack(packing.packer()(spread))() for spread in found] == [1, 2]
