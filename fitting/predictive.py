"""What a fitted observer does: on its own trials under the prior, or on any other trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..data import people
from ..models import Integral, Likelihood, compiling
from .regression import regression
from .regression.formulas import names_in, with_aliases
from .storage.record import INDEX, OBSERVER, Record, used_columns

Levels = Mapping[str, np.ndarray]


def spaced(total: int, count: int) -> np.ndarray:
    """Up to `count` evenly spread positions among `total`."""
    return np.linspace(0, total - 1, min(count, total)).astype(int)


@compiling.in_double
def bind(
    fit: Record, likelihood: Likelihood, group: str, count: int, given: Mapping[str, Any]
) -> tuple[Integral, list[Levels]]:
    """The fit's observer facing a likelihood's trials, and its parameters at draws of `group`.

    `given` values take the place of a parameter's draws or of its fixed value.
    """
    own, stored = likelihood is fit.likelihood, fit.idata[group]
    for name in likelihood.parameters.keys() - given.keys():
        if name not in fit.likelihood.parameters:
            raise ValueError(f"{name} was not fitted, since no trial had its task. Give its value.")
        if np.ndim(fit.notes.fixed.get(name, 0)) and not own:
            raise ValueError(f"{name} was fixed trial by trial. Give its values for these trials.")
    held = likelihood.held({**fit.notes.fixed, **given})
    rows = spaced(stored.sizes["chain"] * stored.sizes["draw"], count)
    free = [name for name in likelihood.parameters if name not in held]
    if fit.notes.program:
        index, drawn = _as_stored(fit, likelihood, group, rows, free)
    else:
        fitted = regression.lay_out(fit.likelihood, fit.notes.formulas, fit.notes.fixed)
        index, drawn = regression.at_draws(fitted, stored, rows, likelihood, free)
    index |= {name: value.index for name, value in held.items()}
    draws: list[Levels] = [{name: v[i] for name, v in drawn.items()} for i in range(len(rows))]
    fixed = {name: value.levels for name, value in held.items()}
    # On the fit's own trials, plan as the fit did, so as to give its likelihoods again.
    if own:
        return likelihood.integral(index, fixed), draws
    return likelihood.like(fit.likelihood).integral(index, fixed, draws[0], responses=False), draws


def _as_stored(
    fit: Record, likelihood: Likelihood, group: str, rows: np.ndarray, free: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The index and the draws of parameters that a NumPyro model of the user's worked out."""
    index, drawn = {}, {}
    for name in free:
        levels = fit.idata[OBSERVER[group]][name].to_numpy()
        drawn[name] = levels.reshape(-1, levels.shape[-1])[rows]
        if levels.shape[-1] == 1:
            index[name] = np.zeros(len(likelihood.trials), int)
        elif likelihood is fit.likelihood:
            index[name] = fit.idata[INDEX][name].to_numpy()
        else:
            raise ValueError(
                f"Your NumPyro model set {name} trial by trial. Predict the fit's own trials,"
                f" or give {name}'s values for these."
            )
    return index, drawn


def table(fit: Record, trials: pd.DataFrame, count: int, given: Mapping[str, Any]) -> pd.DataFrame:
    """p(response | stimulus, data): Step 3 averaged over the posterior."""
    trials, given = fit.model.shown(trials, given)
    names = names_in(fit.notes.formulas.values())
    named = people.identified(trials) if "subject" in names else trials
    given_now, fitted = (t[used_columns(fit.model, t, [])] for t in (trials, fit.trials))
    same = fit.notes.program and given_now.equals(fitted)
    likelihood = fit.likelihood if same else Likelihood(fit.model, with_aliases(named, names))
    integral, draws = bind(fit, likelihood, "posterior", count, given)
    return trials.assign(**compiling.in_double(integral.predict)(draws))


@compiling.in_double
def log_likelihoods(fit: Record, count: int) -> tuple[np.ndarray, bool]:
    """Computed afresh at `count` of the fit's draws, [draw, trial], and whether they are exact."""
    integral, draws = bind(fit, fit.likelihood, "posterior", count, {})
    integral = integral.at(fit.notes.level)
    if integral.method != fit.notes.route and (plain := integral.without_shortcuts()):
        general = plain.at(fit.notes.level)
        integral = general if general.method == fit.notes.route else integral
    exact = integral.is_exact and integral.method == fit.notes.route
    return np.array([integral.log_likelihood(levels) for levels in draws]), exact
