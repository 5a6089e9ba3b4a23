"""All that a study found, as tables, figures and a report."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..candidates import Candidate
from ..diagnostics.replications import function_name
from ..display import Displayed, Part
from ..jobs import subjects
from ..results import Fit, Fits
from ..storage import disk
from . import methods
from .comparison import EVERYONE, Comparison, compare
from .recovered import Recovery

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN_MODELS = 8
_MOST_DRAWN_SUBJECTS = 24


@dataclass(frozen=True, repr=False, eq=False)
class Study(Displayed):
    """The fits of several models to the same trials, with their comparison and any recovery."""

    candidates: Mapping[str, Candidate]
    fits: Mapping[str, Fit | Fits]
    """By model."""
    failures: Mapping[tuple[str, Any], str] = field(default_factory=dict)
    """Why a (model, subject) has no fit."""
    prior_checks: bool = False
    statistics: list[Callable[[pd.DataFrame], Any]] = field(default_factory=list)
    recovery: Recovery | None = None
    calibration: Recovery | None = None

    def each(self) -> Iterator[tuple[str, Any, Fit]]:
        """(model, subject, fit) for every fit."""
        for name, fits in self.fits.items():
            for fit in fits.values() if isinstance(fits, Fits) else [fits]:
                yield name, fit.notes.subject or EVERYONE, fit

    @cached_property
    def comparison(self) -> Comparison | None:
        """Over the subjects that every model with any fit was fitted to. None if there are none."""
        lost = {subject for name, subject in self.failures if name in self.fits}
        fits = {
            name: Fits({s: f for s, f in own.items() if s not in lost})
            if isinstance(own, Fits)
            else own
            for name, own in self.fits.items()
            # A subject cannot be taken out of a group's fit afterwards.
            if isinstance(own, Fits) or lost <= own.failures.keys()
        }
        if not fits or not all(fits.values()):
            return None
        return compare(fits, {name: self.candidates[name].factors for name in fits})

    @property
    def trustworthy(self) -> bool:
        """Whether every fit of the real data ended and converged, and any ranks are uniform."""
        simulated = [r for r in (self.recovery, self.calibration) if r]
        return (
            not self.failures
            and all(fit.converged for *_, fit in self.each())
            and all(r.fits["failure"].isna().all() for r in simulated)
            and all(r.calibration()["uniform"].all() for r in simulated if r.from_prior)
        )

    @property
    def people(self) -> str:
        """A sentence on which column told the subjects apart, or that there was one person."""
        simulated = [one.people for one in (self.recovery, self.calibration) if one]
        return next(iter([*(fits.people for fits in self.fits.values()), *simulated]), "")

    @property
    def problems(self) -> list[str]:
        found = [
            f"{name} failed{f' for subject {subject}' * (subject is not None)}: {reason}"
            for (name, subject), reason in self.failures.items()
        ]
        if found and self.comparison:
            found.append("The comparison leaves out what has no complete set of fits.")
        for part in (self.comparison, self.recovery, self.calibration):
            found += part.problems if part else []
        return found

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under the name of its CSV file."""
        found = {}
        if comparison := self.comparison:
            found = {"comparison": comparison.table(), "factors": comparison.importance()}
            if comparison.by_subject["aic"].notna().all():
                found |= {f"comparison_{c}": comparison.table(c) for c in ("aic", "bic")}
                found["maximum_likelihood"] = self._stacked(
                    lambda fit: fit.maximum_likelihood().rename_axis("quantity").to_frame("value")
                )
            found |= {"scores": comparison.by_subject, "checks": comparison.checks()}
            everyone = self._subjects if len(self._subjects) > 1 else []
            if everyone:
                each = {str(subject): comparison.checks(subject) for subject in everyone}
                found["subject_checks"] = pd.concat(each, names=["subject"]).droplevel(1)
            if self.prior_checks:
                found["prior_checks"] = comparison.checks(prior=True)
            if self.statistics:
                found["statistics"] = self._own_checks(comparison, everyone)
        if self.fits:
            found |= {
                "parameters": self._stacked(Fit.summary),
                "contrasts": self._stacked(Fit.contrasts),
                "unconstrained": self._stacked(lambda f: f.unconstrained().set_index("parameter")),
                "fits": self._stacked(_outcome).droplevel(2),
            }
            if all("log_prior" in fit.idata.children for *_, fit in self.each()):
                found["sensitivity"] = self._stacked(Fit.sensitivity)
        if self.calibration:
            found |= {f"prior_{n}": t for n, t in self.calibration.tables().items()}
            found["calibration"] = found.pop("prior_calibration")
        found |= self.recovery.tables() if self.recovery else {}
        return {name: table for name, table in found.items() if len(table)}

    @cached_property
    def _subjects(self) -> list[Any]:
        assert self.comparison is not None
        first = next(iter(self.comparison.fits.values()))
        return list(first if isinstance(first, Fits) else subjects(first.trials))

    def _stacked(self, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        parts = {(name, subject): table(fit) for name, subject, fit in self.each()}
        filled = {key: part for key, part in parts.items() if len(part)}
        return pd.concat(filled, names=["model", "subject"]) if filled else pd.DataFrame()

    def _own_checks(self, comparison: Comparison, everyone: list[Any]) -> pd.DataFrame:
        parts = {}
        for name, fit in comparison.fits.items():
            for subject in [None, *everyone]:
                replications = fit.replications(subject)
                for function in self.statistics:
                    table = replications.statistic(function)
                    key = (
                        name,
                        str(EVERYONE if subject is None else subject),
                        function_name(function),
                    )
                    parts[key] = table.set_axis(table.index.to_flat_index().map(str))
        return pd.concat(parts, names=["model", "subject", "statistic", "part"])

    def figures(self) -> dict[str, Figure]:
        """Every figure, under the name of its SVG file."""
        from ..reports import plots, study_plots  # Matplotlib is slow to import

        found, tables = {}, self.tables
        if comparison := self.comparison:
            ranked = list(tables["comparison"].index[:_MOST_DRAWN_MODELS])
            if len(ranked) > 1:
                found["comparison"] = comparison.plot()
            for name in ("checks", "prior_checks"):
                if name in tables:
                    rows = tables[name].set_index("model").loc[ranked].reset_index()
                    found[name] = plots.checks(rows, rows="model")
            for name in ranked:
                found[f"parameters {name}"] = study_plots.parameters(_by_subject(self.fits[name]))
            if "subject_checks" in tables:
                table = tables["subject_checks"].reset_index()
                table = table[
                    table["subject"].isin(table["subject"].unique()[:_MOST_DRAWN_SUBJECTS])
                ]
                for name in ranked:
                    found[f"subjects {name}"] = study_plots.subjects(table[table["model"] == name])
        if self.calibration:
            drawn = self.calibration.figures().items()
            found |= {name: figure for name, figure in drawn if name.startswith("calibration")}
        return found | (self.recovery.figures() if self.recovery else {})

    def methods(self) -> str:
        """A paragraph for a paper, from the models, priors, sampler and versions actually used."""
        return methods.paragraph(self)

    def save(self, folder: str | PathLike[str], report: bool = True) -> None:
        """Write `tables/`, `methods.txt`, and with `report` also `figures/` and `report.html`."""
        from ..reports import study_page
        from . import study_folder

        study_folder.claim(folder := Path(folder), overwrite=False)
        tables = {
            name: disk.as_csv(t.reset_index(drop=t.index.names == [None]))
            for name, t in self.tables.items()
        }
        drawings = {n: study_page.vector(f) for n, f in self.figures().items()} if report else {}
        page = {disk.REPORT: study_page.page(self, drawings)} if report else {}
        files = {"methods.txt": self.methods() + "\n", **page}
        for part, texts, ending in (("tables", tables, "csv"), ("figures", drawings, "svg")):
            names = disk.subfolders(Path(part), list(texts))
            files |= {f"{names[name].as_posix()}.{ending}": text for name, text in texts.items()}
        study_folder.replace_outputs(folder, files)

    def _parts(self) -> list[Part]:
        parts = [*(self.comparison._parts() if self.comparison else ())]
        parts += self.recovery._parts() if self.recovery else []
        parts += [self.calibration.calibration()] if self.calibration else []
        said = [part for part in parts if isinstance(part, str)]
        return [
            *parts,
            *(text for text in (*self.problems, self.people) if text and text not in said),
        ]


def _by_subject(fits: Fit | Fits) -> pd.DataFrame:
    if isinstance(fits, Fits):
        return fits.summary("group").reset_index()
    if len(members := fits.summary("member")):
        return members.reset_index()
    return fits.summary("group").reset_index().assign(subject=fits.notes.subject or "")


def _outcome(fit: Fit) -> pd.DataFrame:
    counts = {"trials": len(fit.trials), "missed_trials": fit.notes.missed_trials}
    return pd.DataFrame([counts | {"verdict": fit.verdict}])
