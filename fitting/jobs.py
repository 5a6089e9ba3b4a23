"""One fit's worth of work: a candidate on one subject's trials, or on a whole group's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..models import Observer, binding, columns, units
from ..models.compiling import in_double
from ..models.program import is_packaged
from ..models.table import Displays, check_size
from .candidates import Candidate
from .formulas import pools_subjects
from .problem import Problem
from .quantities import Quantities
from .specification import Specification, specify

_OTHER_NAMES = ["participant", "participant_id", "subject_id", "subj", "Subject"]


@dataclass(frozen=True, eq=False)
class Job:
    model: Observer
    terms: Mapping[str, str]
    priors: Mapping[str, Any]
    fixed: Mapping[str, Any]
    subject: Any
    """None for a whole group, or if the trials name no one."""
    trials: pd.DataFrame
    missed: int

    @cached_property
    @in_double
    def displays(self) -> Displays:
        return self.model.displays(self.trials)

    @cached_property
    def response(self) -> np.ndarray:
        return self.model.coding.read(self.displays)

    @cached_property
    @in_double
    def specification(self) -> Specification:
        return specify(self.model, self.displays, self.terms, self.priors, self.fixed)

    def checked(self, responses: bool) -> "Job":
        """Read everything now, so that a mistake shows before any fit has started."""
        _ = self.response if responses else self.displays
        units.check_turns(self.model.definition, self.trials)
        self.model.check(self.trials)
        _ = self.specification
        return self

    @in_double
    def problem(self, response: np.ndarray | None = None) -> Problem:
        """With the trials' own responses, unless simulated ones are given."""
        specification = self.specification
        return Problem(
            binding.experiment(
                self.model, self.displays, specification.index, specification.unknowns.fixed
            ),
            Quantities(specification.unknowns, specification.layouts),
            self.response if response is None else response,
            not in_zoo(self.model),
        )


def in_zoo(model: Observer) -> bool:
    """Whether the model is the package's own, with no function of the user's in it."""
    parts = [type(model), model.definition.setup.world.program.function]
    return all(map(is_packaged, parts)) and not any(map(callable, model.arguments.values()))


@in_double
def plan(candidate: Candidate, trials: pd.DataFrame, responses: bool = True) -> list[Job]:
    """A job for each subject, or one for all if a group term joins them. Checks all input."""
    check_size(trials)
    if (apart := trials.attrs.get("observerzoo_apart")) in trials and trials[apart].nunique() > 1:
        raise ValueError(
            f"These trials mix {trials[apart].nunique()} values of '{apart}', each with a model"
            f" of its own. Pick one, as in --select {apart}={trials[apart].iloc[0]}."
        )
    answered = np.ones(len(trials), bool)
    if responses or "response" in trials:
        answered = columns.filled(trials, "response", blanks=True).notna().to_numpy()
        answered = answered | (not responses and not answered.any())
    terms, jobs = candidate.terms, []
    each = subjects(trials, answered)
    for subject, rows in each.items():
        if not answered[rows].any():
            whose = "The trials have" if subject is None else f"Subject {subject} has"
            raise ValueError(f"{whose} no responses. Leave those trials out.")
    for subject, rows in (
        {None: np.arange(len(trials))} if pools_subjects(terms) else each
    ).items():
        kept = rows[answered[rows]]
        fixed = {
            name: np.asarray(value)[kept] if np.shape(value)[:1] == (len(trials),) else value
            for name, value in candidate.fixed.items()
        }
        missed = len(rows) - len(kept)
        job = Job(
            candidate.model, terms, candidate.priors, fixed, subject, trials.iloc[kept], missed
        )
        jobs.append(job.checked(responses))
    return jobs


def subjects(trials: pd.DataFrame, answered: np.ndarray | None = None) -> dict[Any, np.ndarray]:
    """Each subject's rows, in order of first appearance. Without the column there is one, None.

    Rows that are not `answered`, such as instructions, need name no subject.
    """
    if "subject" not in trials:
        for name in trials.columns.intersection(_OTHER_NAMES):
            if trials[name].nunique() > 1:
                raise ValueError(
                    f"The column '{name}' seems to name several subjects. Rename it to 'subject' to"
                    " fit them one by one, or remove it to pool them."
                )
        return {None: np.arange(len(trials))}
    columns.filled(trials if answered is None else trials[answered], "subject")
    codes, labels = pd.factorize(trials["subject"])
    rows = pd.Series(codes).groupby(codes).indices
    return {label: rows[code] for code, label in enumerate(labels.tolist())}
