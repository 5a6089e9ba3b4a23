import jax.monitoring
import numpy as np
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.models.trials.design import blocks, round_up


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (models.Classification(), {"sigma": 3.0}),
        (models.Estimation(), {"sigma": 1.0, "prior_mean": 0.0, "prior_sd": 2.0}),
    ],
)
def test_the_next_subject_compiles_nothing(model, values):
    fixed = {"motor_noise": 0.1, "prior_sd": 2.0} if "prior_sd" in values else {}
    first, second = (model.simulate(n, seed=n, **values | fixed) for n in (400, 391))
    fitting.fit(model, first, fixed=fixed, progress=False)
    compiled = []

    def listen(event, *_, **details):
        compiled.extend([details] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert fitting.fit(model, second, fixed=fixed, progress=False).converged
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled


@pytest.mark.parametrize("seed", range(20))
def test_blocks_hold_every_row_with_its_own_cell(seed):
    rng = np.random.default_rng(seed)
    cell = pd.factorize(rng.zipf(1.5, rng.integers(1, 3000)) % rng.integers(1, 40))[0]
    rows, place = blocks(cell)
    np.testing.assert_array_equal(rows.ravel()[place], np.arange(len(cell)))
    assert (cell[rows] == cell[rows[:, :1]]).all() and rows.size <= 1.2 * len(cell) + 1
    assert len(cell) <= round_up(len(cell), 32) <= 1.13 * len(cell) + 32
