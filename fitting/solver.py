"""From a likelihood and a prior to converged, checked draws, and each trial's values at them."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..models import Integral, Parameter, compiling
from .emulation import resampling
from .emulation.emulation import Emulation
from .emulation.resampling import Resampled
from .history import Setback
from .maximum import Maximum, climb
from .progress import Progress
from .refiner import CHECK_DRAWS, TOO_COARSE, Checks, Outcome, Refiner
from .regression.experimenter import Experimenter
from .sampling import convergence
from .sampling.chains import Chains
from .sampling.convergence import Goal
from .sampling.modes import Landscape

_MOST_WIDENINGS = 5
_GOOD_EMULATOR, _USABLE_EMULATOR = 0.3, 0.8
"""SDs of the log weights. Past the first, a better emulator costs less than the draws it saves."""
_MOST_DOUBLES = 10_000_000


@dataclass(frozen=True)
class Posterior:
    """Draws of the unknowns, with how they were made and checked."""

    experimenter: Experimenter
    integral: Integral
    goal: Goal
    chains: Chains | Resampled
    prior_draws: np.ndarray
    checks: Checks
    maximum: Maximum | None
    """Of the likelihood. A hierarchical model has none that AIC could use."""
    history: list[Setback]
    rng: np.random.Generator

    def per_trial(self) -> tuple[np.ndarray, np.ndarray]:
        """Exact log-likelihoods and replicated responses: two of [chain, draw, trial]."""
        chains, draws = self.chains, self.chains.draws
        shape = (*draws.shape[:2], len(self.integral.responses))
        real = float if np.prod(shape) <= _MOST_DOUBLES else np.float32
        log_likelihood = np.empty(shape, real)
        replicated = np.empty(shape, real if self.integral.continuous.any() else np.int16)
        if isinstance(chains, Resampled):
            log_likelihood[:], replicated[:] = chains.log_likelihood, chains.replicated
            return log_likelihood, replicated
        each = [self.experimenter.each(chain) for chain in draws]

        def fill(job: tuple[int, np.random.Generator]) -> None:
            chain, rng = job
            for draw, levels in enumerate(each[chain]):
                at = chain, draw
                log_likelihood[at], replicated[at] = self.integral.pointwise(levels, rng)

        compiling.in_parallel(fill, enumerate(self.rng.spawn(len(draws))))
        return log_likelihood, replicated


class Solver(Refiner):
    """Samples at each resolution, on the likelihood itself or on an emulator of it."""

    def __init__(
        self,
        experimenter: Experimenter,
        integral: Integral,
        parameters: dict[str, Parameter],
        goal: Goal,
    ) -> None:
        self.goal = goal
        super().__init__(experimenter, integral, parameters, goal.seed)

    def solve(self, progress: Progress, maximize: bool = True) -> Posterior:
        found, checks, finer = self._run(progress)
        chains: Any = found.result
        maximize &= not self.experimenter.unknowns.offsets
        how = self.experimenter, self.exact, self.goal, chains, self._prior_draws, checks
        return Posterior(
            *how, self._maximum(chains, finer) if maximize else None, self.history, self._rng
        )

    def _while_compiling(self) -> None:
        import_module("arviz_stats.base")

    def _maximum(self, chains: Chains | Resampled, finer: Integral) -> Maximum:
        """From each chain's most likely draw, for the prior may favour another mode."""
        draws = chains.draws
        log_likelihood = chains.statistics["lp"] - self.experimenter.constrain(draws).log_prior
        starts = draws[np.arange(len(draws)), log_likelihood.argmax(1)]
        covariance = np.atleast_2d(np.cov(draws.reshape(-1, draws.shape[-1]).T))
        return climb(self._target, self._emulation, self.experimenter, finer, starts, covariance)

    def _attempt(self, finer: Integral, last: bool) -> Outcome | Setback:
        if not (landscape := self._explore(finer, last)):
            return Setback(*TOO_COARSE)
        chains = self._sample(landscape)
        self._progress.tell("Checking the likelihood")
        if self._emulation:
            return self._corrected(self._emulation, chains, finer, last)
        if (accuracy := self._accuracy(finer, chains.draws)).enough or last:
            return _outcome(chains, accuracy)
        return chains.setback(*TOO_COARSE)

    def _corrected(
        self, emulation: Emulation, chains: Chains, finer: Integral, last: bool
    ) -> Outcome | Setback:
        """An emulator's draws are only proposals. Every check precedes their weighting."""
        log_weight = emulation.log_weights(self._some(chains.draws, CHECK_DRAWS))
        higher = None if self.exact.affordable else emulation.fitter.higher()
        allowed, accuracy = _GOOD_EMULATOR if higher else _USABLE_EMULATOR, None
        close = np.isfinite(log_weight).all() and log_weight.std(ddof=1) <= allowed
        if close and not self._neglects(emulation, log_weight):
            accuracy = self._accuracy(finer, chains.draws)
            if accuracy.enough or last:
                how = self.experimenter.flat, self.goal, self._rng, self._progress, self.history
                corrected = resampling.correct(chains, emulation, *how)
                if corrected and (last or not emulation.has_gaps):
                    return _outcome(corrected, accuracy)
        if not last and (emulation.has_gaps or accuracy and not accuracy.enough):
            return chains.setback(*TOO_COARSE)
        remedy = "higher_degree" if higher else "exact_gradients"
        self.history.append(chains.setback("emulator_error", remedy))
        emulation.fitter, self._emulable = higher or emulation.fitter, bool(higher)
        self._use(self.exact)
        return self._attempt(finer, last)

    def _sample(self, landscape: Landscape) -> Chains:
        self._progress.tell("Warming up")
        chains = Chains(landscape, self.goal.chains, self._rng)
        for attempt in reversed(range(_MOST_WIDENINGS)):
            convergence.warm_up(chains)
            convergence.sample(
                chains, self.experimenter.flat, self.goal, self._progress, self.history
            )
            # An emulator is only a good proposal inside its box.
            if not (attempt and self._emulation and self._emulation.outgrown(chains.draws)):
                break
            self.history.append(chains.setback("left_box", "wider_box"))
            chains.refresh()
        return chains


def _outcome(chains: Chains | Resampled, accuracy: Any) -> Outcome:
    flat = chains.draws.reshape(-1, chains.draws.shape[-1])
    return Outcome(chains, flat[chains.statistics["lp"].argmax()], accuracy, len(flat))
