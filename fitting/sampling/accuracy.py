"""Check a fit's likelihood: against a finer integral, and against simulating the program."""

from typing import NamedTuple

import numpy as np

from ...models.design import Levels
from ..problem import Problem

MOST_DISTORTION = 0.15
"""The SD over the posterior of the log-likelihood's error, in nats. It bounds the shift of any
posterior mean, in posterior SDs."""

_TRIALS = 48
_REPEATS, _BATCHES = 1000, 10


class Error(NamedTuple):
    """The log-likelihood's difference from a finer one, over draws from the posterior."""

    offset: float
    distortion: float
    trials: int

    @property
    def matters(self) -> bool:
        # A constant offset leaves the posterior alone, but counts when models are compared.
        allowed = max(1.0, np.sqrt(self.trials / 1000))
        return not (self.distortion <= MOST_DISTORTION and abs(self.offset) <= allowed)


class Agreement(NamedTuple):
    """Computed probabilities against frequencies in direct simulation of the program."""

    rms: float
    expected_rms: float
    """What sampling noise alone would give."""
    agrees: bool


class Simulation:
    """Some trials of every set size; of one only for the zoo, whose tests cover the rest."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        set_size = problem.experiment.design.set_size
        sizes = np.unique(set_size)
        if not problem.own_program:
            sizes = sizes[len(sizes) // 2 :][:1]
        self._rows = np.concatenate(
            [rng.choice(np.flatnonzero(set_size == n), _TRIALS) for n in sizes]
        )
        self._experiment, self._response = (
            problem.experiment.take(self._rows),
            problem.response[self._rows],
        )

    def prepare(self, levels: Levels) -> None:
        """Compile the simulation, while the chains' code is compiling too."""
        self._run(levels, np.random.default_rng(0))

    def _run(self, levels: Levels, rng: np.random.Generator) -> np.ndarray:
        """Responses, [trial, repeat]."""
        return self._experiment.simulate(levels, rng, _REPEATS // _BATCHES)

    def compare(self, levels: Levels, computed: np.ndarray, rng: np.random.Generator) -> Agreement:
        """`computed` is `Pointwise.check` for all trials."""
        simulated = np.hstack([self._run(levels, rng) for _ in range(_BATCHES)])
        computed = computed[self._rows]
        if self._experiment.setup.mind.report == "estimate":
            frequency = np.mean(simulated <= self._response[:, None], axis=1, keepdims=True)
        else:
            frequency = (simulated[..., None] == np.arange(computed.shape[1])).mean(1)
        error, variance = frequency - computed, np.abs(computed * (1 - computed)) / _REPEATS
        rms, expected = float(np.sqrt(np.mean(error**2))), float(np.sqrt(variance.mean()))
        close = np.abs(error) < 5 * np.sqrt(variance) + 0.03
        return Agreement(rms, expected, bool(close.all() and rms < 1.5 * expected + 0.01))
