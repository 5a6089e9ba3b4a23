"""Quick point estimates, with no MCMC: for exploring, and for tables of AIC."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..models import Model, compiling
from .candidates import Candidate, Candidates, named
from .diagnostics import reversal
from .diagnostics.loo import information_criteria
from .jobs import Job, plan
from .maximum import Maximizer
from .progress import Progress
from .regression.derived import Derived, with_derived
from .regression.variables import dataset, labelled_draws
from .results import FitWarning, not_fitted

_MOST_STARTS = 1000
_SCORES = ["log_likelihood", "aic", "bic", "unknowns", "trials", "starts_at_best", "reliable"]


@compiling.in_double
def maximize(
    model: Candidates,
    trials: pd.DataFrame,
    formulas: Sequence[str] | str = (),
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    derived: Derived | None = None,
    posterior: bool = False,
    starts: int = 20,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Each subject's maximum-likelihood estimates, within the bounds of the priors.

    Parameters
    ----------
    model
        A model, with `formulas`, `priors`, `fixed` and `derived` as for `fit`; or several models or
        `Candidate`s by name, such as a `factorial` set.
    posterior
        Whether to maximize the posterior's density in natural units (MAP) instead.
    starts
        Draws from the prior to climb from, besides the modes that a search of the posterior finds.

    Returns
    -------
    DataFrame
        A row for each model and subject: the estimates, `log_likelihood`, `aic` and `bic`, how many
        starts reached the best peak, and whether the likelihood passed its checks (`reliable`).
    """
    if type(starts) is not int or not 0 <= starts <= _MOST_STARTS:
        raise ValueError(
            f"starts must be a whole number from 0 to {_MOST_STARTS:,}, not {starts!r}."
        )
    given = {"formulas": formulas, "priors": priors, "fixed": fixed, "derived": derived}
    given = {name: value for name, value in given.items() if value}
    if given and not isinstance(model, Model):
        raise ValueError(
            f"With several models, give each its {' and '.join(given)} in a Candidate."
        )
    candidates: dict[str, Candidate] = {n: replace(c, **given) for n, c in named(model).items()}  # type: ignore[arg-type]
    if len({one.model.scoring for one in candidates.values()}) > 1:
        raise ValueError(
            "Give all the models the same confidence and response_step, to compare them."
        )
    jobs = {name: plan(one, trials) for name, one in candidates.items()}
    if any(own[0].experimenter.unknowns.offsets for own in jobs.values()):
        raise ValueError(
            "With group terms the likelihood has no useful maximum. Remove them, or fit."
        )
    rows, errors = {}, []
    for name, own in jobs.items():
        for job in own:
            whose = f", subject {job.subject}" * (job.subject is not None)
            try:
                with Progress(progress, f"{name}{whose}: ") as shown:
                    row = _row(job, len(own) > 1, seed, shown, starts, posterior)
            except ValueError as error:
                errors.append((f"{job.subject} of {name}", error))
                continue
            rows[name, "all" if job.subject is None else job.subject] = row
            if not row["reliable"]:
                problem = f"{name}{whose}: the likelihood failed its checks. Run fit to see why."
                warnings.warn(problem, FitWarning, stacklevel=3)
    if not rows:
        raise errors[0][1]
    for whom, reason in errors:
        warnings.warn(not_fitted(whom, str(reason)), FitWarning, stacklevel=3)
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["model", "subject"]))
    return table[[*table.columns.drop(_SCORES), *_SCORES]]


def _row(
    job: Job, others: bool, seed: int, shown: Progress, starts: int, prior: bool
) -> dict[str, Any]:
    experimenter, count = job.experimenter, len(job.trials)
    maximizer = Maximizer(experimenter, job.integral(), job.likelihood.parameters, seed)
    for refusal in reversal.refusals(
        reversal.directions(job, maximizer.exact), job, others
    ).values():
        raise ValueError(refusal)
    best, checks = maximizer.maximize(shown, starts, prior)
    estimates = with_derived(
        dataset(experimenter.variables(best.y[None, None])), job.derived, job.fixed
    )
    scores = information_criteria(best.log_likelihood, len(best.y), count)
    return {
        **{label: values.item() for label, values in labelled_draws(estimates).items()},
        # Both criteria are defined at the likelihood's own maximum.
        **scores | (dict.fromkeys(("aic", "bic"), np.nan) if prior else {}),
        "unknowns": len(best.y),
        "trials": count,
        "starts_at_best": best.reached,
        "reliable": checks.passed,
    }
