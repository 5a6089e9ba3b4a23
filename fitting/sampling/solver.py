"""From a problem to checked draws: a resolution, the chains, then each trial's values."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from ...models.behaviour.crossings import Crossings
from ...models.behaviour.items import Items
from ...models.behaviour.route import FINEST
from ...models.design import Levels
from ..problem import Evaluator, Likelihood, Problem
from ..progress import Progress
from . import accuracy, convergence
from .chains import Chains
from .emulation import Emulation
from .hierarchy import settle
from .maximum import Maximum, maximum
from .modes import Landscape, resurvey, survey
from .target import Target, in_parallel

_PRIOR_DRAWS = 1000
_CHECK_DRAWS = 12
_GAP_DRAWS = 64
_WARY_UNKNOWNS = 4
_FINEST_COSTLY = 3
_MOST_WIDENINGS = 5
_SAME_MODES = 0.5
"""An error, in nats, too small to have hidden a mode from the coarser level."""
_MOST_DOUBLES = 10_000_000


@dataclass(frozen=True)
class Posterior:
    chains: Chains
    prior_draws: np.ndarray
    emulated: bool
    level: int
    error: accuracy.Error
    agreement: accuracy.Agreement
    unresolved: int
    """Responses that are too improbable for the integral to tell how improbable."""
    maximum: Maximum | None
    """Of the likelihood. A hierarchical model has none that AIC could use."""


class Solver:
    def __init__(self, problem: Problem, goal: convergence.Goal) -> None:
        """Starts to compile, the longest compilation first."""
        self.problem, self.goal, self._rng = problem, goal, np.random.default_rng(goal.seed)
        self._prior_draws = problem.unknowns.draw(self._rng, _PRIOR_DRAWS)
        self._emulation: Emulation | None = None
        self._near: Landscape | None = None
        self._feasible, self._emulable = problem.experiment.route is Items, True
        """Whether exact gradients are slow but would do, and whether an emulator has not failed."""
        self._target, self.exact = self._compile(problem.likelihood(0), None, 0)

    def solve(self, progress: Progress) -> Posterior:
        """Sample at the coarsest resolution whose error leaves the posterior alone."""
        problem, rng, self._progress = self.problem, self._rng, progress
        simulation = None
        costly = self.exact.likelihood.behaviour.route.costly and not self._feasible
        finest = _FINEST_COSTLY if costly else FINEST
        for level in range(finest):
            # Other compilations, and a slow import, overlap with the target's.
            finer = Evaluator(problem, problem.likelihood(level + 1))
            import_module("arviz_stats.base")
            simulation = simulation or accuracy.Simulation(problem)
            if found := self._attempt(self._target, finer, last=level + 1 == finest):
                chains, error = found
                break
            progress.tell("Refining the likelihood")
            self._target, self.exact = self._compile(finer.likelihood, finer, level + 1)

        estimate = chains.draws.reshape(-1, problem.unknowns.size)[chains.statistics["lp"].argmax()]
        (levels,) = problem.quantities.each(estimate[None])
        at_estimate, floor = self.exact.pointwise(levels), 3 * problem.experiment.route.floor
        return Posterior(
            chains,
            self._prior_draws,
            bool(self._emulation),
            level,
            error,
            simulation.compare(levels, at_estimate.check),
            int(np.sum(at_estimate.log_likelihood < np.log(floor))) * problem.discrete,
            None
            if problem.unknowns.offsets
            else maximum(self._target, chains, problem.quantities, finer),
        )

    def _compile(
        self, likelihood: Likelihood, exact: Evaluator | None, level: int
    ) -> tuple[Target, Evaluator]:
        """What the chains sample, and the likelihood itself."""
        problem = self.problem
        if likelihood.behaviour.route.costly and self._emulable:
            exact = exact or Evaluator(problem, likelihood)
            start = self._emulation.box if self._emulation else self._prior_draws
            self._emulation = Emulation.of(problem, exact, level, start)
            if self._emulation:
                return self._emulation.target, exact
        target, self._emulation = Target(problem.unknowns, likelihood.condensed()), None
        return target, exact or Evaluator(problem, likelihood)

    def _attempt(
        self, target: Target, finer: Evaluator, last: bool
    ) -> tuple[Chains, accuracy.Error] | None:
        """Sample at one level. Unless it is the `last`, give up as soon as it proves too coarse."""
        self._progress.tell("Finding the posterior's modes")
        if self._emulation:
            chains = self._emulation.close_in(self._survey, self.goal.chains, self._rng)
            if self._emulation.has_gaps and not last:
                return None
        else:
            if not last and self._has_gaps(target, finer):
                return None
            landscape = self._survey(target)
            error = self._error(target, finer, landscape.draw(self._rng, 1))
            self._near = landscape if error.distortion < _SAME_MODES else None
            if not last and error.matters:
                return None
            self._progress.tell("Warming up")
            chains = Chains(landscape, self.goal.chains, self._rng)
            convergence.warm_up(chains)
        self._sample(chains)
        self._progress.tell("Checking the likelihood")
        error = self._error(target, finer, chains.draws)
        if last or not error.matters:
            return chains, error
        if self._emulation and self._feasible:
            self._emulable = not self._error(target, self.exact, chains.draws).matters
        return None

    def _survey(self, target: Target) -> Landscape:
        problem = self.problem
        # Criteria that merge make modes too narrow for a few starts or a scan to hint at.
        wary = problem.experiment.route is Crossings and target.size >= _WARY_UNKNOWNS
        if problem.unknowns.offsets:
            return settle(target, problem.unknowns, self._prior_draws, self._rng, wary)
        if self._near:
            return resurvey(target, self._prior_draws, self._near)
        return survey(target, self._prior_draws, self._rng, wary)

    def _has_gaps(self, target: Target, finer: Evaluator) -> bool:
        """Whether this level gives up on plausible values that the next can handle.

        Chains would shun them, and a check at the chains' draws could never show it.
        """
        points = in_parallel(target.at, self._prior_draws[:_GAP_DRAWS])
        gaps = np.array([point.y for point in points if not point.valid])
        return bool(len(gaps)) and bool(np.isfinite(self._potentials(finer, gaps)).any())

    def _potentials(self, exact: Evaluator, y: np.ndarray) -> np.ndarray:
        """Minus the log posterior density at [point, unknown]."""
        quantities = self.problem.quantities
        totals = in_parallel(lambda levels: exact.log_likelihood(levels).sum(), quantities.each(y))
        return -np.array(totals) - quantities.constrain(y)[2]

    def _sample(self, chains: Chains) -> None:
        for attempt in reversed(range(_MOST_WIDENINGS)):
            convergence.sample(chains, self.problem.quantities.flat, self.goal, self._progress)
            # An emulator is only right inside its box.
            if not (attempt and self._emulation and self._emulation.outgrown(chains.draws)):
                return
            chains.refresh()
            convergence.warm_up(chains)

    def _error(self, target: Target, finer: Evaluator, draws: np.ndarray) -> accuracy.Error:
        some = self._rng.choice(draws.reshape(-1, draws.shape[-1]), _CHECK_DRAWS, replace=False)
        gaps = self._potentials(finer, some) - [p.potential for p in in_parallel(target.at, some)]
        return accuracy.Error(gaps.mean(), gaps.std(ddof=1), len(self.problem.response))

    def log_likelihood(self, levels: Levels) -> np.ndarray:
        """What the chains sampled with: [trial]."""
        return (self._emulation.per_trial if self._emulation else self.exact.log_likelihood)(levels)

    def per_trial(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's log-likelihood and replicated responses: two of [chain, draw, trial]."""
        problem = self.problem
        shape = (*draws.shape[:2], len(problem.response))
        real = float if np.prod(shape) <= _MOST_DOUBLES else np.float32
        log_likelihood = np.empty(shape, real)
        replicated = np.empty(shape, np.int16 if problem.discrete else real)

        each = [problem.quantities.each(chain) for chain in draws]

        def fill(job: tuple[int, np.random.Generator]) -> None:
            chain, rng = job
            for draw, levels in enumerate(each[chain]):
                at = chain, draw
                if self._emulation:
                    log_likelihood[at] = self._emulation.per_trial(levels)
                    replicated[at] = self._replicate(levels, log_likelihood[at], rng)
                else:
                    log_likelihood[at], replicated[at], _ = self.exact.pointwise(levels, rng)

        in_parallel(fill, enumerate(self._rng.spawn(len(draws))))
        return log_likelihood, replicated

    def _replicate(
        self, levels: Levels, log_likelihood: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """An emulator knows only the given responses' chances. Of two, that fixes the other's."""
        experiment, response = self.problem.experiment, self.problem.response
        if experiment.setup.mind.report == "choice" and experiment.response_count == 2:
            return np.where(
                rng.random(len(response)) < np.exp(log_likelihood), response, 1 - response
            )
        return experiment.simulate(levels, rng, 1, often=True)[:, 0]
