"""Maximum likelihood, MAP and derived quantities, against SciPy. All trials are simulated."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

from observerzoo import fitting, models

MODEL, FIXED = models.Discrimination(), {"prior": 0.5, "lapse": 0.04}
DESIGN = pd.DataFrame({"subject": np.repeat(["a", "b"], 600), "load": np.resize([1, 2, 4], 1200)})
DESIGN["stimulus"] = np.resize([-2.0, -1, 1, 2], 1200)
TRIALS = MODEL.simulate(DESIGN, sigma=DESIGN.load**0.5, **FIXED)
ONE = TRIALS[:600]


def log_likelihood(trials, sigma, lapse=0.04):
    yes = lapse / 2 + (1 - lapse) * special.ndtr(trials.stimulus / sigma)
    return stats.bernoulli.logpmf(trials.response, yes).sum()


def test_a_table_of_aic_for_rivals_and_subjects():
    rivals = fitting.factorial(
        fitting.Candidate(MODEL, fixed=FIXED), sigma={"flat": "free", "power": "~ log(load)"}
    )
    table = fitting.maximize(rivals, TRIALS, progress=False)
    assert table["reliable"].all() and table["unknowns"].tolist() == [1, 1, 2, 2]
    for subject, rows in TRIALS.groupby("subject"):
        best = optimize.minimize(
            lambda t, r=rows: -log_likelihood(r, np.exp(t[0]) * r.load ** t[1]), [0, 0]
        )
        found = table.loc[("sigma=power", subject)]
        assert found["aic"] == pytest.approx(4 + 2 * best.fun, abs=0.01)
        assert found["bic"] == pytest.approx(2 * np.log(600) + 2 * best.fun, abs=0.01)
        assert found["sigma_coefficient[log(load)]"] == pytest.approx(best.x[1], abs=0.01)


def test_the_posterior_mode_is_that_of_the_density_in_natural_units():
    few, prior = ONE[:24], {"sigma": dist.LogNormal(0, 1)}
    found = fitting.maximize(MODEL, few, priors=prior, fixed=FIXED, posterior=True, progress=False)
    best = optimize.minimize_scalar(
        lambda s: -log_likelihood(few, s) - stats.lognorm.logpdf(s, 1), bounds=(0.1, 9)
    )
    assert found["sigma"].item() == pytest.approx(best.x, rel=0.02) and found["aic"].isna().all()


def test_group_terms_are_refused():
    with pytest.raises(ValueError, match="group terms"):
        fitting.maximize(MODEL, TRIALS, "sigma ~ (1 | subject)")


def test_derived_quantities_are_worked_out_draw_by_draw_and_saved(tmp_path):
    derived = {"J1": "sigma[load=1]^-2", "power": "-2 * sigma_coefficient[log(load)]"}
    plain = fitting.fit(
        MODEL, ONE, "sigma ~ log(load)", fixed=FIXED, derived=derived, progress=False
    )
    fit = plain.derive(
        J="1e0 / sigma**2", last=lambda J, lapse: J.sel(load=4) * lapse, again="J1 * 4^power"
    )
    sigma, posterior = fit.idata["posterior"]["sigma"].to_numpy(), fit.idata["posterior"]
    np.testing.assert_allclose(posterior["again"], sigma[..., 2] ** -2)
    np.testing.assert_allclose(posterior["last"], 0.04 * sigma[..., 2] ** -2)
    expected = np.quantile(sigma[..., 1] ** -2, [0.025, 0.975])
    np.testing.assert_allclose(fit.summary().loc["J[load=2]", ["lower_95", "upper_95"]], expected)
    assert "J" not in plain.idata["posterior"] and fit.verdict == plain.verdict
    fit.save(tmp_path)
    pd.testing.assert_frame_equal(fitting.load(tmp_path).summary(), fit.summary())


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"J": "1 / sigmas"}, "Did you mean 'sigma'"),
        ({"sigma": "2 * sigma"}, "another name"),
        ({"J": "sigma.sum()"}, "derived quantity J"),
        ({"J": "open(sigma)"}, "may use only"),
        ({"J": "sigma +"}, "not arithmetic"),
        ({"J": lambda sigma: sigma.mean()}, "for each draw"),
    ],
)
def test_a_bad_quantity_is_refused_before_the_fit(derived, message):
    with pytest.raises(ValueError, match=message):
        fitting.fit_each(MODEL, ONE, derived=derived)
