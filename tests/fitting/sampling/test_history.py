"""A fit says what happened on the way to its draws, and no more than was recorded."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.fitting.history import Setback
from observerzoo.fitting.sampling.chains import Chains
from observerzoo.fitting.studies import methods

MODEL, FIXED = models.Discrimination(), {"prior": 0.5, "lapse": 0.04}
TRIALS = MODEL.simulate(
    pd.DataFrame({"stimulus": np.resize([-2.0, -1, 1, 2], 400)}), sigma=1.2, **FIXED
)


def fitted():
    return fitting.fit(MODEL, TRIALS, fixed=FIXED, progress=False)


def paragraph(*fits):
    return " ".join([methods._sampling(fits), *methods._emulation(fits), *methods._setbacks(fits)])


@pytest.fixture(scope="module")
def smooth():
    return fitted()


def test_an_uneventful_fit_never_diverged(smooth):
    assert smooth.notes.history == [] and smooth.verdict.endswith("never diverged after warm-up.")
    assert "No run was discarded" in paragraph(smooth)


def test_a_discarded_run_is_told_everywhere_and_survives_saving(monkeypatch, smooth, tmp_path):
    extend = Chains.extend

    def diverge_in_the_first_run(self, count):
        extend(self, count)
        for chain in self._chains[:3] if self.restarts == 0 else ():
            chain.moves[-1] = chain.moves[-1]._replace(diverging=True)

    monkeypatch.setattr(Chains, "extend", diverge_in_the_first_run)
    fitted().save(tmp_path)
    fit, said = fitting.load(tmp_path), "(1 run discarded, with 3 divergences)"
    assert fit.converged and fit.notes.history == [Setback("divergence", "smaller_steps", 200, 3)]
    for text in (
        fit.verdict,
        (tmp_path / "report.html").read_text("utf-8"),
        paragraph(fit, smooth),
    ):
        assert said in text and "never diverged" not in text
    assert "In 1 of 2 fits" in paragraph(fit, smooth)


def test_nothing_is_claimed_for_a_fit_that_recorded_no_history(smooth):
    notes = dataclasses.asdict(smooth.notes) | {"emulated": True}
    del notes["history"], notes["weight_pareto_k"], notes["weight_efficiency"]
    tree = smooth.idata.copy()
    tree.attrs = {**tree.attrs, "observerzoo": json.dumps(notes)}
    old = fitting.Fit(tree, MODEL, TRIALS)
    assert old.converged and "never diverged" not in old.verdict
    assert "did not record" in old.verdict and "not corrected" in old.verdict
    assert "was not recorded" in paragraph(old) and "without correction" in paragraph(old)
    assert "No run was discarded" not in paragraph(old)
    saved = fitting.load(Path(__file__).parents[1] / "format_1.nc")
    assert saved.notes.history is None and "<td>not recorded</td>" in saved.report()
