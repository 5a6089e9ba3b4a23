import json
from pathlib import Path

import xarray as xr

from observerzoo import data
from observerzoo.fitting import record, verdict


def test_a_fit_saved_in_format_1_still_opens_whole():
    """The sample is 20 draws a chain for the first 12 trials of the simulated classification."""
    with xr.open_datatree(Path(__file__).with_name("format_1.nc")) as tree:
        notes, summary = record.Notes.read(tree), verdict.summary(tree)
        stored = {v.attrs["name"]: v.to_numpy() for v in tree["trials"].data_vars.values()}
        assert tree.attrs["observerzoo_format"] == 1
    assert (notes.model, notes.subject, notes.settings["sds"]) == ("classification", "007", [3, 12])
    assert list(summary.index) == ["sigma[contrast=high]", "sigma[contrast=low]", "prior", "lapse"]
    trials = data.example("classification").trials[:12]
    assert list(stored["stimulus"]) == list(trials.stimulus)
    assert [json.loads(cell) for cell in stored["contrast"]] == list(trials.contrast)
