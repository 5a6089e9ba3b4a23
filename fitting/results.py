"""The result of a fit, for one subject or several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data import people
from ..models import Joint, displays
from . import predictive
from .diagnostics import checks, constraints, contrasts, loo, reversal, verdict
from .diagnostics.replications import Replications
from .display import Displayed, Part
from .jobs import subjects
from .regression.derived import with_derived
from .regression.formulas import pools_subjects
from .regression.variables import labelled_draws
from .storage import folders
from .storage.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FitWarning(UserWarning):
    """A fit finished, but its numbers should not be trusted."""


def not_fitted(subject: Any, reason: str) -> str:
    return f"Subject {subject} was not fitted. {reason}"


class Checked:
    """Predictive checks, of everyone together or of one `subject`.

    With `prior`, the replications come from the prior and not from the posterior.
    """

    def replications(self, subject: Any = None, prior: bool = False) -> Replications:
        raise NotImplementedError

    def checks(self, subject: Any = None, prior: bool = False) -> pd.DataFrame:
        """Statistics of the data that suit the task, with the model's 95% bands."""
        return checks.table(self.replications(subject, prior))

    def plot_checks(self, subject: Any = None, prior: bool = False) -> Figure:
        """`checks` as a Matplotlib figure: the data as points, the model as bands."""
        from .reports import plots  # Matplotlib is slow to import

        return plots.checks(self.checks(subject, prior))

    def check(
        self, statistic: Callable[[pd.DataFrame], Any], subject: Any = None, prior: bool = False
    ) -> pd.DataFrame:
        """Your own check: `statistic` maps a table of trials to a number, or to a Series.

        `p_above` is the share of replications above the data; near 0 or 1, the model fails.
        """
        return self.replications(subject, prior).statistic(statistic)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Record, Checked, Displayed):
    """One posterior: a subject's, or with group terms the whole group's."""

    @cached_property
    def hierarchical(self) -> bool:
        """Whether it is one fit of several subjects."""
        return pools_subjects(self.notes.formulas) or len(subjects(self.trials)) > 1

    @property
    def people(self) -> str:
        """A sentence on which column told the subjects apart, or that there was one person."""
        return self.notes.people or people.account(self.trials)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return verdict.summary(self.idata)

    @property
    def _sampled(self) -> pd.DataFrame:
        return self._summary.loc[list(labelled_draws(self.idata["posterior"], derived=False))]

    def derive(self, **quantities: str | Callable[..., Any]) -> Fit:
        """The same fit with further quantities, which are worked out for every draw.

        Each is arithmetic on the summary's names or labels, such as "1 / sigma[set_size=1]^2". Or
        it is a function that asks for posterior variables by name, and gets xarray's arrays.
        """
        tree = self.idata.copy()
        for name in ("posterior", "prior"):
            tree[name] = with_derived(tree[name].to_dataset(), quantities, self.notes.fixed)
        return replace(self, idata=tree)

    def summary(self, *levels: str) -> pd.DataFrame:
        """Each parameter in each condition, in natural units, with its diagnostics.

        `levels` picks among a hierarchical fit's rows: "group", "member" or "offset".
        """
        return self._summary.loc[list(labelled_draws(self.idata["posterior"], *levels))]

    def contrasts(self, pairs: Sequence[tuple[str, str]] | None = None) -> pd.DataFrame:
        """Differences and ratios between each parameter's conditions, or of `pairs` of labels."""
        return contrasts.table(self.idata["posterior"], self.model.parameters, pairs)

    @property
    def failures(self) -> Mapping[Any, str]:
        """The subjects who had to be left out of a group's fit, each with the reason."""
        return reversal.left_out(self.idata)

    @cached_property
    def problems(self) -> list[str]:
        """Every reason not to trust the fit."""
        diverging = self.idata["sample_stats"]["diverging"].to_numpy()
        missing = [not_fitted(*failure) for failure in self.failures.items()]
        return missing + verdict.problems(self._sampled, diverging, self.notes)

    @property
    def converged(self) -> bool:
        """Whether the chains agree, never diverged, and the likelihood passed its checks."""
        return not self.problems

    @property
    def verdict(self) -> str:
        return verdict.sentence(self.idata, self._sampled, self.problems)

    @property
    def remarks(self) -> list[str]:
        """What else a reader of the summary should know, a paragraph each."""
        return verdict.remarks(self, self.unconstrained())

    def unconstrained(self) -> pd.DataFrame:
        """The parameters that these data leave open or trade off, each with the finding."""
        return constraints.findings(self.idata, self.model.parameters)

    def sensitivity(self) -> pd.DataFrame:
        """Prior sensitivity by power-scaling: ArviZ's measure for `prior` and `likelihood`.

        `prior_pull` is about how far the prior has moved the mean, in posterior SDs.
        """
        return constraints.sensitivity(self.idata)

    @cached_property
    def _loo(self) -> pd.DataFrame:
        values = self.idata["log_likelihood"]["response"].to_numpy().reshape(-1, len(self.trials))
        efficiency = np.clip(np.nan_to_num(self._sampled["ess_bulk"].mean()) / len(values), 0.01, 1)
        table = loo.pointwise(values, efficiency).set_axis(self.trials.index)
        return table.assign(reliable=table["pareto_k"] <= loo.good_k(len(values)))

    def loo(self) -> pd.DataFrame:
        """Each trial's PSIS-LOO: `elpd` in nats, `p`, `pareto_k`, and if it is `reliable`."""
        return self._loo.copy()

    def maximum_likelihood(self) -> pd.Series:
        """The estimates that maximize the likelihood, then `log_likelihood`, `aic` and `bic`.

        AIC = 2k − 2 log L and BIC = k log n − 2 log L, for k unknowns and n trials.
        """
        notes = self.notes
        if notes.max_log_likelihood is None or notes.unknowns is None:
            raise ValueError(
                "This fit has no maximum likelihood: it has group terms, is of your own NumPyro"
                " model, or was saved without one. Compare by LOO."
            )
        scores = loo.information_criteria(
            notes.max_log_likelihood, notes.unknowns, len(self.trials)
        )
        return pd.Series({**(notes.ml_estimates or {}), **scores})

    def predict(self, trials: pd.DataFrame, draws: int = 400, **parameters: Any) -> pd.DataFrame:
        """Like the model's `predict`, averaged over `draws` from the posterior.

        A subject whom a hierarchical fit has not seen is drawn from the group. `parameters` are
        held at the values given.
        """
        return predictive.table(self, trials, draws, parameters)

    @cached_property
    def _replicated(self) -> Replications:
        return Replications.of(self, False)

    def replications(self, subject: Any = None, prior: bool = False) -> Replications:
        # A group's are asked for once per subject; a study's many separate fits keep none.
        everyone = (
            self._replicated if self.hierarchical and not prior else Replications.of(self, prior)
        )
        return everyone if subject is None else everyone.only(subject)

    def report(self) -> str:
        """One self-contained HTML page."""
        from .reports import fit_page

        return fit_page.page(
            self, self.checks(), self.loo(), self.summary("group"), self.summary("member")
        )

    def save(
        self, folder: str | PathLike[str], report: bool = True, overwrite: bool = False
    ) -> None:
        """Write `posterior.nc`, `summary.csv` and `report.html` into `folder`, draws first."""
        folders.save_one(Path(folder), self, report, overwrite)

    def _parts(self) -> list[Part]:
        return [self.verdict, self.summary("group"), *self.remarks, self.people]


