"""Fit an observer to trials: the experimenter's inference."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..models import Observer, binding, columns
from ..models.compiling import in_double
from ..models.table import Displays, check_size
from . import record
from .convergence import LEAST_ESS, Goal
from .formulas import by_parameter
from .posterior import Solver
from .problem import Problem
from .progress import Progress
from .quantities import Quantities
from .results import Fit, Fits
from .unknowns import Specification, specify


class FitWarning(UserWarning):
    """A fit finished, but its numbers should not be trusted."""


def fit(
    model: Observer,
    trials: pd.DataFrame,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    seed: int = 0,
    chains: int = 4,
    ess: int = LEAST_ESS,
    max_draws: int = 5000,
    progress: bool = True,
) -> Any:
    """The posterior over an observer's parameters, p(θ | stimuli, responses), by NUTS.

    Sampling goes on until R-hat ≤ 1.01 and bulk and tail ESS ≥ 400 for every reported number.
    A fit that does not get there has `converged` False and raises a `FitWarning`.

    Parameters
    ----------
    formulas
        How parameters depend on columns, such as "sigma ~ 0 + C(set_size)".
    priors
        Replacements for the model's priors, in natural units. The key "sigma:log(set_size)" sets
        a coefficient's.
    fixed
        Parameters held at a value: a number, [trial] or [trial, item].
    ess
        Raise it for more precise summaries.
    max_draws
        The cap on draws per chain.

    Returns
    -------
    A `Fit`. If the `subject` column names several subjects, `Fits`: one `Fit` for each.
    """
    options: dict[str, Any] = {"priors": priors, "fixed": fixed, "seed": seed, "chains": chains}
    found = Fits(
        fit_each(
            model, trials, formulas, ess=ess, max_draws=max_draws, progress=progress, **options
        )
    )
    for subject, one in found.items():
        if not one.converged:
            whose = f"Subject {subject}: " if len(found) > 1 else ""
            warnings.warn(whose + one.verdict, FitWarning, stacklevel=2)
    return found if len(found) > 1 else next(iter(found.values()))


@dataclass(frozen=True)
class _Job:
    subject: Any
    trials: pd.DataFrame
    displays: Displays
    response: np.ndarray
    specification: Specification
    fixed: Mapping[str, Any]
    missed: int


def fit_each(
    model: Observer,
    trials: pd.DataFrame,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    seed: int = 0,
    chains: int = 4,
    ess: int = LEAST_ESS,
    max_draws: int = 5000,
    progress: bool = True,
) -> Iterator[tuple[Any, Fit]]:
    """Like `fit`, but yields (subject, fit) as each finishes. All input is checked beforehand."""
    for name, value, least in (
        ("seed", seed, 0),
        ("chains", chains, 2),
        ("ess", ess, LEAST_ESS),
        ("max_draws", max_draws, 20),
    ):
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    check_size(trials)
    usual = {
        name: t for name, t in by_parameter(model.formulas).items() if name not in (fixed or {})
    }
    terms = usual | by_parameter(formulas)
    jobs = [
        _job(model, trials, subject, rows, terms, priors or {}, fixed or {})
        for subject, rows in subjects(trials).items()
    ]

    def run(number: int, job: _Job) -> tuple[Any, Fit]:
        prefix = f"Subject {job.subject} ({number + 1} of {len(jobs)}): " if len(jobs) > 1 else ""
        with Progress(progress, prefix) as shown:
            return job.subject, _run(
                model, job, terms, int(seed), Goal(chains, max_draws, ess), shown
            )

    return itertools.starmap(run, enumerate(jobs))


def subjects(trials: pd.DataFrame) -> dict[Any, np.ndarray]:
    """Each subject's rows, in order of first appearance. Without the column there is one, None."""
    if "subject" not in trials:
        for name in trials.columns.intersection(["participant", "subject_id", "subj", "Subject"]):
            if trials[name].nunique() > 1:
                raise ValueError(
                    f"The column '{name}' seems to name several subjects. Rename it to 'subject' to"
                    " fit them one by one, or remove it to pool them."
                )
        return {None: np.arange(len(trials))}
    codes, labels = pd.factorize(columns.filled(trials, "subject"))
    return {label: np.flatnonzero(codes == code) for code, label in enumerate(labels.tolist())}


@in_double
def _job(
    model: Observer,
    everyone: pd.DataFrame,
    subject: Any,
    rows: np.ndarray,
    terms: Mapping[str, str],
    priors: Mapping[str, Any],
    fixed: Mapping[str, Any],
) -> _Job:
    answered = rows[columns.filled(everyone, "response", blanks=True).notna().to_numpy()[rows]]
    if not len(answered):
        raise ValueError(f"Subject {subject} has no responses. Leave those trials out.")
    trials = everyone.iloc[answered]
    fixed = {
        name: np.asarray(value)[answered] if np.shape(value)[:1] == (len(everyone),) else value
        for name, value in fixed.items()
    }
    displays = model.displays(trials)
    response = model.coding.read(displays)
    model.check(trials)
    specification = specify(model, displays, terms, priors, fixed)
    return _Job(
        subject, trials, displays, response, specification, fixed, len(rows) - len(answered)
    )


@in_double
def _run(
    model: Observer,
    job: _Job,
    terms: Mapping[str, str],
    seed: int,
    goal: Goal,
    progress: Progress,
) -> Fit:
    progress.tell("Reading the model's structure")
    specification = job.specification
    experiment = binding.experiment(model, job.displays, specification.index)
    quantities = Quantities(specification.unknowns, specification.layouts)
    problem = Problem(experiment, quantities, job.response, not record.in_zoo(model))
    posterior = Solver(problem, goal, seed, progress).solve()
    notes = record.Notes.of(
        model, problem, posterior, specification, terms, job.fixed, job.subject, seed, job.missed
    )
    return Fit(record.data_tree(model, job.displays, problem, posterior, notes), model, job.trials)
