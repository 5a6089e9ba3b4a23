"""Oversized input is refused for its true reason, before it takes the memory."""

import gzip
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from observerzoo import data
from observerzoo.data import limits


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path)


CASES = {
    "long.csv": (lambda p: p.write_text("a,b\n" + "1,2\n" * 4_100_000), "4,000,000 lines"),
    "wide.csv": (lambda p: p.write_text("Pilot\n" * 9 + ("ab," * 2_000_000 + "\n") * 2), "10,000 columns"),
    "wide.txt": (lambda p: p.write_text(("ab " * 2_000_000 + "\n") * 2), "10,000 columns"),
    "both.csv": (lambda p: p.write_text(("1," * 9000 + "\n") * 6000), "50,000,000 cells"),
    "ragged.csv": (lambda p: p.write_text(",".join(f"c{i}" for i in range(9000)) + "\n" + "1,2\n" * 9000), "cells"),
    "keys.json": (lambda p: p.write_text(str([{f"k{i}": 1} for i in range(9000)]).replace("'", '"')), "cells"),
    "long.json": (lambda p: p.write_text("[" + '{"a":1},' * 4_100_000 + "{}]"), "4,000,000 records"),
    "far.xlsx": (far_cell, "cells"),
    "long.parquet": (lambda p: pd.DataFrame({"a": np.zeros(5_000_000, "i1")}).to_parquet(p), "lines"),
    "packed.npz": (lambda p: np.savez_compressed(p, a=np.zeros(2**25)), "once unpacked"),
    "packed.mat": (lambda p: scipy.io.savemat(p, {"a": np.zeros(2**25)}, do_compression=True), "once unpacked"),
    "packed.rds": (lambda p: p.write_bytes(gzip.compress(bytes(2**28), 1)), "once unpacked"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_oversized_input_is_refused_before_it_is_held(tmp_path, monkeypatch, name):
    write, reason = CASES[name]
    write(tmp_path / name)
    monkeypatch.setattr(limits, "MOST_BYTES", 2**27)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=reason):
            data.read_trials(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
