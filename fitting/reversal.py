"""Catch a reversed response coding, which would otherwise be fitted as a subject at chance."""

import json
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..models import Observer
from ..models.design import distinct_rows
from ..models.table import on_rows
from .jobs import Job, subjects
from .problem import Evaluator, Problem

if TYPE_CHECKING:
    import xarray as xr

_AGAINST = -3.5
"""Standard errors. A subject who guesses gets this far once in 4,000 fits."""
_DRAWS = 12
_LEFT_OUT = "observerzoo_left_out"


class Direction(NamedTuple):
    agreement: float
    """Of a subject's choices with those of a typical observer, in standard errors."""
    reversed: bool
    """Whether they run against the stimuli for every plausible observer."""


def directions(problem: Problem, exact: Evaluator, trials: pd.DataFrame) -> dict[Any, Direction]:
    """By subject; empty unless the response is one of two choices."""
    design = problem.experiment.design
    if problem.experiment.setup.mind.report != "choice":
        return {}
    each, subject = subjects(trials), np.zeros(len(trials), int)
    for number, rows in enumerate(each.values()):
        subject[rows] = number
    conditions = [i for n, i in design.index.items() if i.ndim == 1 and n in problem.reference]
    cell = distinct_rows([subject, design.set_size, *conditions])[1]
    if np.bincount(cell).mean() < 5:
        cell = distinct_rows([subject, design.set_size])[1]

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(cell, values) / np.bincount(cell))[cell]

    def agreement(y: np.ndarray) -> np.ndarray:
        """Within conditions, the covariance of expected and given responses over its SE."""
        chances = exact.pointwise(problem.quantities.each(y[None])[0]).check
        expected = centred(chances @ np.arange(chances.shape[1]))
        given = centred(1.0 * problem.response)
        variance = (np.bincount(cell, given**2) / np.maximum(np.bincount(cell) - 1, 1))[cell]
        error = np.sqrt(np.bincount(subject, variance * expected**2))
        return np.nan_to_num(np.bincount(subject, expected * given) / (error + 1e-6))

    draws = problem.unknowns.draw(np.random.default_rng(0), 200)
    typical = agreement(np.median(draws, axis=0))
    if (reversed_ := typical < _AGAINST).any():
        # A program may leave the direction to a parameter.
        reversed_ &= np.max([agreement(y) for y in draws[:_DRAWS]], axis=0) < 2
    return dict(zip(each, map(Direction, typical, reversed_), strict=True))


def refusals(found: Mapping[Any, Direction], model: Observer, others: bool) -> dict[Any, str]:
    """What to tell each reversed subject's experimenter. If everyone is reversed, it is an error.

    `others` says that the table has more subjects than were looked at.
    """
    odd = [subject for subject, one in found.items() if one.reversed]
    rest = [one.agreement for one in found.values() if not one.reversed]
    # Subjects with few trials may show a reversal only when they are taken together.
    if odd and not others and (not rest or sum(rest) / np.sqrt(len(rest)) < _AGAINST):
        first, second = model.coding.values
        coding = f"{first}={second},{second}={first}"
        whose = f" of subject {', '.join(map(str, found))}" * (None not in found)
        raise ValueError(
            f"{_finding(whose)} Add --coding {coding} (coding='{coding}' in read_trials); or if"
            " you gave the responses a coding already, exchange its two meanings. Or check the"
            " order of the model's classes."
        )
    return {subject: _advice(subject) for subject in odd}


def _finding(whose: str) -> str:
    return (
        f"The responses{whose} run against the stimuli, far below chance, so their coding looks"
        " reversed."
    )


def _advice(subject: Any) -> str:
    label = str(int(subject) if isinstance(subject, float) and subject % 1 == 0 else subject)
    label = label if re.fullmatch(r"[\w.-]+", label) else f'"{label}"'
    swap, select = f"subject={label}", f"subject!={label}"
    return (
        f"{_finding(f' of subject {subject}')} Swap that subject's alone with --swap"
        f" {shlex.quote(swap)}, or leave them out with --select {shlex.quote(select)} (in"
        f" read_trials or a study file, swap={swap!r} or select={select!r})."
    )


def without(job: Job, left_out: Collection[Any]) -> Job:
    """A group's job without some of its subjects."""
    if not left_out:
        return job
    kept = ~job.trials["subject"].astype(str).isin(list(map(str, left_out))).to_numpy()
    return replace(job, trials=job.trials[kept], fixed=on_rows(job.fixed, len(kept), kept))


def note_left_out(tree: "xr.DataTree", reasons: Mapping[Any, str]) -> None:
    if reasons:
        tree.attrs[_LEFT_OUT] = json.dumps(list(reasons.items()), default=str)


def left_out(tree: "xr.DataTree") -> dict[Any, str]:
    """The subjects whom a group's fit does not hold, each with the reason."""
    return dict(json.loads(tree.attrs.get(_LEFT_OUT, "[]")))
