"""Sampling-importance-resampling (Rubin): from an emulator's posterior to the exact one.

A draw θ from the emulator's posterior has the weight w = p(responses | θ) / p̃(responses | θ), the
exact likelihood over the emulated one. Each chain is resampled by itself and in its own order. So
the chains stay independent, a repeated draw counts as autocorrelation, and R-hat and ESS of the
result are those of the draws returned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ...models import compiling
from ..diagnostics import loo
from ..diagnostics.convergence import Diagnostics
from ..history import Setback
from ..progress import Progress
from ..sampling import convergence
from ..sampling.chains import Chains
from ..sampling.convergence import Goal
from .emulation import Emulation

_THINNING = 2.0
"""In autocorrelation times. Emulated draws are cheap, and exact weights are not."""
_GROWTH = 1.06
_LEAST_EFFICIENCY = 0.5
_BOUNDED = 3.0
"""Times the mean weight. Pareto k ignores scale, so it can be high for weights all but equal."""
_BATCH = 32


class Weights(NamedTuple):
    """How well the emulator's posterior served as a proposal."""

    pareto_k: float
    efficiency: float
    """Kish's effective share of the draws, (Σ w)² / (n Σ w²)."""
    reliable: bool

    @classmethod
    def of(cls, log_weight: np.ndarray) -> Weights:
        """`log_weight` is [chain, draw]."""
        if not np.isfinite(log_weight).any(1).all():
            return cls(np.inf, 0.0, False)
        flat = np.maximum(log_weight.ravel() - log_weight.max(), -700)
        # Leave-one-out weights are inverse likelihoods, hence the sign.
        k = float(loo.pointwise(-flat[:, None])["pareto_k"].iloc[0])
        weight = np.exp(flat) / np.exp(flat).mean()
        efficiency = float(1 / np.mean(weight**2))
        light_tail = k <= loo.good_k(len(flat)) or weight.max() <= _BOUNDED
        return cls(k, efficiency, bool(light_tail and efficiency >= _LEAST_EFFICIENCY))


@dataclass(frozen=True)
class Resampled:
    """Draws from the exact posterior, with the attributes of `Chains` that a fit records."""

    draws: np.ndarray
    """[chain, draw, unknown]"""
    statistics: dict[str, np.ndarray]
    log_likelihood: np.ndarray
    """Exact, [chain, draw, trial]."""
    replicated: np.ndarray
    weights: Weights
    warm_up_draws: int
    modes: int
    jumping: bool


def systematic(log_weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Systematic resampling of each row of [chain, draw], with `offset` [chain] uniform on 0 to 1.

    Returns rising indices, in which draw i appears n wᵢ / Σ w times, rounded up or down.
    """
    count = log_weight.shape[1]
    edges = count * np.cumsum(special.softmax(log_weight, axis=1), axis=1)
    rows = zip(edges[:, :-1], offset, strict=True)
    return np.array([np.searchsorted(row, np.arange(count) + u, "right") for row, u in rows])


def correct(
    chains: Chains,
    emulation: Emulation,
    reported: Callable[[np.ndarray], np.ndarray],
    goal: Goal,
    rng: np.random.Generator,
    progress: Progress,
    history: list[Setback],
) -> Resampled | None:
    """Weight as few draws as reach the `goal`. None if the weights prove unreliable."""
    diagnostics, length = Diagnostics.of(reported(chains.draws)), -(-goal.ess // chains.count)
    if sound := diagnostics.reach(goal.ess) and not chains.diverged:
        step = int(np.ceil(_THINNING * chains.count * chains.length / diagnostics.least_ess))
        length, most = min(max(length, 20), goal.max_draws), goal.max_draws
    else:
        # Chains that stopped at the cap are not run on.
        step = max(1, chains.length // max(2 * length, 20))
        length = most = chains.length // step
    exact, offset = _Exact(emulation, rng, progress), rng.random(chains.count)
    while True:
        if sound and chains.length < step * length:
            convergence.sample(chains, reported, goal, progress, history, least=step * length)
        kept = slice(step - 1, step * length, step)
        proposed, last = chains.draws[:, kept], length == most or chains.diverged
        # Weights only lose precision, so none are paid for until the proposals would do.
        if last or Diagnostics.of(reported(proposed)).reach(goal.ess):
            log_weight = exact.log_weights(proposed)
            if not (weights := Weights.of(log_weight)).reliable:
                return None
            chosen = np.arange(chains.count)[:, None], systematic(log_weight, offset)
            if last or Diagnostics.of(reported(proposed[chosen])).reach(goal.ess):
                break
        length = min(most, int(length * _GROWTH) + 1)

    statistics = {name: values[:, kept][chosen] for name, values in chains.statistics.items()}
    statistics["lp"] += log_weight[chosen]
    statistics["energy"] -= log_weight[chosen]
    # Thinning and resampling must not hide a divergence.
    starts = step * np.arange(length)
    statistics["diverging"] = np.logical_or.reduceat(chains.statistics["diverging"], starts, axis=1)
    draws = proposed[chosen]
    log_likelihood, replicated = exact.per_trial(draws)
    return Resampled(
        draws,
        statistics,
        log_likelihood,
        replicated,
        weights,
        chains.warm_up_draws,
        chains.modes,
        chains.jumping,
    )


class _Exact:
    """Evaluates the exact likelihood once for each distinct draw."""

    def __init__(self, emulation: Emulation, rng: np.random.Generator, progress: Progress) -> None:
        self._emulation, self._rng, self._progress = emulation, rng, progress
        self._known: dict[bytes, tuple[float, np.ndarray, np.ndarray]] = {}

    def log_weights(self, draws: np.ndarray) -> np.ndarray:
        """[chain, draw] for [chain, draw, unknown]."""
        flat = {y.tobytes(): y for chain in draws for y in chain}
        new = [key for key in flat if key not in self._known]
        for start in range(0, len(new), _BATCH):
            self._progress.count("Correcting by the exact likelihood", start, len(new))
            keys = new[start : start + _BATCH]
            each = self._emulation.experimenter.each(np.array([flat[key] for key in keys]))
            jobs = zip(each, self._rng.spawn(len(keys)), strict=True)
            found = compiling.in_parallel(lambda job: self._emulation.weigh(*job), jobs)
            self._known.update(zip(keys, found, strict=True))
        return self._part(draws, 0)

    def per_trial(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._part(draws, 1), self._part(draws, 2)

    def _part(self, draws: np.ndarray, part: int) -> np.ndarray:
        return np.array([[self._known[y.tobytes()][part] for y in chain] for chain in draws])
