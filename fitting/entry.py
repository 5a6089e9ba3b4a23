"""Fit an observer to trials: the experimenter's inference."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..models import Observer, devices
from ..models.compiling import in_double
from . import checks, record, reversal
from .candidates import Candidate
from .jobs import Job, plan
from .problem import Evaluator, Problem
from .progress import Progress
from .replications import Replications
from .results import Fit, Fits
from .sampling.convergence import LEAST_ESS, Goal
from .sampling.solver import Solver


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
    found = Fits(in_turn(plan(candidate, trials), Goal.checked(seed, *goal), progress))
    for subject, one in found.items():
        if not one.converged:
            whose = f"Subject {subject}: " if len(found) > 1 else ""
            warnings.warn(whose + one.verdict, FitWarning, stacklevel=2)
    return found if len(found) > 1 else next(iter(found.values()))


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
    return in_turn(jobs, Goal.checked(**sampling), progress)


@in_double
def in_turn(jobs: list[Job], goal: Goal, progress: bool = False) -> Iterator[tuple[Any, Fit]]:
    """Check every job's responses now, and give the fits in order as they are asked for."""
    with Progress(progress) as shown:
        shown.tell("Compiling")
        problems = [job.problem() for job in jobs]
        first = Solver(problems[0], goal)
        for job, problem in zip(jobs, problems, strict=True):
            exact = first.exact if job is jobs[0] else Evaluator(problem, problem.likelihood(0))
            who = job.trials.get("subject", pd.Series("", job.trials.index))
            reversal.check(problem, exact, np.asarray(who, str))

    alone = len(jobs) == 1 or not devices.accelerated()

    @in_double
    def run(number: int, job: Job, problem: Problem) -> tuple[Any, Fit]:
        prefix = f"Subject {job.subject} ({number + 1} of {len(jobs)}): " if len(jobs) > 1 else ""
        with Progress(progress, prefix, alone) as shown:
            solver = Solver(problem, goal) if number else first
            tree = record.data_tree(job, solver, solver.solve(shown))
        return job.subject, Fit(tree, job.model, job.trials)

    return devices.each_fit(run, range(len(jobs)), jobs, problems)


def prior_checks(model: Observer | Candidate, trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Before any fit: statistics of the data, with the 95% bands that the priors imply."""
    parts = [Replications.before_fitting(job, seed) for job in plan(Candidate.of(model), trials)]
    return checks.table(Replications.pooled(parts))
