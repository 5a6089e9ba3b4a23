"""Which model predicts the same trials best: summed over subjects, and subject by subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ...models import settings
from ..diagnostics import checks
from ..display import Displayed, Part, with_decimals
from ..jobs import subjects
from ..results import Fit, Fits
from ..storage import record
from .selection import select

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EVERYONE = "all"
"""The subject of trials that name no one."""


def compare(
    fits: Mapping[str, Fit | Fits], factors: Mapping[str, Mapping[str, str]] | None = None
) -> Comparison:
    """Compare fits of the same trials, by name. `factors` gives each name's levels, if any."""
    if not isinstance(fits, Mapping) or isinstance(fits, Fits) or not fits:
        raise ValueError("Pass a dictionary from the models' names to their fits.")
    shares = {name: _shares(fit) for name, fit in fits.items()}
    (first, theirs), rows, pointwise = next(iter(shares.items())), {}, {}
    for name, own in shares.items():
        for subject in own.keys() ^ theirs.keys():
            raise ValueError(
                f"Only one of '{first}' and '{name}' was fitted to subject {subject}. Fit all the"
                " models to the same trials."
            )
    for subject in theirs:
        orders = _matched({name: own[subject] for name, own in shares.items()}, subject)
        for name, own in shares.items():
            fit, trials = own[subject]
            loo = fit.loo().iloc[trials[orders[name]]]
            pointwise[name, subject] = loo["elpd"].to_numpy()
            scores = {} if fit.notes.max_log_likelihood is None else fit.maximum_likelihood()
            rows[name, subject] = {
                "trials": len(loo),
                "elpd": loo["elpd"].sum(),
                "p_loo": loo["p"].sum(),
                "high_k": int((~loo["reliable"]).sum()),
                **{key: scores.get(key, np.nan) for key in ("log_likelihood", "aic", "bic")},
                "converged": fit.converged,
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "subject"])
    return Comparison(dict(fits), table, pointwise, dict(factors or {}))


def _shares(fits: Fit | Fits) -> dict[str, tuple[Fit, np.ndarray]]:
    """Each subject's fit, and which of its trials are theirs."""
    return {
        EVERYONE if subject is None else str(subject): (fit, rows)
        for fit in (fits.values() if isinstance(fits, Fits) else [fits])
        for subject, rows in subjects(fit.trials).items()
    }


