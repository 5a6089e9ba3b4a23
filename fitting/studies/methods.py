"""A methods paragraph, built from what a study actually did."""

from collections.abc import Iterable
from typing import Any

from ..history import clauses
from ..results import Fit
from ..storage.notes import in_words, settings, versions


def paragraph(study: Any) -> str:
    """`study` is a `Study`."""
    fits = [fit for *_, fit in study.each()]
    sentences = [_model(name, study) for name in study.candidates]
    if fits:
        sentences += [_likelihood(fits), _sampling(fits), *_emulation(fits), *_setbacks(fits)]
    if study.failures:
        sentences.append(f"A further {len(study.failures)} fit(s) failed, and were left out.")
    if study.comparison and len(study.comparison.fits) > 1:
        table = study.comparison.by_subject
        sentences.append(
            "Models were compared by Pareto-smoothed importance-sampling leave-one-out"
            f" cross-validation over trials ({table['high_k'].sum()} of {table['trials'].sum():,}"
            " estimates had a high Pareto k)."
        )
        if (count := len(study.comparison.scores())) > 1:
            sentences.append(
                f"Differences were summed over {count} subjects, with standard errors over"
                " subjects, and the same scores served as log evidences in random-effects model"
                " selection with protected exceedance probabilities."
            )
    for done in filter(None, (study.recovery, study.calibration)):
        source = "its prior" if done.from_prior else "its posteriors"
        crossed = (done.fits["source"] != done.fits["fitted"]).any()
        sentences.append(
            f"From each model we simulated {done.fits['dataset'].nunique()} data sets on the same"
            f" trials, with parameters drawn from {source}, and fitted"
            f" {'every model' if crossed else 'that model'} to each"
            f"{', testing the ranks of the true values for uniformity' * done.from_prior}."
        )
    known = [fit.notes.versions for fit in fits] or [versions()]
    used = [f"{name} {_either(v[name] for v in known)}" for name in known[0]]
    return " ".join([*sentences, f"Software: {', '.join(used)}."])


def _either(values: Iterable[Any]) -> str:
    return " or ".join(map(str, dict.fromkeys(values)))


def _range(values: Iterable[int]) -> str:
    low, *_, high = sorted([*values] * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _model(name: str, study: Any) -> str:
    candidate = study.candidates[name]
    fits = [fit for own, _, fit in study.each() if own == name]
    listed = in_words(settings(candidate.model))
    text = f"Model “{name}” was the {candidate.model.name} observer ({listed})"
    if candidate.terms:
        text += ", with " + " and ".join(f"{n} ~ {terms}" for n, terms in candidate.terms.items())
    for key, value in candidate.fixed.items():
        text += f", {key} fixed at {value if isinstance(value, int | float) else 'given values'}"
    if not fits:
        stated = study.recovery.priors.get(name, {}) if study.recovery else {}
        listed = ", ".join(f"{key} ~ {prior}" for key, prior in stated.items())
        return f"{text}{f'; its priors were {listed}' * bool(stated)}."
    text += ", fitted " + ("to all subjects at once" if fits[0].hierarchical else "to each subject")
    priors = []
    for key, first in fits[0].notes.priors.items():
        same = all(fit.notes.priors.get(key) == first for fit in fits)
        priors.append(
            f"{key} ~ {first}{'' if same else ' or alike, scaled to each subject’s trials'}"
        )
    return f"{text}; its priors were {', '.join(priors)}."


def _likelihood(fits: list[Fit]) -> str:
    missed = [fit.notes.missed_trials for fit in fits]
    left_out = f", after leaving out {_range(missed)} without a response" * any(missed)
    return (
        f"Each fit had {_range(len(fit.trials) for fit in fits)} trials{left_out}. A trial's"
        " likelihood was integrated over the observer's measurement noise by"
        f" {_either(fit.notes.route for fit in fits)}, and checked against a finer"
        " integral and against direct simulation of the generative model."
    )


def _sampling(fits: list[Fit]) -> str:
    statistics = [fit.idata["sample_stats"]["diverging"] for fit in fits]
    jumps = sum(fit.notes.jumps for fit in fits)
    return (
        f"Posteriors were sampled by NUTS in {_range(s.shape[0] for s in statistics)} chains of"
        f" {_range(s.shape[1] for s in statistics)} draws, after a search for modes and"
        f" {_range(fit.notes.warm_up_draws for fit in fits)} warm-up draws"
        f" (seed {_either(fit.notes.seed for fit in fits)})"
        f"{f', with independence jumps between transitions in {jumps} fits' * bool(jumps)}."
        f" {sum(fit.converged for fit in fits)} of {len(fits)} fits reached R-hat ≤ 1.01 and bulk"
        " and tail effective sample sizes ≥ 400 with no divergence among the draws kept, and"
        " passed those checks."
    )


def _emulation(fits: list[Fit]) -> list[str]:
    found, notes = [], [fit.notes for fit in fits if fit.notes.emulated]
    if efficiencies := [n.weight_efficiency for n in notes if n.weight_efficiency is not None]:
        found.append(
            f"In {len(efficiencies)} fit(s), NUTS ran on a polynomial emulator of the likelihood,"
            " and its thinned draws were corrected by importance resampling with the exact"
            f" likelihood (the weights' efficiency was {min(efficiencies):.0%} or more);"
            " diagnostics and pointwise log-likelihoods are those of the corrected draws."
        )
    if uncorrected := len(notes) - len(efficiencies):
        found.append(
            f"In {uncorrected} fit(s), draws and pointwise log-likelihoods came from a polynomial"
            " emulator of the likelihood, without correction."
        )
    return found


def _setbacks(fits: list[Fit]) -> list[str]:
    found, histories = [], [fit.notes.history for fit in fits]
    if eventful := [history for history in histories if history]:
        said = "; ".join(clauses(setback for history in eventful for setback in history))
        found.append(f"In {len(eventful)} of {len(fits)} fits the sampler changed course: {said}.")
    if unknown := histories.count(None):
        found.append(f"For {unknown} fit(s), whether any runs were discarded was not recorded.")
    return found or ["No run was discarded."]
