"""Fit a model to trials: the experimenter's inference."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from ..models import Model, compiling
from . import recording
from .candidates import Candidate
from .diagnostics import checks, reversal
from .diagnostics.replications import Replications
from .jobs import Job, plan, plan_program
from .progress import Progress
from .regression.derived import Derived
from .results import Fit, Fits, FitWarning, not_fitted
from .sampling.convergence import LEAST_ESS, Goal
from .solver import Solver

Outcome = tuple[Any, Fit | ValueError]
"""A subject, and the fit or why there is none."""


def fit(
    model: Model | Callable[..., Any],
    trials: pd.DataFrame | None = None,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    derived: Derived | None = None,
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
    model
        An `Observer` or a `Joint`. Or a NumPyro model of your own that is built on a model's
        `likelihood`; it is called with the `trials`, if you give any.
    formulas
        How parameters depend on columns, such as "sigma ~ 0 + C(set_size) + (1 | subject)".
    priors
        Replacements for the model's priors, in natural units. The key "sigma:log(set_size)" sets
        a coefficient's, and "sigma:sd(1|subject)" that of a group's spread.
    fixed
        Parameters held at a value: a number, [trial] or [trial, item].
    derived
        Further quantities to report, by name, as for `Fit.derive`.
    ess
        Raise it for more precise summaries.
    max_draws
        The cap on draws per chain.

    Returns
    -------
    Fit
        Or `Fits`, one for each, if the `subject` column names several and no group term joins them.
    """
    goal, found, failures = Goal.checked(seed, chains, max_draws, ess), Fits(), {}
    if isinstance(model, Model):
        jobs = plan(
            Candidate(model, formulas, priors or {}, fixed or {}, derived=derived or {}), trials
        )
    elif formulas or priors or fixed:
        raise ValueError(
            "A NumPyro model has its own priors. Leave out formulas, priors and fixed."
        )
    else:
        jobs = [plan_program(model, trials, derived or {})]
    for subject, one in in_turn(jobs, goal, progress):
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
    model: Model,
    trials: pd.DataFrame,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    derived: Derived | None = None,
    progress: bool = True,
    **sampling: int,
) -> Iterator[tuple[Any, Fit]]:
    """Like `fit`, but yields (subject, fit) as each finishes. All input is checked beforehand."""
    jobs = plan(
        Candidate(model, formulas, priors or {}, fixed or {}, derived=derived or {}), trials
    )
    return _fitted(in_turn(jobs, Goal.checked(**sampling), progress))


def _fitted(outcomes: Iterator[Outcome]) -> Iterator[tuple[Any, Fit]]:
    for subject, one in outcomes:
        failures = {subject: str(one)} if isinstance(one, ValueError) else one.failures
        for failure in failures.items():
            warnings.warn(not_fitted(*failure), FitWarning, stacklevel=2)
        if isinstance(one, Fit):
            yield subject, one


@compiling.in_double
def in_turn(
    jobs: list[Job], goal: Goal, progress: bool = False, others: bool = False
) -> Iterator[Outcome]:
    """Check every job's responses now, and give the outcomes in order as they are asked for.

    One subject's error stops no other, but is raised if no one can be fitted. `others` says that
    there are more subjects, who are fitted elsewhere.
    """

    def solver(job: Job, integral: Any) -> Solver:
        return Solver(job.experimenter, integral, job.likelihood.parameters, goal)

    with Progress(progress) as shown:
        shown.tell("Compiling")
        ready: dict[Job, Any] = {job: job.integral() for job in jobs}
        first = solver(jobs[0], ready[jobs[0]])
        directions = {k: v for job in jobs for k, v in reversal.directions(job, ready[job]).items()}
        refused = reversal.refusals(directions, jobs[0], others)
        left_out = refused if jobs[0].subject is None or jobs[0].program else {}
        if left_out:
            # Too few are left for a group, or the user's own code has laid the group out.
            if len({subject for subject, _ in directions}) - len(left_out) < 2 or jobs[0].program:
                raise ValueError(" ".join(left_out.values()))
            jobs = [reversal.without(jobs[0], left_out)]
            first = solver(jobs[0], jobs[0].integral())
        ready[jobs[0]] = first

    @compiling.in_double
    def run(number: int, job: Job) -> Outcome:
        if job.subject in refused:
            return job.subject, ValueError(refused[job.subject])
        prefix = f"Subject {job.subject} ({number + 1} of {len(jobs)}): " if len(jobs) > 1 else ""
        try:
            with Progress(progress, prefix) as shown:
                own = solver(job, ready.pop(job)) if number else ready.pop(job)
                posterior = own.solve(shown, maximize=not job.program)
                while not job.experimenter.confirm(posterior.chains.draws):
                    posterior = solver(job, job.integral()).solve(shown, maximize=False)
                tree = recording.data_tree(job, posterior)
        except ValueError as error:
            return job.subject, error
        reversal.note_left_out(tree, left_out)
        return job.subject, Fit(tree, job.model, job.trials)

    outcomes = map(run, range(len(jobs)), jobs, strict=True)
    return outcomes if others else _unless_all_fail(outcomes, len(jobs))


def _unless_all_fail(outcomes: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    errors = []
    for subject, one in outcomes:
        errors += [one] if isinstance(one, ValueError) else []
        if len(errors) == count:
            raise errors[0]
        yield subject, one


def prior_checks(model: Model | Candidate, trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Before any fit: statistics of the data, with the 95% bands that the priors imply."""
    parts = [Replications.before_fitting(job, seed) for job in plan(Candidate.of(model), trials)]
    return checks.table(Replications.pooled(parts))
