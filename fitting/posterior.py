"""From a problem to checked draws: a resolution, the chains, then each trial's values."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from ..models.behaviour.crossings import Crossings
from ..models.behaviour.route import FINEST
from . import accuracy, convergence
from .chains import Chains
from .emulation import Emulation
from .modes import survey
from .problem import Evaluator, Likelihood, Problem
from .progress import Progress
from .target import Target, in_parallel

_PRIOR_DRAWS = 1000
_CHECK_DRAWS = 12
_GAP_DRAWS = 64
_WARY_UNKNOWNS = 4
_FINEST_COSTLY = 3
_MOST_WIDENINGS = 5


@dataclass(frozen=True)
class Posterior:
    chains: Chains
    prior_draws: np.ndarray
    log_likelihood: np.ndarray
    """[chain, draw, trial]"""
    replicated: np.ndarray
    """[chain, draw, trial]"""
    emulated: bool
    level: int
    error: accuracy.Error
    agreement: accuracy.Agreement
    unresolved: int
    """Responses that are too improbable for the integral to tell how improbable."""


class Solver:
    def __init__(
        self, problem: Problem, goal: convergence.Goal, seed: int, progress: Progress
    ) -> None:
        self._problem, self._goal, self._progress = problem, goal, progress
        self._rng = np.random.default_rng(seed)
        self._prior_draws = problem.unknowns.draw(self._rng, _PRIOR_DRAWS)
        self._emulation: Emulation | None = None

    def solve(self) -> Posterior:
        """Sample at the coarsest resolution whose error leaves the posterior alone."""
        problem, rng = self._problem, self._rng
        finer, simulation = None, accuracy.Simulation(problem, rng)
        likelihood = problem.likelihood(0)
        finest = _FINEST_COSTLY if likelihood.behaviour.route.costly else FINEST
        for level in range(finest):
            self._progress.tell("Refining the likelihood" if level else "Compiling")
            # The longest compilation starts first. The others, and a slow import, overlap with it.
            target, exact = self._compile(likelihood, finer, level)
            likelihood = problem.likelihood(level + 1)
            finer = Evaluator(problem, likelihood)
            import_module("arviz_stats.base")
            simulation.run({**problem.experiment.reference, **problem.unknowns.fixed}, rng)
            if found := self._attempt(target, finer, last=level + 1 == finest):
                chains, error = found
                break

        estimate = chains.draws.reshape(-1, problem.unknowns.size)[chains.statistics["lp"].argmax()]
        at_estimate = exact.pointwise(estimate, rng)
        agreement = simulation.compare(exact.levels(estimate), at_estimate.check, rng)
        floor = np.log(3 * problem.experiment.route.floor)
        unresolved = int(np.sum(at_estimate.log_likelihood < floor)) * problem.discrete
        per_trial = self._per_trial(exact, chains.draws)
        return Posterior(
            chains,
            self._prior_draws,
            *per_trial,
            bool(self._emulation),
            level,
            error,
            agreement,
            unresolved,
        )

    def _compile(
        self, likelihood: Likelihood, exact: Evaluator | None, level: int
    ) -> tuple[Target, Evaluator]:
        """What the chains sample, and the likelihood itself."""
        problem = self._problem
        if likelihood.behaviour.route.costly:
            exact = exact or Evaluator(problem, likelihood)
            start = self._emulation.box if self._emulation else self._prior_draws
            self._emulation = Emulation.of(problem, exact, level, start)
            if self._emulation:
                return self._emulation.target, exact
        target = Target(problem.unknowns, likelihood.condensed())
        return target, exact or Evaluator(problem, likelihood)

    def _attempt(
        self, target: Target, finer: Evaluator, last: bool
    ) -> tuple[Chains, accuracy.Error] | None:
        """Sample at one level. Unless it is the `last`, give up as soon as it proves too coarse."""
        self._progress.tell("Finding the posterior's modes")
        if self._emulation:
            chains = self._emulation.close_in(self._prior_draws, self._goal.chains, self._rng)
            if self._emulation.has_gaps and not last:
                return None
        else:
            if not last and self._has_gaps(target, finer):
                return None
            # Criteria that merge make modes too narrow for a few starts or a scan to hint at.
            wary = self._problem.experiment.route is Crossings and target.size >= _WARY_UNKNOWNS
            landscape = survey(target, self._prior_draws, self._rng, wary)
            if not last and self._error(target, finer, landscape.modes[0].draw(self._rng)).matters:
                return None
            self._progress.tell("Warming up")
            chains = Chains(target, landscape, self._goal.chains, self._rng)
            convergence.warm_up(chains)
        self._sample(chains)
        self._progress.tell("Checking the likelihood")
        error = self._error(target, finer, chains.draws)
        return (chains, error) if last or not error.matters else None

    def _has_gaps(self, target: Target, finer: Evaluator) -> bool:
        """Whether this level gives up on plausible values that the next can handle.

        Chains would shun them, and a check at the chains' draws could never show it.
        """
        points = in_parallel(target.at, self._prior_draws[:_GAP_DRAWS])
        return any(np.isfinite(finer.potential(point.y)) for point in points if not point.valid)

    def _sample(self, chains: Chains) -> None:
        for attempt in reversed(range(_MOST_WIDENINGS)):
            convergence.sample(chains, self._problem.quantities.flat, self._goal, self._progress)
            # An emulator is only right inside its box.
            if not (attempt and self._emulation and self._emulation.outgrown(chains.draws)):
                return
            chains.refresh()
            convergence.warm_up(chains)

    def _error(self, target: Target, finer: Evaluator, draws: np.ndarray) -> accuracy.Error:
        some = self._rng.choice(draws.reshape(-1, draws.shape[-1]), _CHECK_DRAWS, replace=False)
        gaps = np.array(in_parallel(lambda y: finer.potential(y) - target.at(y).potential, some))
        return accuracy.Error(gaps.mean(), gaps.std(ddof=1), len(self._problem.response))

    def _per_trial(self, exact: Evaluator, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's log-likelihood and replicated responses: two of [chain, draw, trial]."""
        problem = self._problem
        shape = (*draws.shape[:2], len(problem.response))
        log_likelihood = np.empty(shape)
        replicated = np.empty(shape, np.int16 if problem.discrete else float)

        def fill(job: tuple[int, np.random.Generator]) -> None:
            chain, rng = job
            for draw, y in enumerate(draws[chain]):
                if self._emulation:
                    levels = exact.levels(y)
                    log_likelihood[chain, draw] = self._emulation.per_trial(levels)
                    replicated[chain, draw] = problem.experiment.simulate(levels, rng, 1)[:, 0]
                else:
                    log_likelihood[chain, draw], replicated[chain, draw], _ = exact.pointwise(
                        y, rng
                    )

        jobs = list(enumerate(self._rng.spawn(len(draws))))
        # Simulation traces the program, which only one thread may do at a time.
        list(map(fill, jobs)) if self._emulation else in_parallel(fill, jobs)
        return log_likelihood, replicated
