"""One fit's worth of work: a candidate on one subject's trials, or on a whole group's."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data import counts, people
from ..data.reader import APART
from ..models import Observer, binding, columns, units
from ..models.compiling import in_double
from ..models.program import is_packaged
from ..models.table import Displays, check_size, on_rows
from .candidates import Candidate
from .formulas import as_in_table, names_in, pools_subjects, with_aliases
from .problem import Problem
from .quantities import Quantities
from .specification import Specification, specify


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
    people: str = ""
    """A sentence on how the subjects were told apart."""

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
    if (apart := trials.attrs.get(APART)) in trials and trials[apart].nunique() > 1:
        raise ValueError(
            f"These trials mix {trials[apart].nunique()} values of '{apart}', each with a model"
            f" of its own. Pick one, as in --select {apart}={trials[apart].iloc[0]}."
        )
    terms = {name: as_in_table(text, trials) for name, text in candidate.terms.items()}
    priors = {
        name + colon + as_in_table(term, trials): prior
        for key, prior in candidate.priors.items()
        for name, colon, term in [key.partition(":")]
    }
    definition, in_formulas = candidate.model.definition, names_in(terms.values())
    read = {*definition.columns, *definition.setup.world.stimulus}
    trials = _with_people(with_aliases(trials, in_formulas), read, in_formulas)
    if question := counts.question(trials, read | in_formulas):
        raise ValueError(question)
    answered = np.ones(len(trials), bool)
    if responses or "response" in trials:
        answered = columns.filled(trials, "response", blanks=True).notna().to_numpy()
        answered = answered | (not responses and not answered.any())
    each = subjects(trials, answered)
    silent = [subject for subject, rows in each.items() if not answered[rows].any()]
    if len(silent) == len(each):
        raise ValueError(
            "The trials have no responses. Name their column (--column response=YOURS)."
        )
    if silent:
        condition = "subject!=" + ",".join(f'"{s}"' if "," in str(s) else str(s) for s in silent)
        raise ValueError(
            f"Subject {silent[0]} has no responses. Leave those trials out, with --select"
            f" {shlex.quote(condition)} (select= in read_trials)."
        )
    if pools_subjects(terms) or (len(each) > 1 and _names_subjects(trials, in_formulas)):
        each = {None: np.arange(len(trials))}
    jobs, account = [], people.account(trials)
    for subject, rows in each.items():
        kept = rows[answered[rows]]
        own = on_rows(candidate.fixed, len(trials), kept), subject, trials.iloc[kept]
        job = Job(candidate.model, terms, priors, *own, len(rows) - len(kept), account)
        jobs.append(job.checked(responses))
    return jobs


def _with_people(trials: pd.DataFrame, read: set[str], in_formulas: set[str]) -> pd.DataFrame:
    """A column that the model reads is no subject. One in a formula raises no question."""
    asks = "subject" not in trials and people.find(trials, read).question
    return people.identified(trials, read | in_formulas if asks else read)


def _names_subjects(trials: pd.DataFrame, names: set[str]) -> bool:
    """Whether one of these is the subject under the file's own name, as in (1 | participant)."""
    own = [name for name in names - {"subject"} if name in trials and people.may_name(name)]
    return any(people.same_people(trials[name], trials["subject"]) for name in own)


def subjects(trials: pd.DataFrame, answered: np.ndarray | None = None) -> dict[Any, np.ndarray]:
    """Each subject's rows, in order of first appearance. Without the column there is one, None.

    Rows that are not `answered`, such as instructions, need name no subject.
    """
    if "subject" not in trials:
        return {None: np.arange(len(trials))}
    columns.filled(trials if answered is None else trials[answered], "subject")
    codes, labels = pd.factorize(trials["subject"])
    rows = pd.Series(codes).groupby(codes).indices
    return {label: rows[code] for code, label in enumerate(labels.tolist())}
