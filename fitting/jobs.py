"""One fit's worth of work: a candidate on one subject's trials, or on a whole group's."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..data import counts, people, recoding
from ..data.reader import APART
from ..models import Integral, Likelihood, Model, columns, compiling, displays
from .candidates import Candidate
from .regression.derived import Derived, with_derived
from .regression.experimenter import Experimenter
from .regression.formulas import as_in_table, names_in, pools_subjects, with_aliases
from .regression.program import OwnProgram
from .regression.regression import Regression
from .regression.variables import dataset


@dataclass(frozen=True, eq=False)
class Job:
    """What is to be fitted, on which trials. It is plain data until it is asked for more."""

    model: Model
    terms: Mapping[str, str]
    priors: Mapping[str, Any]
    fixed: Mapping[str, Any]
    subject: Any
    """None for a whole group, or if the trials name no one."""
    trials: pd.DataFrame
    missed: int
    people: str = ""
    """A sentence on how the subjects were told apart."""
    derived: Derived = field(default_factory=dict)
    program: OwnProgram | None = None
    """A NumPyro model of the user's, which takes the place of the formulas."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood(self.trials)

    @cached_property
    @compiling.in_double
    def experimenter(self) -> Experimenter:
        return self.program or Regression(self.likelihood, self.terms, self.priors, self.fixed)

    @cached_property
    @compiling.in_double
    def derived_example(self) -> list[np.ndarray]:
        """The derived quantities at a few draws from the prior."""
        if not self.derived:
            return []
        y = self.experimenter.unknowns.draw(np.random.default_rng(0), 4)[None]
        found = with_derived(dataset(self.experimenter.variables(y)), self.derived, self.fixed)
        return [found[name].to_numpy() for name in self.derived]

    def checked(self, responses: bool) -> Job:
        """Read everything now, so that a mistake shows before any fit has started."""
        _ = (
            self.likelihood.responses if responses else None,
            self.experimenter,
            self.derived_example,
        )
        return self

    def integral(self, responses: bool = True) -> Integral:
        return self.likelihood.integral(
            self.experimenter.index, self.experimenter.fixed, None, responses
        )


def plan_program(
    function: Callable[..., Any], trials: pd.DataFrame | None, derived: Derived
) -> Job:
    """The one job for a NumPyro model of the user's."""
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"{function!r} is not a model. Make one first, as in models.Estimation().")
    program = OwnProgram(partial(function, *[trials] * (trials is not None)))
    likelihood = program.likelihood
    fitted, missed = likelihood.trials, int(np.sum(~likelihood.answered))
    subject = next(iter(each)) if len(each := subjects(fitted)) == 1 else None
    job = Job(
        likelihood.model,
        {},
        {},
        {},
        subject,
        fitted,
        missed,
        people.account(fitted),
        derived,
        program,
    )
    return job.checked(responses=True)


@compiling.in_double
def plan(candidate: Candidate, trials: Any, responses: bool = True) -> list[Job]:
    """A job for each subject, or one for all if a group term joins them. Checks all input."""
    displays.check_size(trials)
    read, apart = candidate.model.reads, trials.attrs.get(APART)
    if apart in trials and apart not in read and trials[apart].nunique() > 1:
        raise ValueError(
            f"These trials mix {trials[apart].nunique()} values of '{apart}', each with a model"
            f" of its own. Pick one, as in --select {apart}={trials[apart].iloc[0]},"
            " or fit a models.Joint."
        )
    terms = {name: as_in_table(text, trials) for name, text in candidate.terms.items()}
    priors = {
        name + colon + as_in_table(term, trials): prior
        for key, prior in candidate.priors.items()
        for name, colon, term in [key.partition(":")]
    }
    in_formulas = names_in(terms.values())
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
        condition = "subject!=" + ",".join(recoding.quoted(str(s)) for s in silent)
        raise ValueError(
            f"Subject {silent[0]} has no responses. Leave those trials out, with --select"
            f" {shlex.quote(condition)} (select= in read_trials)."
        )
    if pools_subjects(terms) or (len(each) > 1 and _names_subjects(trials, in_formulas)):
        each = {None: np.arange(len(trials))}
    jobs, account = [], people.account(trials)
    for subject, rows in each.items():
        kept = rows[answered[rows]]
        own = displays.on_rows(candidate.fixed, len(trials), kept), subject, trials.iloc[kept]
        job = Job(
            candidate.model, terms, priors, *own, len(rows) - len(kept), account, candidate.derived
        )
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
