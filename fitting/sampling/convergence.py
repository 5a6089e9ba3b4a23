"""Sample until the diagnostics say that the draws can be trusted, or until the cap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..diagnostics.convergence import LEAST_ESS, Diagnostics
from ..history import CAUSES, Setback
from ..progress import Progress
from .chains import Chains

_ACCEPTANCE = (0.9, 0.96, 0.98, 0.99, 0.995)
_JUMPING_ACCEPTANCE = 0.75
_DIVERGED, _CRAWL = "divergence", "slow_mixing"
_LEAST_YIELD = 0.06
"""Effective draws per draw."""
_FIRST_DRAWS = 800
_STRIDE = 50


class Goal(NamedTuple):
    """From where to sample, and for how long."""

    seed: int = 0
    chains: int = 4
    max_draws: int = 5000
    ess: int = LEAST_ESS

    @classmethod
    def checked(cls, *values: int, **named: int) -> Goal:
        goal = cls(*values, **named)
        for name, value, least in zip(cls._fields, goal, (0, 2, 20, LEAST_ESS), strict=True):
            if not isinstance(value, int | np.integer) or value < least:
                raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        return cls(*map(int, goal))


def warm_up(chains: Chains) -> None:
    chains.warm_up(_JUMPING_ACCEPTANCE if chains.jumping else _ACCEPTANCE[0])


def sample(
    chains: Chains,
    reported: Callable[[np.ndarray], np.ndarray],
    goal: Goal,
    progress: Progress,
    history: list[Setback],
    least: int = 0,
) -> None:
    """Run `chains` to convergence of the `reported` quantities, or to the cap on draws.

    If they diverge or crawl, the draws are discarded and sampling starts again, four times at
    most: first with smaller steps, then with jumps between the transitions. Each restart is added
    to `history`. Each chain gets `least` draws or more, whatever the cap.
    """
    length = max(least, min(goal.max_draws, max(100, _FIRST_DRAWS // chains.count)))
    while trouble := _attempt(chains, reported, goal, progress, length):
        chains.restarts += 1
        progress.tell(f"{CAUSES[trouble].capitalize()}: tuning again")
        first = chains.restarts == 1
        small = trouble == _DIVERGED and (first and not chains.bent or chains.jumping)
        if small or not chains.can_jump:
            history.append(chains.setback(trouble, "smaller_steps"))
            chains.retune(_ACCEPTANCE[chains.restarts], effort=2)
        else:
            history.append(chains.setback(trouble, "jumps"))
            chains.learn_jumps()
            warm_up(chains)


def _attempt(
    chains: Chains,
    reported: Callable[[np.ndarray], np.ndarray],
    goal: Goal,
    progress: Progress,
    length: int,
) -> str | None:
    """Sample from `length` to convergence or the cap; or, while tries remain, stop and say why."""
    last = chains.restarts == len(_ACCEPTANCE) - 1
    curable = chains.can_jump and not last
    if curable and chains.crawling:
        return _CRAWL
    while True:
        while chains.length < length:
            chains.extend(min(_STRIDE, length - chains.length))
            progress.count("Sampling", chains.length, length)
            if chains.diverged and not last:
                return _DIVERGED
        diagnostics = Diagnostics.of(reported(chains.draws))
        if diagnostics.reach(goal.ess) or length >= goal.max_draws:
            return None
        if curable and diagnostics.least_ess < _LEAST_YIELD * chains.count * length:
            return _CRAWL
        growth = np.clip(np.nan_to_num(1.05 * goal.ess / diagnostics.least_ess), 1.15, 2)
        length = min(goal.max_draws, int(length * growth))
