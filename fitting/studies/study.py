"""Fit several models to every subject, compare them, and test the design by simulation."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..candidates import Candidates, named
from ..entry import in_turn
from ..jobs import Job, plan
from ..progress import Progress
from ..results import Fit, Fits, FitWarning
from ..sampling.convergence import Goal
from . import runner, study_folder
from .findings import Study
from .identity import digests
from .recovery import MOST_DATASETS, recover

if TYPE_CHECKING:
    import xarray as xr


def study(
    candidates: Candidates,
    trials: pd.DataFrame,
    out: str | PathLike[str] | None = None,
    *,
    recovery: int = 0,
    calibration: int = 0,
    prior_checks: bool = False,
    statistics: Sequence[Callable[[pd.DataFrame], Any]] = (),
    report: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **sampling: int,
) -> Study:
    """Fit every candidate to every subject, and compare them.

    Parameters
    ----------
    candidates
        Models or `Candidate`s by name, such as a `factorial` set.
    out
        The study's folder. Each fit is saved there as it ends, and a second call redoes only the
        fits that are missing or whose trials, model or settings have changed.
    recovery
        Data sets to simulate from each fitted model, for parameter and model recovery.
    calibration
        Data sets to simulate from each model's prior, for simulation-based calibration.
    prior_checks, statistics
        Whether to add prior predictive checks, and functions of the trials for checks of your own.
    report
        Whether to write the report and figures besides the tables.
    overwrite
        Whether `out` may be a folder that holds results other than a study's.
    workers, scheduler
        How many processes run here, or the address of a Dask scheduler.
    sampling
        `seed`, `chains`, `ess` and `max_draws`, as for `fit`. Each fit is the one that `fit` gives.
    """
    candidates, goal = named(candidates), Goal.checked(**sampling)
    for name, count in {"recovery": recovery, "calibration": calibration}.items():
        if type(count) is not int or not 0 <= count <= MOST_DATASETS:
            raise ValueError(
                f"{name} is a number of data sets, up to {MOST_DATASETS:,}, not {count!r}."
            )
    jobs = {}
    for name, candidate in candidates.items():
        try:
            jobs[name] = plan(candidate, trials)
        except ValueError as error:
            raise ValueError(f"Model '{name}': {error}") from None
    if len({one.model.scoring for one in candidates.values()}) > 1:
        raise ValueError(
            "Give all the models the same confidence and response_step, to compare them."
        )
    folder = None if out is None else Path(out)
    if folder:
        study_folder.claim(folder, overwrite)
    where: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "progress": progress}
    fits, failures = _fit_all(jobs, goal, folder, **where)

    # Only subjects and models that have all their fits can be simulated from.
    whole = {name: c for name, c in candidates.items() if name not in {n for n, _ in failures}}
    where |= {"out": folder, **sampling}
    simulated = {}
    if recovery and whole:
        alike = len({len(jobs[name]) for name in whole}) == 1
        simulated["recovery"] = recover(whole, trials, recovery, truth=fits, cross=alike, **where)
    if calibration:
        simulated["calibration"] = recover(candidates, trials, calibration, cross=False, **where)
    found = Study(candidates, fits, failures, prior_checks, list(statistics), **simulated)
    if folder:
        with Progress(progress) as shown:
            shown.tell("Writing the results")
            found.save(folder, report)
    if not found.trustworthy:
        warnings.warn(" ".join(found.problems), FitWarning, stacklevel=2)
    return found


def _fit_one(job: Job, goal: Goal, others: bool) -> xr.DataTree:
    if isinstance(outcome := next(in_turn([job], goal, others=others))[1], ValueError):
        raise outcome
    return outcome.idata


def _fit_all(
    jobs: Mapping[str, list[Job]],
    goal: Goal,
    out: Path | None,
    workers: int | None,
    scheduler: str | None,
    progress: bool,
) -> tuple[dict[str, Fit | Fits], dict[tuple[str, Any], str]]:
    """The fits by model, and the reason for each (model, subject) that has none."""
    every = {(name, job.subject): job for name, own in jobs.items() for job in own}
    kept = out and study_folder.StudyFolder(out, jobs, digests(every.values(), goal))
    done = {key: fit for key, job in every.items() if kept and (fit := kept.find(job))}
    tasks: dict[Any, runner.Task] = {
        key: runner.Task(_fit_one, (job,), (goal, len(jobs[key[0]]) > 1))
        for key, job in every.items()
        if key not in done
    }
    failures = {}
    with Progress(progress) as shown:
        shown.tell(f"{len(tasks)} fit(s) to do" + f"; {len(done)} are saved already" * bool(done))
        for key, tree in runner.run(tasks, workers, scheduler) if tasks else ():
            job = every[key]
            if isinstance(tree, runner.Failure):
                failures[key] = tree.reason
            else:
                done[key] = kept.keep(job, tree) if kept else study_folder.fit_of(job, tree)
            whose = f", subject {key[1]}" * (key[1] is not None)
            ended = "Failed" if key in failures else "Fitted"
            shown.tell(f"{ended} {key[0]}{whose} ({len(done) + len(failures)} of {len(every)})")
    fits: dict[str, Fit | Fits] = {}
    for name, own in jobs.items():
        failed = {s: reason for (n, s), reason in failures.items() if n == name}
        if found := Fits(
            {j.subject: done[name, j.subject] for j in own if (name, j.subject) in done}
        ):
            found.failures = failed
            fits[name] = found if len(own) > 1 else found[own[0].subject]
        if kept:
            kept.finish(name, failed)
    reasons = {key: failures[key] for key in every if key in failures}
    for (name, _), fit in done.items():
        reasons |= {(name, subject): reason for subject, reason in fit.failures.items()}
    return fits, reasons