def _matched(shares: Mapping[str, tuple[Fit, np.ndarray]], subject: str) -> dict[str, np.ndarray]:
    """An order of each fit's trials in which all are the same, or a refusal."""
    (first, (model_fit, _)), tables, orders = next(iter(shares.items())), {}, {}
    used = [
        set(record.used_columns(f.model, f.trials, f.notes.conditions)) for f, _ in shares.values()
    ]
    common = sorted(set.intersection(*used) - {"subject"})
    for name, (fit, rows) in shares.items():
        if fit.model.scoring != model_fit.model.scoring:
            raise ValueError(
                f"'{first}' and '{name}' do not predict the same responses. Give both the same"
                " confidence and response_step."
            )
        table = fit.trials[common].iloc[rows].reset_index(drop=True)
        table = table.apply(lambda c: c.astype(float if c.dtype.kind in "biuf" else str))
        orders[name] = table.sort_values(common, kind="stable").index.to_numpy()
        tables[name] = table.iloc[orders[name]].reset_index(drop=True)
        if not tables[name].equals(tables[first]):
            whose = f" of subject {subject}" * (subject != EVERYONE)
            raise ValueError(
                f"'{first}' and '{name}' were fitted to different trials{whose}"
                f" ({len(tables[first])} and {len(table)} of them), so their scores cannot be"
                " compared. Fit both to the same table."
            )
    return orders


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """Scores are in nats and higher is better: "loo" is elpd; "aic" and "bic" are −½ of those."""

    fits: dict[str, Fit | Fits]
    by_subject: pd.DataFrame
    """Each model's scores for each subject."""
    pointwise: dict[tuple[str, str], np.ndarray]
    factors: dict[str, Mapping[str, str]]

    def scores(self, criterion: str = "loo") -> pd.DataFrame:
        """[subject, model]"""
        settings.one_of("criterion", criterion, "loo", "aic", "bic")
        score = self.by_subject["elpd"] if criterion == "loo" else -self.by_subject[criterion] / 2
        if score.isna().any():
            raise ValueError("A hierarchical fit has no maximum likelihood. Compare by LOO.")
        return score.unstack("model", sort=False)[list(self.fits)]

    def table(self, criterion: str = "loo") -> pd.DataFrame:
        """Models from best to worst, with the summed `difference` from the best and its `se`.

        The error is over subjects, or for one subject's LOO over trials. `frequency` and
        `protected_exceedance` come from random-effects selection among the subjects.
        """
        scores = self.scores(criterion)
        table = _ranked(scores)
        if len(scores) == 1 and criterion == "loo":
            each = pd.DataFrame({name: values for (name, _), values in self.pointwise.items()})
            table["se"] = each.sub(each[table.index[0]], axis=0).std() * np.sqrt(len(each))
        totals = self.by_subject.groupby("model")[["p_loo", "high_k"]].sum()
        untrusted = (~self.by_subject["converged"]).groupby("model").sum()
        return table.join(totals).assign(untrusted=untrusted).rename_axis("model")

    def importance(self, criterion: str = "loo") -> pd.DataFrame:
        """The same for each level of each factor, whose evidence is averaged over its models."""
        scores, parts = self.scores(criterion), {}
        levels = pd.DataFrame.from_dict(self.factors, orient="index").reindex(scores.columns)
        for factor in levels:
            family = {
                level: special.logsumexp(scores[names.index], axis=1) - np.log(len(names))
                for level, names in levels.groupby(factor, sort=False)
            }
            if len(family) > 1:
                parts[factor] = _ranked(pd.DataFrame(family))
        return pd.concat(parts, names=["factor", "level"]) if parts else pd.DataFrame()

    @cached_property
    def problems(self) -> list[str]:
        """Reasons to doubt the ranking."""
        found, table = [], self.by_subject
        if len(bad := table.index[~table["converged"]]):
            names = "; ".join(f"{model} for subject {subject}" for model, subject in bad[:5])
            found.append(f"{len(bad)} fit(s) should not be trusted, such as {names}.")
        if high := int(table["high_k"].sum()):
            found.append(
                f"{high} of {table['trials'].sum():,} leave-one-out estimates have a high Pareto k."
                " Each flatters its model, so disregard differences of about that many nats."
            )
        return found

    def checks(self, subject: Any = None, prior: bool = False) -> pd.DataFrame:
        """Every model's predictive checks over the same data: the group's, or one subject's."""
        each = {name: fit.replications(subject, prior) for name, fit in self.fits.items()}
        conditions = list(dict.fromkeys(n for one in each.values() for n in one.conditions))
        tables = {
            name: checks.table(one, [c for c in conditions if checks.can_slice(one, c)])
            for name, one in each.items()
        }
        return pd.concat(tables, names=["model"]).droplevel(1).reset_index()

    def plot_checks(self, subject: Any = None, prior: bool = False) -> Figure:
        from ..reports import plots  # Matplotlib is slow to import

        return plots.checks(self.checks(subject, prior), rows="model")

    def plot(self, criterion: str = "loo") -> Figure:
        """Summed differences, each subject's differences, and protected exceedance."""
        from ..reports import study_plots

        return study_plots.comparison(self.table(criterion), self.scores(criterion), criterion)

    def _parts(self) -> list[Part]:
        tables = [with_decimals(table) for table in (self.table(), self.importance()) if len(table)]
        return [*tables, *self.problems, next(iter(self.fits.values())).people]


def _ranked(scores: pd.DataFrame) -> pd.DataFrame:
    total, selection = scores.sum(), select(scores.to_numpy())
    gap = scores.sub(scores[total.idxmax()], axis=0)
    table = {
        "score": total,
        "difference": gap.sum(),
        "se": gap.std() * np.sqrt(len(scores)),
        "best_for": scores.idxmax(axis=1).value_counts().reindex(total.index, fill_value=0),
        "frequency": selection.frequency,
        "protected_exceedance": selection.protected,
    }
    return pd.DataFrame(table, total.index).sort_values("score", ascending=False, kind="stable")
