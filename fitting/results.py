"""The result of a fit, for one subject or several."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..models import Observer
from . import checks, storage, verdict
from .record import Notes

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """One subject's posterior."""

    idata: "xr.DataTree"
    """ArviZ's groups. The coordinate `trial` holds the row labels of `trials`."""
    model: Observer
    trials: pd.DataFrame
    """The trials that were fitted: all but those without a response."""

    @cached_property
    def notes(self) -> Notes:
        """How the fit was made: settings, priors, seed, numerical error and library versions."""
        return Notes.read(self.idata)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return verdict.summary(self.idata)

    def summary(self) -> pd.DataFrame:
        """Each parameter in each condition, in natural units, with its diagnostics."""
        return self._summary.copy()

    @property
    def problems(self) -> list[str]:
        """Every reason not to trust the fit."""
        return verdict.problems(self.idata, self._summary, self.notes)

    @property
    def converged(self) -> bool:
        """Whether the chains agree, never diverged, and the likelihood passed its checks."""
        return not self.problems

    @property
    def verdict(self) -> str:
        return verdict.sentence(self.idata, self._summary, self.problems)

    def checks(self) -> pd.DataFrame:
        """Posterior predictive checks: statistics of the data, with the model's 95% bands."""
        return checks.table(self.model, self.trials, self.idata, self.notes.conditions)

    def plot_checks(self) -> "Figure":
        """`checks` as a Matplotlib figure: the data as points, the model as bands."""
        from . import plots  # Matplotlib is slow to import

        return plots.checks(self.checks())

    def report(self) -> str:
        """One self-contained HTML page."""
        from . import report

        return report.page(self)

    def save(
        self, folder: str | PathLike[str], report: bool = True, overwrite: bool = False
    ) -> None:
        """Write `posterior.nc`, `summary.csv` and `report.html` into `folder`, draws first."""
        folder = Path(folder)
        storage.claim(folder, overwrite)
        storage.write_tree(folder / storage.POSTERIOR, self)
        # A report of an earlier fit must not sit beside these draws.
        (folder / storage.REPORT).unlink(missing_ok=True)
        storage.write_table(folder / storage.SUMMARY, self._summary.reset_index())
        if report:
            storage.write_text(folder / storage.REPORT, self.report())

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{as_text(self._summary)}"


def as_text(summary: pd.DataFrame) -> str:
    formats = {"ess_bulk": "{:.0f}".format, "ess_tail": "{:.0f}".format, "r_hat": "{:.3f}".format}
    return summary.to_string(formatters=formats, float_format="{:.3g}".format, index_names=False)


class Fits(dict[Any, Fit]):
    """Separate fits, by subject."""

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.values())

    def summary(self) -> pd.DataFrame:
        """Every subject's summary, indexed by subject and parameter."""
        return pd.concat(
            {subject: fit.summary() for subject, fit in self.items()}, names=["subject"]
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in ("idata", "checks", "plot_checks", "report", "verdict", "problems", "notes"):
            example = next(iter(self), None)
            raise AttributeError(
                f"Subjects are fitted one by one. Pick one: fit[{example!r}].{name}"
            )
        raise AttributeError(name)

    def save(
        self, folder: str | PathLike[str], report: bool = True, overwrite: bool = False
    ) -> None:
        """Save each fit in a subfolder named after its subject, and one `summary.csv` of all."""
        folder = Path(folder)
        storage.claim(folder, overwrite)
        for subject, own in storage.subject_folders(folder, list(self)).items():
            self[subject].save(own, report, overwrite)
        storage.write_table(folder / storage.SUMMARY, self.summary().reset_index())
