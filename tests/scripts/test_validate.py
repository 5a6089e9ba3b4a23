"""Published fits of real data. Skipped unless OBSERVERZOO_TEST_DATA names the data's folder."""

import numpy as np
import oracles
import pytest
import validate

from observerzoo import models


def test_five_audiovisual_tasks_give_the_authors_log_likelihood(real_data):
    (row,) = validate.liu_gaps(real_data, ["s01"]).to_dict("records")
    assert row["our nll"] == pytest.approx(row["nll"], abs=2)


def test_mihali_detection_log_likelihoods(real_data):
    gaps = validate.mihali_gaps(real_data, "detection").gap.abs()
    assert len(gaps) == 34 and gaps.mean() <= 1 and gaps.max() <= 3


@pytest.mark.slow
def test_mihali_localization_log_likelihoods(real_data):
    gaps = validate.mihali_gaps(real_data, "localization")
    assert list(gaps.index[gaps.gap.abs() > 2 * gaps.noise]) == [("e1_s02", "memory")]


@pytest.mark.slow
def test_the_one_unmatched_localization_fit_agrees_with_an_independent_simulation(real_data):
    fit = validate.mihali_gaps(real_data, "localization").loc["e1_s02", "memory"]
    trials = validate.read(real_data, "mihali2020_search_localization").query(
        "subject == 'e1_s02' and condition == 'memory'"
    )
    rng, total = np.random.default_rng(0), 0.0
    for _, trial in trials.iterrows():
        stimuli = trial.filter(like="stimulus_").dropna().to_numpy(float) - trial.target
        sigma = (fit[f"jbar_{trial.set_size}"] * validate.DOUBLED) ** -0.5
        ratios = oracles.variable_precision_ratios(
            stimuli, sigma, fit.tau * validate.DOUBLED, rng, 4800
        )
        total -= np.log(np.mean(ratios.argmax(1) == trial.response - 1))
    assert abs(total - fit.ours) < 3 * fit.noise / 2


@pytest.mark.slow
def test_every_mazyar_subject_converges(real_data):
    study = validate.mazyar_study(real_data)
    assert len(list(study.each())) == 24 and study.trustworthy


def assert_matches_the_authors(table):
    assert table["log-likelihood gap"].abs().max() < 0.1
    assert table["gap in SDs"].abs().max() < 0.25
    assert (table["SD ratio"] - 1).abs().max() < 0.15


@pytest.mark.parametrize(
    "subject", ["s01", *(pytest.param(s, marks=pytest.mark.slow) for s in ("s02", "s03"))]
)
def test_acerbi_unity_judgements(real_data, subject):
    assert_matches_the_authors(validate.acerbi2018(real_data, (subject,)))


def test_acerbi_interval_timing(real_data):
    """A fifth of the sensory noise's SD comes from a thin, curved tail with 2% of the mass."""
    assert_matches_the_authors(validate.acerbi2012(real_data))


@pytest.mark.slow
@pytest.mark.parametrize("ratings", [0, 4])
@pytest.mark.parametrize("task", "AB")
def test_adler_subjects_converge(real_data, task, ratings):
    model = models.Classification(**validate.ADLER_TASKS[task], confidence=ratings)
    fits = validate.quiet_fit(model, validate.adler_trials(real_data, task), validate.BY_DIFFICULTY)
    assert len(fits) == 11 and fits.converged


@pytest.mark.slow
def test_the_dominant_mode_of_adler_task_b_is_found_from_any_seed(real_data):
    gaps = validate.adler_modes(real_data).filter(like="seed")
    # The best of 800 draws in 8 dimensions lies about half a nat below a smooth mode.
    assert gaps.max().max() < 2.5 and gaps.loc["s07"].max() < -15


@pytest.mark.slow
def test_dobs_medians_lie_within_our_quartiles(real_data):
    noise = validate.dobs2017(real_data).filter(like="sigma", axis=0)
    assert (
        noise["published median"]
        .between(noise["our lower quartile"], noise["our upper quartile"])
        .all()
    )
