"""What went wrong on the way to a fit's draws, and what the sampler did about it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

CAUSES = {
    "divergence": "transitions diverged",
    "slow_mixing": "the chains mixed slowly",
    "left_box": "draws left the emulator's range",
    "missed_mass": "the exact likelihood showed posterior mass that the emulator had missed",
    "emulator_error": "the emulator was too far from the exact likelihood",
    "coarse_integral": "the likelihood's integral was too coarse",
    "wrong_shortcut": "a shortcut in the likelihood disagreed with direct simulation",
}
REMEDIES = {
    "smaller_steps": "the chains started again with smaller steps",
    "jumps": "the chains started again with independence jumps",
    "new_box": "the emulator was fitted again over a range that covers it",
    "wider_box": "that range was widened",
    "higher_degree": "its degree was raised",
    "exact_gradients": "it was dropped for exact gradients",
    "finer_integral": "it was refined",
    "general_route": "the fit was made again without shortcuts",
}
"""The keys are stored in saved fits."""


@dataclass(frozen=True)
class Setback:
    """One change of course, and the run that was discarded for it. Warm-up is not counted."""

    cause: str
    remedy: str
    draws: int = 0
    """Discarded, over all chains: 0 if sampling had not begun."""
    divergences: int = 0
    """Among those draws."""


def clauses(history: Iterable[Setback]) -> list[str]:
    """One for each kind of setback, in order of first occurrence."""
    kinds = defaultdict(list)
    for setback in history:
        kinds[setback.cause, setback.remedy].append(setback)
    found = []
    for (cause, remedy), same in kinds.items():
        details = [f"{len(same)} times"] * (len(same) > 1)
        if runs := sum(setback.draws > 0 for setback in same):
            details.append(f"{_counted(runs, 'run')} discarded")
        if divergences := sum(setback.divergences for setback in same):
            details.append(f"with {_counted(divergences, 'divergence')}")
        counts = f" ({', '.join(details)})" * bool(details)
        found.append(f"{CAUSES.get(cause, cause)}, so {REMEDIES.get(remedy, remedy)}{counts}")
    return found


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
