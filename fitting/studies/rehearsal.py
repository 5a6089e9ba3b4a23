"""Simulate data sets on a design, and fit one model to each: the unit of work in recovery."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...models.compiling import in_double
from .. import loo, predictive, verdict
from ..jobs import Job
from ..progress import Progress
from ..record import Notes
from ..sampling.convergence import Goal
from ..sampling.solver import Solver

RANKS = 100
"""The truth is ranked among 99 draws, thinned far below the ESS so that they are independent."""
LOG_LIKELIHOOD = "log likelihood"


@in_double
def rehearse(
    source: Job, job: Job, truths: dict[int, Any], goal: Goal, score: bool
) -> list[dict[str, Any]]:
    """A record for each numbered data set. Its truth is (levels, labelled values), or None to draw.

    Responses come from running the `source`'s program, and not from the likelihood being tested.
    """
    blank = np.zeros(len(job.trials), float if job.model.coding.report == "estimate" else int)
    world, fitted, records = source.problem(blank), job.problem(blank), []
    for number, truth in truths.items():
        rng = np.random.default_rng([goal.seed, number])
        if truth is None:
            y = world.unknowns.draw(rng, 1)
            named = {label: float(v[0]) for label, v in world.quantities.named(y).items()}
            truth = world.quantities.each(y)[0], named
        (response,) = predictive.simulated(world.experiment, [truth[0]], rng)
        own = goal._replace(seed=int(rng.integers(2**31)))
        try:
            found = _fit(job, Solver(replace(fitted, response=response), own), truth, score)
        except ValueError as error:
            found = {"failure": str(error)}
        records.append({"dataset": number, **found})
    return records


def _fit(job: Job, solver: Solver, truth: Any, score: bool) -> dict[str, Any]:
    posterior, quantities = solver.solve(Progress(False)), solver.problem.quantities
    draws, chains = posterior.chains.draws, posterior.chains
    named, notes = quantities.named(draws), Notes.of(job, solver, posterior)
    trouble = verdict.problems(verdict.summarize(named), chains.statistics["diverging"], notes)
    found: dict[str, Any] = {"converged": not trouble, "parameters": {}}
    flat = draws.reshape(-1, draws.shape[-1])
    thinned = predictive.spaced(len(flat), RANKS - 1)
    for label in named.keys() & truth[1].keys():
        values, true = named[label].ravel(), truth[1][label]
        quantiles = np.quantile(values, [0.025, 0.25, 0.5, 0.75, 0.975]).tolist()
        found["parameters"][label] = [true, *quantiles, int(np.sum(values[thinned] < true))]
    found["parameters"] = {n: found["parameters"][n] for n in named if n in truth[1]}
    # Exact evaluations may be the costliest part of a fit, and resampling has made them already.
    per_trial = solver.per_trial(chains)[0] if score or notes.corrected else None
    if {n: np.shape(v) for n, v in truth[0].items()} == {
        n: np.shape(v) for n, v in solver.problem.reference.items()
    }:
        # A posterior that ignored the data would pass on the parameters' ranks, but not on this.
        true = solver.exact.log_likelihood(truth[0]).sum()
        others = (
            [solver.exact.log_likelihood(levels).sum() for levels in quantities.each(flat[thinned])]
            if per_trial is None
            else per_trial.sum(-1, float).ravel()[thinned]
        )
        found["likelihood_rank"] = int(np.sum(np.array(others) < true))
    if score and per_trial is not None:
        each = per_trial.reshape(len(flat), -1)
        found["loo"] = float(loo.pointwise(each)["elpd"].sum())
        if (best := notes.max_log_likelihood) is not None:
            found["aic"] = best - flat.shape[1]
            found["bic"] = best - flat.shape[1] * np.log(each.shape[1]) / 2
    return found
