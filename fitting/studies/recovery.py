"""Could this design have found the truth? Parameter recovery, model recovery and calibration."""

import json
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...models import Likelihood, compiling
from .. import predictive
from ..candidates import Candidates, named
from ..jobs import Job, plan
from ..progress import Progress
from ..regression.variables import labelled_draws
from ..results import Fit, Fits
from ..sampling.convergence import Goal
from ..storage import disk
from . import runner
from .identity import digests
from .recovered import Recovery
from .rehearsal import rehearse

MOST_DATASETS = 100_000
_BATCH = 5


def recover(
    candidates: Candidates,
    design: pd.DataFrame,
    datasets: int = 200,
    *,
    truth: Fit | Fits | Mapping[str, Fit | Fits] | None = None,
    cross: bool = True,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **sampling: int,
) -> Recovery:
    """Simulate `datasets` experiments from each model on the trials of `design`, and fit them.

    Parameters
    ----------
    design
        Trials with stimuli; responses are not needed. Data sets take its subjects' trials in turn,
        or all of them for a hierarchical model.
    truth
        Where true parameters come from: each model's prior, which calibration needs; or the
        posteriors of these fits to `design`, by the models' names.
    cross
        Whether every model is fitted to every model's data, for the confusion matrix.
    out
        A folder that keeps each finished data set, so that a second call redoes none.
    workers, scheduler
        How many processes run here, or the address of a Dask scheduler.
    sampling
        `seed`, `chains`, `ess` and `max_draws`, as for `fit`.
    """
    candidates, goal = named(candidates), Goal.checked(**sampling)
    if not isinstance(datasets, int) or not 1 <= datasets <= MOST_DATASETS:
        raise ValueError(f"datasets must be from 1 to {MOST_DATASETS:,}, not {datasets!r}.")
    jobs = {name: plan(one, design, responses=False) for name, one in candidates.items()}
    if cross:
        _check_alike(jobs)
    fits = dict.fromkeys(candidates, truth) if isinstance(truth, Fit | Fits | None) else truth
    if missing := candidates.keys() - fits.keys():
        raise ValueError(f"truth has no fit of {', '.join(sorted(missing))}. Add it by that name.")
    truths = {name: _truths(jobs[name], fits[name], datasets) for name in candidates}
    score = cross and len(candidates) > 1
    known = digests([job for own in jobs.values() for job in own], goal) if out else {}

    def path(source: Job, job: Job, number: int, truth: Any) -> Path:
        key = disk.short_digest([known[source], known[job], score, truth and truth[1]])
        return Path(out or "") / "datasets" / f"{number}-{key}.json"

    records, tasks, paths = [], {}, {}
    for fitted in candidates:
        for source in candidates if cross else [fitted]:
            for turn, pair in enumerate(zip(jobs[source], jobs[fitted], strict=True)):
                names, todo = {"source": source, "fitted": fitted}, []
                for number in range(turn, datasets, len(jobs[source])):
                    if out:
                        paths[source, fitted, number] = path(*pair, number, truths[source][number])
                    if out and (kept := paths[source, fitted, number]).exists():
                        records.append(names | json.loads(kept.read_text(encoding="utf-8")))
                    else:
                        todo.append(number)
                for batch in (todo[i : i + _BATCH] for i in range(0, len(todo), _BATCH)):
                    arguments = {number: truths[source][number] for number in batch}, goal, score
                    tasks[source, fitted, tuple(batch)] = runner.Task(rehearse, pair, arguments)
    if out:
        (Path(out) / "datasets").mkdir(parents=True, exist_ok=True)
    total = len(records) + sum(len(batch) for *_, batch in tasks)
    with Progress(progress) as shown:
        shown.milestone("Fitting simulated data", len(records), total)
        for (source, fitted, batch), found in runner.run(tasks, workers, scheduler):
            if isinstance(found, runner.Failure):
                found = [{"dataset": number, "failure": found.reason} for number in batch]
            for record in found:
                records.append({"source": source, "fitted": fitted, **record})
                if out and "failure" not in record:
                    disk.write_text(paths[source, fitted, record["dataset"]], json.dumps(record))
            shown.milestone("Fitting simulated data", len(records), total)
    priors = {name: own[0].experimenter.priors for name, own in jobs.items()}
    recovery = Recovery.of(records, priors, from_prior=truth is None)
    return replace(recovery, people=next(iter(jobs.values()))[0].people)


def _check_alike(jobs: Mapping[str, list[Job]]) -> None:
    kinds = {
        (len(own), *((task.name, task.response.coding) for task in own[0].likelihood.tasks))
        for own in jobs.values()
    }
    if len(kinds) > 1:
        raise ValueError(
            "To be fitted to each other's data, the models must give the same kind of response, and"
            " all or none must be hierarchical. Recover them apart, or set cross to false."
        )


@compiling.in_double
def _truths(jobs: list[Job], fits: Fit | Fits | None, datasets: int) -> list[Any]:
    """Each data set's levels and labelled values; None where they are to come from the prior."""
    found: list[Any] = [None] * datasets
    for turn, job in enumerate(jobs if fits is not None else []):
        fit = fits.get(job.subject) if isinstance(fits, Fits) else fits
        same = fit is not None and fit.notes.formulas == job.terms
        if fit is None or not same or fit.model.parameters.keys() != job.model.parameters.keys():
            raise ValueError(f"truth needs a fit of the same model for subject {job.subject}.")
        count, draws = len(found[turn :: len(jobs)]), labelled_draws(fit.idata["posterior"])
        levels = predictive.bind(
            fit, Likelihood(job.model, job.trials), "posterior", count, job.fixed
        )[1]
        rows = predictive.spaced(next(iter(draws.values())).size, count)
        values = [{label: float(v.flat[row]) for label, v in draws.items()} for row in rows]
        pairs = list(zip(levels, values, strict=True))
        found[turn :: len(jobs)] = [pairs[i] for i in np.arange(count) % max(len(pairs), 1)]
    return found