class Fits(Displayed, dict[Any, Fit], Checked):
    """Separate fits, by subject. Their checks pool the subjects' trials."""

    failures: Mapping[Any, str] = MappingProxyType({})
    """The subjects who have no fit, each with the reason."""

    @property
    def converged(self) -> bool:
        """Whether every subject has a fit, and every fit converged."""
        return not self.failures and all(fit.converged for fit in self.values())

    def _each(self, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat({subject: table(fit) for subject, fit in self.items()}, names=["subject"])

    def summary(self, *levels: str) -> pd.DataFrame:
        """Every subject's summary, indexed by subject and parameter."""
        return self._each(lambda fit: fit.summary(*levels))

    def derive(self, **quantities: str | Callable[..., Any]) -> Fits:
        found = Fits({subject: fit.derive(**quantities) for subject, fit in self.items()})
        found.failures = self.failures
        return found

    def contrasts(self, pairs: Sequence[tuple[str, str]] | None = None) -> pd.DataFrame:
        return self._each(lambda fit: fit.contrasts(pairs))

    def unconstrained(self) -> pd.DataFrame:
        return self._each(Fit.unconstrained).droplevel(1).reset_index()

    def sensitivity(self) -> pd.DataFrame:
        return self._each(Fit.sensitivity)

    def maximum_likelihood(self) -> pd.DataFrame:
        return self._each(lambda fit: fit.maximum_likelihood().to_frame().T).droplevel(1)

    def predict(self, trials: pd.DataFrame, draws: int = 400, **parameters: Any) -> pd.DataFrame:
        """Each row, predicted by the fit of its `subject`."""
        trials, parameters = next(iter(self.values())).model.shown(trials, parameters)
        each = subjects(people.identified(trials))
        for subject in each.keys() - self.keys():
            raise ValueError(
                f"There is no fit of subject {subject!r}. Give a 'subject' column with these"
                f" labels: {', '.join(map(str, self))}."
            )
        parts = [
            self[s].predict(
                trials.iloc[rows], draws, **displays.on_rows(parameters, len(trials), rows)
            )
            for s, rows in each.items()
        ]
        found = pd.concat(parts).iloc[np.argsort(np.concatenate(list(each.values())))]
        if isinstance(next(iter(self.values())).model, Joint):
            return found
        return found.fillna(dict.fromkeys(found.columns.difference(trials.columns), 0.0))

    def replications(self, subject: Any = None, prior: bool = False) -> Replications:
        if subject is not None:
            return self[subject].replications(None, prior)
        return Replications.pooled([fit.replications(None, prior) for fit in self.values()])

    @property
    def people(self) -> str:
        """A sentence on which column told the subjects apart."""
        first = next(iter(self.values()))
        return first.notes.people or people.account(pd.DataFrame({"subject": list(self)}))

    def _parts(self) -> list[Part]:
        doubts = [f"Subject {s}: {fit.verdict}" for s, fit in self.items() if not fit.converged]
        doubts += [not_fitted(*failure) for failure in self.failures.items()]
        if not self:
            return [*doubts, "There are no fits."]
        return ["\n".join(doubts) or "Every fit converged.", self.summary("group"), self.people]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in ("idata", "report", "verdict", "problems", "notes", "loo"):
            example = next(iter(self), None)
            raise AttributeError(
                f"Subjects are fitted one by one. Pick one: fit[{example!r}].{name}"
            )
        raise AttributeError(name)

    def save(
        self, folder: str | PathLike[str], report: bool = True, overwrite: bool = False
    ) -> None:
        """Save each fit in a subfolder named after its subject, and one `summary.csv` of all."""
        if not self:
            raise ValueError("There are no fits to save.")
        batch = folders.Batch(Path(folder), [*self, *self.failures], overwrite)
        batch.start()
        # All the draws are safe before the first plot is made.
        for subject, fit in self.items():
            batch.keep(subject, fit, report=False)
        batch.finish({subject: fit.summary() for subject, fit in self.items()}, self.failures)
        for subject, fit in self.items():
            folders.complete(batch.folders[subject], fit, report)
