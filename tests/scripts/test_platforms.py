"""What differs between machines: Windows's pipes and files, the compiler, and its cache."""

import os
import subprocess
import sys
import tomllib
import zlib
from pathlib import Path

import jax.numpy as jnp
import psutil

from observerzoo import data, fitting, models
from observerzoo.fitting.studies import study_folder
from observerzoo.models.numerics import compiling
from observerzoo.scripts.cli import cache

ROOT = Path(__file__).parents[2]
MAIN = [sys.executable, "-c", "from observerzoo.scripts.cli import main; main()"]


def command(*arguments, **environment):
    done = subprocess.run(
        [*MAIN, *map(str, arguments)], env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_windows_pipe_loses_no_label(tmp_path):
    (file := tmp_path / "a.csv").write_text("subject,stimulus\n李,1\nMüller,-1\n", "utf-8")
    assert b"\\u674e" in command("inspect", file, PYTHONIOENCODING="cp1252").stdout
    piped = command(
        "simulate", "discrimination", file, "--set", "sigma=1", PYTHONIOENCODING="cp1252"
    )
    assert piped.stdout.startswith(b"\xef\xbb\xbf")  # which Excel needs
    # PowerShell 5 writes what it is piped again, as UTF-16.
    for content in (piped.stdout, piped.stdout.decode().replace("\n", "\r\n").encode("utf-16")):
        file.write_bytes(content)
        assert list(data.read_trials(file).subject) == ["李", "Müller"]


def test_no_result_file_stays_open(tmp_path, monkeypatch):
    model = models.Discrimination()
    trials = model.simulate(200, sigma=1).assign(subject=["李", "b"] * 100)
    held = []
    for most in (study_folder._MOST_HELD, 0):  # draws in memory, and left on the disk
        monkeypatch.setattr(study_folder, "_MOST_HELD", most)
        held.append(fitting.study(model, trials, tmp_path, report=False, workers=1, progress=False))
        held[-1].fits["discrimination"]["b"].loo()
    held.append(fitting.load(tmp_path / "fits" / "discrimination"))
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
    assert (tmp_path / "tables" / "parameters.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_compiler_option_that_jax_has_dropped_is_left_out(monkeypatch):
    wanted = {"xla_backend_optimization_level": 0, "xla_cpu_gone_in_this_version": True}
    monkeypatch.setattr(compiling, "_ONCE", wanted)
    assert compiling.jit_once(jnp.square)(3.0) == 9
    assert compiling.accepted(tuple(wanted.items())) == {"xla_backend_optimization_level": 0}


def test_a_damaged_entry_of_the_cache_is_written_again(tmp_path):
    arguments = "simulate", "discrimination", "--set", "sigma=1"
    first = command(*arguments, JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    whole, *cut = entries = sorted(tmp_path.glob("*-cache"))
    written = whole.stat().st_mtime_ns
    for entry in cut:
        entry.write_bytes(entry.read_bytes()[:100])
    second = command(*arguments, JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    assert (second.stdout, second.stderr) == (first.stdout, b"")
    assert cut and all(entry.stat().st_size > 100 for entry in entries)
    assert whole.stat().st_mtime_ns == written


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    entries = [tmp_path / f"jit_f-{n:064x}-cache" for n in range(5)]
    for day, file in enumerate([tmp_path / "notes.txt", *entries]):
        file.write_bytes(zlib.compress(b"code"))
        os.utime(file, (day * 86400, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 2 * entries[0].stat().st_size)
    cache.tidy(tmp_path, bounded=True)
    assert set(tmp_path.glob("[!.]*")) == {*entries[3:], tmp_path / "notes.txt"}


def test_the_wheel_lists_every_package_of_the_product_and_no_tool():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    product = [
        f
        for top in ("data", "fitting", "models", "scripts/cli")
        for f in (ROOT / top).rglob("*.py")
    ]
    assert set(listed) == {
        ".".join(["observerzoo", *f.parent.relative_to(ROOT).parts]) for f in product
    }
