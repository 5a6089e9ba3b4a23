"""The path of an accelerator, run on the CPU."""

import numpy as np
import pytest

from observerzoo import fitting, models

MODEL = models.Discrimination()


def test_chains_in_one_vmap_give_the_posterior_that_they_give_in_threads(monkeypatch):
    trials, fixed = MODEL.simulate(300, sigma=1), {"prior": 0.5, "lapse": 0.02}
    apart = fitting.fit(MODEL, trials, fixed=fixed, progress=False)
    monkeypatch.setattr(models.compiling, "accelerated", lambda: True)
    together = fitting.fit(MODEL, trials, fixed=fixed, progress=False)
    allowed = 4 * apart.summary()["sd"].item() * np.sqrt(2 / 400)
    assert together.converged
    assert together.summary()["mean"].item() == pytest.approx(
        apart.summary()["mean"].item(), abs=allowed
    )
