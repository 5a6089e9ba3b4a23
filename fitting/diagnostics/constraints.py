"""How far the data, and not the prior, decide each parameter."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ...models import Parameter
from ..regression.variables import labelled_draws

if TYPE_CHECKING:
    import xarray as xr

_UNMOVED = 0.75
"""The posterior's SD, on the scale where the prior is standard normal."""
_WIDE = 0.3
_FLAT = 0.4
"""The likelihood in the prior's outer 5%, over its peak."""
_TIED = 0.9
_POWER = 1.01
_SENSITIVE = 0.05
"""ArviZ's threshold for power-scaling."""


def findings(tree: xr.DataTree, parameters: Mapping[str, Parameter]) -> pd.DataFrame:
    """Each parameter that the data leave open, and each pair that they cannot tell apart."""
    posterior, prior = (
        labelled_draws(tree[g], "group", "member", derived=False) for g in ("posterior", "prior")
    )
    rows = []
    for label, draws in posterior.items():
        name = label.partition("[")[0]
        owner = _owner(name, parameters)
        # A rate or a spread that may be zero is a result, not a gap in the data.
        may_vanish = name == f"{owner}_sd" or owner == "lapse"
        noise = owner.startswith("sigma") and not may_vanish and name != f"{owner}_coefficient"
        if finding := _alone(draws.ravel(), np.sort(prior[label].ravel()), may_vanish, noise):
            rows.append((label, finding))
    return pd.DataFrame(rows + _pairs(tree, parameters), columns=["parameter", "finding"])


def _owner(variable: str, parameters: Mapping[str, Parameter]) -> str:
    owners = (name for name in parameters if f"{variable}_".startswith(f"{name}_"))
    return max(owners, key=len, default="")


def _alone(draws: np.ndarray, prior: np.ndarray, may_vanish: bool, noise: bool) -> str | None:
    # Under the prior these are uniform, so their density is the likelihood.
    fraction = (np.searchsorted(prior, draws) + 0.5) / (len(prior) + 1)
    z = special.ndtri(fraction)
    likelihood = np.histogram(fraction, 20, (0, 1))[0]
    low, high = likelihood[[0, -1]] > _FLAT * likelihood.max()
    if z.std() > _UNMOVED and low == high:
        return "is not constrained: its posterior is nearly as wide as its prior."
    if z.std() > _WIDE and (high or (low and not may_vanish)):
        side, when = ("below", "chance") if high else ("above", "ceiling")
        return (
            f"is bounded only from {side}{f', as at {when}' * noise}. The prior sets the other end."
        )
    return None


def _pairs(tree: xr.DataTree, parameters: Mapping[str, Parameter]) -> list[tuple[str, str]]:
    """The most tightly tied pair of any two parameters, or of one parameter's free conditions."""
    posterior = labelled_draws(tree["posterior"], "group")
    labels = [label for label in posterior if label.partition("[")[0] in parameters]
    if len(labels) < 2:
        return []
    ranks = np.array([posterior[label].ravel().argsort().argsort() for label in labels])
    correlation, worst = np.atleast_2d(np.corrcoef(ranks)), dict[Any, tuple[float, int, int]]()
    for i, j in itertools.combinations(range(len(labels)), 2):
        first, second = (labels[k].partition("[")[0] for k in (i, j))
        derived = {f"{first}_coefficient", f"{first}_sd"} & set(tree["posterior"].data_vars)
        if abs(correlation[i, j]) >= _TIED and not (first == second and derived):
            own = abs(correlation[i, j]), i, j
            worst[first, second] = max(worst.get((first, second), own), own)
    return [
        (labels[i], f"trades off with {labels[j]} (rank correlation {correlation[i, j]:.2f}).")
        for _, i, j in worst.values()
    ]


def sensitivity(tree: xr.DataTree) -> pd.DataFrame:
    """How much each posterior moves when the prior, or the likelihood, is raised to a power."""
    from arviz_stats.base import array_stats  # slow to import

    if "log_prior" not in tree.children:
        raise ValueError("This fit was saved without its prior's density. Fit it again.")
    posterior = labelled_draws(tree["posterior"], "group", derived=False)
    draws = np.stack(list(posterior.values()))
    totals = {
        "prior": sum(v.to_numpy() for v in tree["log_prior"].data_vars.values()),
        "likelihood": tree["log_likelihood"]["response"].to_numpy().sum(-1, dtype=float),
    }
    table = pd.DataFrame(index=pd.Index(posterior, name="parameter"))
    for part, total in totals.items():
        powers = 1 / _POWER, _POWER
        weights = [special.softmax((power - 1) * total) * np.ones_like(draws) for power in powers]
        table[part] = array_stats.power_scale_sense(draws, weights[0], weights[1], *powers)
    # The slope of a posterior mean in the prior's power is its covariance with the log prior.
    values, log_prior = draws.reshape(len(draws), -1), np.ravel(totals["prior"])
    shift = values @ (log_prior - log_prior.mean()) / len(log_prior) / values.std(1)
    return table.assign(prior_pull=shift, sensitive=table["prior"] > _SENSITIVE)
