"""The accelerator's batches, run on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.models import devices


def test_each_caller_gets_its_own_row_or_the_error():
    batched = devices.Batched(lambda data, x: data[0] * x, 0)
    with ThreadPoolExecutor(30) as pool:
        found = pool.map(lambda n: batched([np.float32(n)], np.arange(3)), range(200))
        np.testing.assert_array_equal(list(found), np.outer(range(200), range(3)))
    with pytest.raises(TypeError, match="shapes"):
        batched([np.ones(2)], np.arange(3))


def test_subjects_and_data_sets_in_batches_give_the_posteriors_that_they_give_in_turn(monkeypatch):
    model, fixed = models.Discrimination(), {"prior": 0.5, "lapse": 0.02}
    design = pd.DataFrame({"subject": np.repeat(list("abc"), 200)})
    trials = model.simulate(design, sigma=np.repeat([0.6, 1.2, 2.4], 200), **fixed)
    candidate = fitting.Candidate(model, fixed=fixed)

    def results():
        fits = fitting.fit(model, trials, fixed=fixed, progress=False)
        recovery = fitting.recover(candidate, trials, 3, workers=1, progress=False)
        return fits.summary(), recovery.parameters()

    (summary, recovered), fits_per_batch, serve = results(), [], devices.Batched._serve

    def counted(self, calls):
        fits_per_batch.append(len({id(data[0]) for _, data, *_ in calls}))
        serve(self, calls)

    monkeypatch.setattr(devices, "accelerated", lambda: True)
    monkeypatch.setattr(devices.Batched, "_serve", counted)
    together, recovered_together = results()
    assert max(fits_per_batch) > 1
    allowed = 4 * summary["sd"] * np.sqrt(2 / 400)
    assert (np.abs(together["mean"] - summary["mean"]) < allowed).all()
    assert recovered_together["datasets"].item() == 3
    assert recovered_together["bias"].item() == pytest.approx(recovered["bias"].item(), abs=0.2)
