"""Fit an observer to trials: the experimenter's inference."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from ..models import Observer, devices
from ..models.compiling import in_double
from . import checks, record, reversal
from .candidates import Candidate
from .jobs import Job, plan
from .problem import Evaluator, Problem
from .progress import Progress
from .replications import Replications
from .results import Fit, Fits, not_fitted
from .sampling.convergence import LEAST_ESS, Goal
from .sampling.solver import Solver

Outcome = tuple[Any, Fit | ValueError]
"""A subject, and the fit or why there is none."""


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
    A fit that does not get there has `converged` False and raises a `FitWarning`. So does a
    subject who cannot be fitted, and who is named in `failures`; the others are fitted.

    Parameters
    ----------
    formulas
        How parameters depend on columns, such as "sigma ~ 0 + C(set_size) + (1 | subject)".
    priors
        Replacements for the model's priors, in natural units. The key "sigma:log(set_size)" sets
        a coefficient's, and "sigma:sd(1|subject)" that of a group's spread.
    fixed
        Parameters held at a value: a number, [trial] or [trial, item].
    ess
        Raise it for more precise summaries.
    max_draws
        The cap on draws per chain.

    Returns
    -------
    Fit
        Or `Fits`, one for each, if the `subject` column names several and no group term joins them.
    """
    candidate, goal = (
        Candidate(model, formulas, priors or {}, fixed or {}),
        (chains, max_draws, ess),
    )
    jobs, found, failures = plan(candidate, trials), Fits(), {}
    for subject, one in in_turn(jobs, Goal.checked(seed, *goal), progress):
        if isinstance(one, ValueError):
            failures[subject] = str(one)
        else:
            found[subject] = one
    found.failures = failures
    for subject, reason in failures.items():
        warnings.warn(not_fitted(subject, reason), FitWarning, stacklevel=2)
    for subject, one in found.items():
        if not one.converged:
            whose = f"Subject {subject}: " if len(jobs) > 1 else ""
            warnings.warn(whose + one.verdict, FitWarning, stacklevel=2)
    return found if len(jobs) > 1 else next(iter(found.values()))


def fit_each(
    model: Observer,
    trials: pd.DataFrame,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    progress: bool = True,
    **sampling: int,
) -> Iterator[tuple[Any, Fit]]:
    """Like `fit`, but yields (subject, fit) as each finishes. All input is checked beforehand."""
    jobs = plan(Candidate(model, formulas, priors or {}, fixed or {}), trials)
    return _fitted(in_turn(jobs, Goal.checked(**sampling), progress))


def _fitted(outcomes: Iterator[Outcome]) -> Iterator[tuple[Any, Fit]]:
    for subject, one in outcomes:
        failures = {subject: str(one)} if isinstance(one, ValueError) else one.failures
        for failure in failures.items():
            warnings.warn(not_fitted(*failure), FitWarning, stacklevel=2)
        if isinstance(one, Fit):
            yield subject, one


@in_double
def in_turn(
    jobs: list[Job], goal: Goal, progress: bool = False, others: bool = False
) -> Iterator[Outcome]:
    """Check every job's responses now, and give the outcomes in order as they are asked for.

    One subject's error stops no other, but is raised if no one can be fitted. `others` says that
    there are more subjects, who are fitted elsewhere.
    """
    with Progress(progress) as shown:
        shown.tell("Compiling")
        problems, directions = [job.problem() for job in jobs], dict[Any, reversal.Direction]()
        first = Solver(problems[0], goal)
        for job, problem in zip(jobs, problems, strict=True):
            exact = first.exact if job is jobs[0] else Evaluator(problem, problem.likelihood(0))
            directions |= reversal.directions(problem, exact, job.trials)
        refused = reversal.refusals(directions, jobs[0].model, others)
        left_out = refused if jobs[0].subject is None else {}
        if left_out:
            if len(directions) - len(left_out) < 2:  # too few for a group
                raise ValueError(" ".join(left_out.values()))
            jobs = [reversal.without(jobs[0], left_out)]
            problems = [jobs[0].problem()]
            first = Solver(problems[0], goal)

    alone = len(jobs) == 1 or not devices.accelerated()

    @in_double
    def run(number: int, job: Job, problem: Problem) -> Outcome:
        if job.subject in refused:
            return job.subject, ValueError(refused[job.subject])
        prefix = f"Subject {job.subject} ({number + 1} of {len(jobs)}): " if len(jobs) > 1 else ""
        try:
            with Progress(progress, prefix, alone) as shown:
                solver = Solver(problem, goal) if number else first
                tree = record.data_tree(job, solver, solver.solve(shown))
        except ValueError as error:
            return job.subject, error
        reversal.note_left_out(tree, left_out)
        return job.subject, Fit(tree, job.model, job.trials)

    outcomes = devices.each_fit(run, range(len(jobs)), jobs, problems)
    return outcomes if others else _unless_all_fail(outcomes, len(jobs))


def _unless_all_fail(outcomes: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    errors = []
    for subject, one in outcomes:
        errors += [one] if isinstance(one, ValueError) else []
        if len(errors) == count:
            raise errors[0]
        yield subject, one


def prior_checks(model: Observer | Candidate, trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Before any fit: statistics of the data, with the 95% bands that the priors imply."""
    parts = [Replications.before_fitting(job, seed) for job in plan(Candidate.of(model), trials)]
    return checks.table(Replications.pooled(parts))
