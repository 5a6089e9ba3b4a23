"""Catch a reversed response coding, which would otherwise be fitted as a subject at chance."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data import recoding
from ...models import Integral, Joint, design, displays
from ..jobs import Job, subjects

if TYPE_CHECKING:
    import xarray as xr

_AGAINST = -3.5
"""Standard errors. A subject who guesses gets this far once in 4,000 fits."""
_DRAWS = 12
_LEFT_OUT = "observerzoo_left_out"


class Direction(NamedTuple):
    """Whether a subject's choices follow the stimuli."""

    agreement: float
    """Of a subject's choices with those of a typical observer, in standard errors."""
    reversed: bool
    """Whether they run against the stimuli for every plausible observer."""


def directions(job: Job, integral: Integral) -> dict[tuple[Any, str], Direction]:
    """By subject and task, for the tasks whose response is one of two choices."""
    experimenter, found = job.experimenter, dict[tuple[Any, str], Direction]()
    tasks = [task for task in job.likelihood.tasks if task.response.by_criteria]
    if not tasks:
        return found
    draws = experimenter.unknowns.draw(np.random.default_rng(0), 200)
    points = experimenter.each(np.vstack([draws[:_DRAWS], np.median(draws, axis=0)]))
    expected = cache(lambda number: integral.mean_choices(points[number]))
    for task in tasks:
        each, rows = subjects(job.trials.iloc[task.rows]), task.rows
        conditions = [i for i in task.share(experimenter.index)[0].values() if i.ndim == 1]
        trials = each, task.displays.set_size, conditions, integral.responses[rows]
        own = _in_task(*trials, lambda number, rows=rows: expected(number)[rows])
        found.update(zip([(subject, task.name) for subject in each], own, strict=True))
    return found


def _in_task(
    each: Mapping[Any, np.ndarray],
    set_size: np.ndarray,
    conditions: list[np.ndarray],
    response: np.ndarray,
    choices: Callable[..., np.ndarray],
) -> list[Direction]:
    """`choices` gives the expected responses at a draw from the prior, or for −1 at its median."""
    subject = np.zeros(len(response), int)
    for number, rows in enumerate(each.values()):
        subject[rows] = number
    cell = design.distinct_rows([subject, set_size, *conditions])[1]
    if np.bincount(cell).mean() < 5:
        cell = design.distinct_rows([subject, set_size])[1]

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(cell, values) / np.bincount(cell))[cell]

    def agreement(number: int) -> np.ndarray:
        """Within conditions, the covariance of expected and given responses over its SE."""
        expected, given = centred(choices(number)), centred(1.0 * response)
        variance = (np.bincount(cell, given**2) / np.maximum(np.bincount(cell) - 1, 1))[cell]
        error = np.sqrt(np.bincount(subject, variance * expected**2))
        return np.nan_to_num(np.bincount(subject, expected * given) / (error + 1e-6))

    typical = agreement(-1)
    if (reversed_ := typical < _AGAINST).any():
        # A program may leave the direction to a parameter.
        reversed_ &= np.max([agreement(number) for number in range(_DRAWS)], axis=0) < 2
    return list(map(Direction, typical, reversed_, strict=True))


def refusals(found: Mapping[tuple[Any, str], Direction], job: Job, others: bool) -> dict[Any, str]:
    """What to tell each reversed subject's experimenter. If everyone is reversed, it is an error.

    `others` says that the table has more subjects than were looked at.
    """
    advice = {}
    for name in dict.fromkeys(task for _, task in found):
        own = {subject: one for (subject, task), one in found.items() if task == name}
        odd = [subject for subject, one in own.items() if one.reversed]
        rest = [one.agreement for one in own.values() if not one.reversed]
        # Subjects with few trials may show a reversal only when they are taken together.
        if odd and not others and (not rest or sum(rest) / np.sqrt(len(rest)) < _AGAINST):
            whose = f" of subject {', '.join(map(str, own))}" * (None not in own)
            raise ValueError(_for_everyone(job, name, whose))
        for subject in odd:
            whose, remedy = (
                f" of subject {subject} in the task '{name}'",
                "Recode or leave them out.",
            )
            advice[subject] = f"{_finding(whose)} {remedy}" if name else _advice(subject)
    return advice


def _for_everyone(job: Job, task: str, whose: str) -> str:
    if isinstance(job.model, Joint):
        swap = f"{job.model.by}={recoding.quoted(task)}"
        return (
            f"{_finding(f'{whose} in the task {task!r}')} Add --swap {shlex.quote(swap)}"
            f" (swap={swap!r} in read_trials), or check the order of the model's classes."
        )
    first, second = job.likelihood.tasks[0].response.values  # type: ignore[attr-defined]
    coding = f"{first}={second},{second}={first}"
    return (
        f"{_finding(whose)} Add --coding {coding} (coding='{coding}' in read_trials); or if you"
        " gave the responses a coding already, exchange its two meanings. Or check the order of the"
        " model's classes."
    )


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
    return replace(job, trials=job.trials[kept], fixed=displays.on_rows(job.fixed, len(kept), kept))


def note_left_out(tree: xr.DataTree, reasons: Mapping[Any, str]) -> None:
    if reasons:
        tree.attrs[_LEFT_OUT] = json.dumps(list(reasons.items()), default=str)


def left_out(tree: xr.DataTree) -> dict[Any, str]:
    """The subjects whom a group's fit does not hold, each with the reason."""
    return dict(json.loads(tree.attrs.get(_LEFT_OUT, "[]")))
