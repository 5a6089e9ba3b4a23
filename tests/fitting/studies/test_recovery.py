import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.models.behaviour import linear

DESIGN = pd.DataFrame({"stimulus": np.resize([-3.0, -1, -0.3, 0.3, 1, 3], 300)})
QUIET = {"workers": 1, "progress": False}


def own_model():
    def world(sigma):
        category = numpyro.sample("category", dist.Bernoulli(0.5))
        stimulus = numpyro.sample("stimulus", dist.Normal(2 * category - 1, 1))
        numpyro.sample("measurement", dist.Normal(stimulus, sigma))

    model = models.Observer(world, "category", {"sigma": dist.LogNormal(0, 0.5)})
    return fitting.Candidate(model, fixed={"lapse": 0.02})


def test_calibration_passes_the_likelihood_and_catches_a_wrong_one(monkeypatch):
    right = fitting.recover(own_model(), DESIGN, 60, **QUIET)
    row = right.parameters().loc["world", "sigma"]
    assert right.calibration()["uniform"].all() and not right.problems
    assert (
        abs(row["coverage_50"] - 0.5) < 4 * np.sqrt(0.25 / 60)
        and abs(row["bias"]) < 4 * row["bias_se"]
    )

    cdf = linear.normal_cdf
    monkeypatch.setattr(linear, "normal_cdf", lambda z: cdf(1.15 * z))
    wrong = fitting.recover(own_model(), DESIGN, 60, **QUIET)
    assert not wrong.calibration().loc[("world", "sigma"), "uniform"]
    assert "not uniform for sigma" in " ".join(wrong.problems)


def test_models_that_differ_are_told_apart_and_saved_data_sets_are_reused(tmp_path, monkeypatch):
    model = models.Discrimination()
    rivals = fitting.factorial(fitting.Candidate(model, fixed={"sigma": 1.5}), prior=[0.3, 0.7])
    first = fitting.recover(rivals, DESIGN, 3, out=tmp_path, **QUIET)
    np.testing.assert_array_equal(first.confusion(), np.eye(2))
    np.testing.assert_array_equal(first.confusion("bic"), np.eye(2))
    monkeypatch.setattr("observerzoo.fitting.studies.recovery.rehearse", None)
    again = fitting.recover(rivals, DESIGN, 3, out=tmp_path, **QUIET)
    pd.testing.assert_frame_equal(again.estimates, first.estimates)
    assert set(again.figures()) >= {"confusion", "recovery prior=0.3", "calibration prior=0.7"}


def test_truths_can_come_from_a_fit():
    model = models.Discrimination()
    fit = fitting.fit(model, model.simulate(DESIGN, sigma=0.7), progress=False)
    recovery = fitting.recover(model, fit.trials, 4, truth=fit, **QUIET)
    sigma = recovery.estimates.query("parameter == 'sigma'")
    assert sigma.truth.isin(fit.idata["posterior"]["sigma"].to_numpy().ravel()).all()
    assert (sigma["median"] - sigma.truth).abs().max() < 4 * fit.summary()["sd"]["sigma"]
    with pytest.raises(ValueError, match="truths from the prior"):
        recovery.calibration()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["visual-search", "classification"])
def test_ranks_are_uniform_over_200_data_sets(name):
    import validate

    assert validate.calibrated(name).calibration()["uniform"].all()
