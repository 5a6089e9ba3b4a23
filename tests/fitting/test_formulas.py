"""Formulas mean what they say, and those that are too large are refused before they are built."""

import tracemalloc
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

from observerzoo import fitting, models
from observerzoo.fitting import jobs
from observerzoo.fitting.regression import formulas

MODEL = models.Discrimination()
LOAD = np.array([1.0, 2, 3, 4, 6])
TRIALS = pd.DataFrame(
    {"load": np.resize(LOAD, 60), "subject": np.repeat(["a", "b"], 30), "stimulus": 1.0}
)


def specified(formula, trials=TRIALS, **priors):
    return jobs.plan(fitting.Candidate(MODEL, formula, priors), trials, False)[0].experimenter


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I(load^2)", LOAD**2),
        ("I(1 + 2 * load^2)", 1 + 2 * LOAD**2),
        ("I(-load ^ 2)", -(LOAD**2)),
        ("I(load^2^0.5)", LOAD ** np.sqrt(2)),
        ("log(1 + load^3)", np.log(1 + LOAD**3)),
        ("{load^2}", LOAD**2),
        ("I(load^-1)", 1 / LOAD),
        ("I(load^30)", LOAD**30),
        ("load^2", LOAD**2),
        ("load**2", LOAD**2),
        ("load^-0.5", LOAD**-0.5),
        ("2^load", 2**LOAD),
        ("log(load)^2", np.log(LOAD) ** 2),
        ("(load - 3)^2", (LOAD - 3) ** 2),
        ("(load + 1)^(1/2)", np.sqrt(LOAD + 1)),
    ],
)
def test_a_caret_is_a_power(terms, expected):
    slope = specified(f"sigma ~ {terms}").layouts["sigma"].predictor.slope
    np.testing.assert_allclose(slope[:, 0], expected - expected.mean())


def test_powers_work_in_group_terms_and_in_the_keys_of_priors():
    priors = {"sigma:I(load^2)": dist.Normal(0, 7), "sigma:sd(I(load^3)|subject)": dist.Gamma(2, 5)}
    found = specified("sigma ~ load + load^2 + (0 + load^3 | subject)", **priors)
    np.testing.assert_array_equal(found.layouts["sigma"].predictor.effects[0][1][:5], LOAD**3)
    assert found.priors["sigma:I(load ** 2)"] == "Normal(0, 7)"
    assert found.priors["sigma:sd(I(load ** 3)|subject)"] == "Gamma(2, 5)"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("(a + C(b) + c^2)^2", "(a + C(b) + I(c**2))**2"),
        ("a:b^2", "a:I(b**2)"),
        ("`a^b` + I(c == 'x^y')", "`a^b` + I(c == 'x^y')"),
    ],
)
def test_a_sum_of_terms_is_crossed_and_quoted_carets_are_left(typed, meant):
    for terms in (typed, meant):
        assert formulas.by_parameter(f"sigma ~ {terms}") == {"sigma": meant}


def test_a_fit_saved_with_exclusive_or_keeps_its_meaning_and_says_so():
    """The sample is 0.2.0's fit of "sigma ~ I(load^2)" to 10 simulated trials."""
    with pytest.warns(fitting.FitWarning, match="exclusive-or.*fit again"):
        fit = fitting.load(Path(__file__).with_name("format_1_caret.nc"))
    chances = fit.predict(fit.trials)[["p_0", "p_1"]].to_numpy()[np.arange(10), fit.trials.response]
    stored = np.exp(fit.idata["log_likelihood"]["response"]).mean(("chain", "draw"))
    np.testing.assert_allclose(chances, stored, atol=1e-6)


@pytest.fixture(scope="module")
def many():
    row = np.arange(20_000)
    columns = {"x": row / 7, "a": row % 141, "b": row // 141, "c": row % 1999, "d": row // 10}
    return pd.DataFrame(columns).assign(name=[f"n{i}" for i in row], twin=row % 1999, stimulus=1.0)


@pytest.mark.parametrize(
    "terms",
    [
        "C(x)",
        "name",
        "C(2 * x):a",
        "C(a) * C(b)",
        "C(c) + C(d)",
        "C(c):C(twin) + x",
        "poly(x, 20000)",
        "C(a):poly(x, 100)",
        "(1 | x)",
        "(0 + C(x) | a)",
        "(C(a) | b)",
    ],
)
def test_a_formula_that_is_too_large_is_refused_before_it_takes_memory(many, terms):
    specified("sigma ~ C(load)")  # imports are not to be counted
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"the limit is .*Use a slope in place of C\(\)"):
            specified(f"sigma ~ {terms}", many)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_only_combinations_that_occur_count_towards_the_limit(many):
    assert specified("sigma ~ C(c):C(twin)", many).unknowns.size == 1999 + 2
