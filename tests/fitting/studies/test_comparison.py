import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from observerzoo import fitting, models
from observerzoo.fitting.studies import selection

MODEL = models.Discrimination()


@pytest.mark.parametrize("seed", range(3))
def test_selection_agrees_with_sampling_the_model_frequencies(seed):
    rng = np.random.default_rng(seed)
    evidence = 25.0 * np.eye(3)[rng.choice(3, 12, p=[0.6, 0.3, 0.1])] + rng.normal(size=(12, 3))
    # With decisive evidence the variational posterior is exact.
    r = rng.dirichlet(np.ones(3), 400_000)
    likelihood = np.exp(np.log(r @ special.softmax(evidence, 1).T).sum(1))
    weight, found = likelihood / likelihood.sum(), selection.select(evidence)
    error = 4 * 0.5 * np.sqrt(np.sum(weight**2))
    np.testing.assert_allclose(found.frequency, weight @ r, atol=error)
    np.testing.assert_allclose(found.exceedance, np.bincount(r.argmax(1), weight), atol=error)
    assert found.omnibus_risk == pytest.approx(1 / (1 + likelihood.mean() * 3**12), abs=error)
    assert found.protected.sum() == pytest.approx(1)


def test_exceedance_of_two_is_a_beta_tail_and_no_evidence_prefers_nothing():
    assert selection.exceedance(np.array([7.5, 3]))[0] == pytest.approx(
        stats.beta.sf(0.5, 7.5, 3), abs=1e-4
    )
    np.testing.assert_allclose(selection.select(np.zeros((9, 4))).protected, 0.25)


@pytest.fixture(scope="module")
def trials():
    design = pd.DataFrame({"subject": np.repeat(["01", "02", "10"], 400)})
    design = design.assign(
        stimulus=np.resize([-4.0, -1, 0, 1, 4], 1200), level=np.resize([1, 2], 1200)
    )
    return MODEL.simulate(design, sigma=design.level**2 / 2, prior=0.5, lapse=0.02)


@pytest.fixture(scope="module")
def study(trials):
    rivals = fitting.factorial(MODEL, sigma=["free", "~ C(level)"], prior=[0.5, "free"])
    return fitting.study(rivals, trials, workers=1, progress=False)


def test_the_factor_that_made_the_data_wins(study):
    table, scores = study.comparison.table(), study.comparison.scores()
    assert table.index[0].startswith("sigma=~ C(level)") and table["high_k"].sum() == 0
    gap = scores["sigma=free, prior=0.5"] - scores[table.index[0]]
    row = table.loc["sigma=free, prior=0.5"]
    assert (row["difference"], row["se"]) == pytest.approx((gap.sum(), 3 * stats.sem(gap)))
    importance = study.comparison.importance()["difference"]
    assert importance["sigma", "free"] < -20 and importance["prior"].min() > -5
    # For regular models, LOO and AIC estimate the same thing.
    assert (study.comparison.scores("aic") - scores).abs().max().max() < 2.5


def test_a_hierarchical_fit_is_compared_subject_by_subject(study, trials):
    joint = fitting.fit(MODEL, trials[::-1], "sigma ~ C(level) + (1 | subject)", progress=False)
    comparison = fitting.compare(
        {"joint": joint, "apart": study.fits["sigma=~ C(level), prior=free"]}
    )
    assert comparison.scores().loc["10", "joint"] == pytest.approx(
        joint.loo().elpd.iloc[:400].sum()
    )
    assert comparison.scores().diff(axis=1).abs().max().max() < 5
    assert set(comparison.checks("02").model) == {"joint", "apart"}
    with pytest.raises(ValueError, match="no maximum likelihood"):
        comparison.table("aic")


def test_fits_of_other_trials_are_refused(study, trials):
    fits, first = study.fits["sigma=free, prior=0.5"], trials[:400]
    changed = first.assign(response=first.response.mask(first.index == 2, 1 - first.response))
    for other in (first[1:], changed):
        with pytest.raises(ValueError, match="different trials of subject 01"):
            fitting.compare({"a": fits["01"], "b": fitting.fit(MODEL, other, progress=False)})
    with pytest.raises(ValueError, match="Only one of 'a' and 'b' was fitted to subject"):
        fitting.compare({"a": fits, "b": fits["01"]})


def test_a_factorial_set_applies_each_part_where_it_can():
    base = fitting.Candidate(models.VisualSearch(), ["tau ~ C(x)"], fixed={"prior": 0.5})
    found = fitting.factorial(base, precision=["equal", "variable"], rule=["optimal", "max"])
    assert [(len(c.formulas), len(c.fixed)) for c in found.values()] == [
        (0, 1),
        (0, 0),
        (1, 1),
        (1, 0),
    ]
    assert found["precision=variable, rule=max"].factors == {"precision": "variable", "rule": "max"}
    with pytest.raises(ValueError, match="Did you mean 'lapse'"):
        fitting.factorial(MODEL, laps=[0, "free"])
