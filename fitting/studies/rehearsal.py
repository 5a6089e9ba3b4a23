"""Simulate data sets on a design, and fit one model to each: the unit of work in recovery."""

from typing import Any

import numpy as np

from ...models import compiling
from .. import predictive
from ..diagnostics import loo, verdict
from ..jobs import Job
from ..progress import Progress
from ..recording import notes_of
from ..sampling.convergence import Goal
from ..solver import Solver

RANKS = 100
"""The truth is ranked among 99 draws, thinned far below the ESS so that they are independent."""
LOG_LIKELIHOOD = "log likelihood"


@compiling.in_double
def rehearse(
    source: Job, job: Job, truths: dict[int, Any], goal: Goal, score: bool
) -> list[dict[str, Any]]:
    """A record for each numbered data set. Its truth is (levels, labelled values), or None to draw.

    Responses come from running the `source`'s program, and not from the likelihood being tested.
    """
    world, fitted, records = source.integral(False), job.integral(False), []
    for number, truth in truths.items():
        rng = np.random.default_rng([goal.seed, number])
        if truth is None:
            y = source.experimenter.unknowns.draw(rng, 1)
            named = {label: float(v[0]) for label, v in source.experimenter.named(y).items()}
            truth = source.experimenter.each(y)[0], named
        integral = fitted.with_responses(world.simulate(truth[0], rng))
        own = goal._replace(seed=int(rng.integers(2**31)))
        try:
            solver = Solver(job.experimenter, integral, job.likelihood.parameters, own)
            found = _fit(job, solver, truth, score)
        except ValueError as error:
            found = {"failure": str(error)}
        records.append({"dataset": number, **found})
    return records


def _fit(job: Job, solver: Solver, truth: Any, score: bool) -> dict[str, Any]:
    posterior, experimenter = solver.solve(Progress(False)), job.experimenter
    draws, chains = posterior.chains.draws, posterior.chains
    named, notes = experimenter.named(draws), notes_of(job, posterior)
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
    per_trial = posterior.per_trial()[0] if score or notes.corrected else None
    shapes = {n: np.shape(v) for n, v in experimenter.each(flat[:1])[0].items()}
    if shapes == {n: np.shape(v) for n, v in truth[0].items()}:
        # A posterior that ignored the data would pass on the parameters' ranks, but not on this.
        true = solver.exact.log_likelihood(truth[0]).sum()
        others = (
            [
                solver.exact.log_likelihood(levels).sum()
                for levels in experimenter.each(flat[thinned])
            ]
            if per_trial is None
            else per_trial.sum(-1, float).ravel()[thinned]
        )
        found["likelihood_rank"] = int(np.sum(np.array(others) < true))
    if score and per_trial is not None:
        each = per_trial.reshape(len(flat), -1)
        found["loo"] = float(loo.pointwise(each)["elpd"].sum())
        if (best := notes.max_log_likelihood) is not None:
            scores = loo.information_criteria(best, flat.shape[1], each.shape[1])
            found |= {name: -scores[name] / 2 for name in ("aic", "bic")}
    return found
