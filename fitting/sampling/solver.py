"""From a problem to checked draws: a resolution, the chains, then each trial's values."""

from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from ...models.behaviour.crossings import Crossings
from ...models.behaviour.items import Items
from ...models.behaviour.route import FINEST, example
from ...models.experiment import Experiment
from ..problem import Evaluator, Likelihood, Problem
from ..progress import Progress
from . import accuracy, convergence, hierarchy, modes, resampling
from .chains import Chains
from .emulation import Emulation
from .history import Setback
from .maximum import Maximum, maximum
from .modes import Landmarks, Landscape
from .resampling import Resampled
from .target import Target, in_parallel

_PRIOR_DRAWS = 1000
_CHECK_DRAWS, _MORE_CHECK_DRAWS = 12, 24
_CLOSE_CALL = 1.5
"""The factor by which an SD from the first draws can easily be off."""
_GAP_DRAWS = 64
_WARY_UNKNOWNS = 4
_FINEST_COSTLY = 3
_MOST_WIDENINGS = 5
_SAME_MODES = 0.5
"""An error, in nats, too small to have hidden a mode from the coarser level."""
_GOOD_EMULATOR, _USABLE_EMULATOR = 0.3, 0.8
"""SDs of the log weights. Past the first, a better emulator costs less than the draws it saves."""
_MOST_NEGLECT = 1.0
"""Nats by which an emulator may underrate a place where the exact posterior has weight."""
_MOST_DOUBLES = 10_000_000

_Outcome = tuple[Chains | Resampled, accuracy.Error]


@dataclass(frozen=True)
class Posterior:
    chains: Chains | Resampled
    prior_draws: np.ndarray
    emulated: bool
    level: int
    error: accuracy.Error
    agreement: accuracy.Agreement
    unresolved: int
    """Responses that are too improbable for the integral to tell how improbable."""
    maximum: Maximum | None
    """Of the likelihood. A hierarchical model has none that AIC could use."""
    history: list[Setback]


class Solver:
    def __init__(self, problem: Problem, goal: convergence.Goal) -> None:
        """Starts to compile, the longest compilation first."""
        self.goal, self._rng = goal, np.random.default_rng(goal.seed)
        self._history: list[Setback] = []
        self._start(problem)

    def _start(self, problem: Problem) -> None:
        self.problem = problem
        self._prior_draws = problem.unknowns.draw(self._rng, _PRIOR_DRAWS)
        self._emulation: Emulation | None = None
        self._checked: np.ndarray | None = None
        self._near: Landscape | None = None
        self._landmarks: Landmarks | None = None
        self._feasible, self._emulable = problem.experiment.route is Items, True
        """Whether exact gradients are slow but would do, and whether an emulator has not failed."""
        self._target, self.exact = self._compile(problem.likelihood(0), None)

    def solve(self, progress: Progress) -> Posterior:
        """Sample at the coarsest resolution whose error leaves the posterior alone."""
        problem, self._progress = self.problem, progress
        simulation, plain, inner = None, problem.experiment.general(), 0
        costly = self.exact.likelihood.behaviour.route.costly and not self._feasible
        finest = _FINEST_COSTLY if costly else FINEST
        for level in range(finest):
            # Other compilations, and a slow import, overlap with the target's.
            finer = Evaluator(problem, problem.likelihood(level + 1, inner + 1))
            import_module("arviz_stats.base")
            if simulation is None:
                simulation = accuracy.Simulation(problem)
                if plain and not simulation.agrees_at_first(finer):
                    return self._without_shortcuts(plain, 0)
            if found := self._attempt(finer, last=level + 1 == finest):
                chains, error = found
                break
            progress.tell("Refining the likelihood")
            if cheaper := self._with_the_same_step_2(finer, level + 1, inner):
                finer = cheaper
            else:
                inner += 1
            self._target, self.exact = self._compile(finer.likelihood, finer)

        estimate = chains.draws.reshape(-1, problem.unknowns.size)[chains.statistics["lp"].argmax()]
        (levels,) = problem.quantities.each(estimate[None])
        at_estimate, floor = self.exact.pointwise(levels), 3 * problem.experiment.route.floor
        assert simulation is not None
        agreement = simulation.compare(levels, at_estimate)
        if plain and not agreement.agrees and simulation.step_2_agrees:
            return self._without_shortcuts(plain, chains.draws[..., 0].size)
        return Posterior(
            chains,
            self._prior_draws,
            bool(self._emulation),
            level,
            error,
            agreement,
            int(np.sum(at_estimate.log_likelihood < np.log(floor))) * problem.discrete,
            None if problem.unknowns.offsets else self._maximum(chains, finer),
            self._history,
        )

    def _with_the_same_step_2(self, finer: Evaluator, level: int, inner: int) -> Evaluator | None:
        """The next level with Step 2 as it is, if its quadrature was not what was too coarse."""
        experiment = self.problem.experiment
        if self._checked is None or not experiment.setup.has_quadrature(example(experiment.design)):
            return None
        cheaper = Evaluator(self.problem, self.problem.likelihood(level, inner))
        gaps = self._potentials(finer, self._checked) - self._potentials(cheaper, self._checked)
        error = accuracy.Error(3 * gaps.mean(), 3 * gaps.std(ddof=1), len(self.problem.response))
        return None if error.matters else cheaper

    def _without_shortcuts(self, plain: Experiment, discarded: int) -> Posterior:
        self._history.append(Setback("wrong_shortcut", "general_route", discarded))
        self._start(replace(self.problem, experiment=plain))
        return self.solve(self._progress)

    def _maximum(self, chains: Chains | Resampled, finer: Evaluator) -> Maximum:
        unemulated = self._emulation.exact_target() if self._emulation else None
        return maximum(self._target, chains, self.problem.quantities, finer, unemulated)

    def _compile(self, likelihood: Likelihood, exact: Evaluator | None) -> tuple[Target, Evaluator]:
        """What the chains sample, and the likelihood itself."""
        problem, earlier = self.problem, self._emulation
        if likelihood.behaviour.route.costly and self._emulable:
            exact = exact or Evaluator(problem, likelihood)
            self._emulation = (
                Emulation(problem, exact, earlier.workshop, earlier.box)
                if earlier
                else Emulation.of(problem, exact, self._prior_draws)
            )
            if self._emulation:
                return self._emulation.target, exact
        target, self._emulation = Target(problem.unknowns, likelihood.condensed()), None
        return target, exact or Evaluator(problem, likelihood)

    def _attempt(self, finer: Evaluator, last: bool) -> _Outcome | None:
        """Sample at one level. Unless it is the `last`, give up as soon as it proves too coarse."""
        self._progress.tell("Finding the posterior's modes")
        if self._emulation:
            return self._emulate(self._emulation, finer, last)
        target = self._target
        if not last and self._has_gaps(target, finer):
            return self._too_coarse(None)
        landscape = self._survey(target)
        error = self._error(finer, landscape.draw(self._rng, 1))
        self._near = landscape if error.distortion < _SAME_MODES else None
        if not last and error.matters:
            return self._too_coarse(None)
        chains = self._sample(landscape)
        self._progress.tell("Checking the likelihood")
        error = self._error(finer, chains.draws)
        return (chains, error) if last or not error.matters else self._too_coarse(chains)

    def _emulate(self, emulation: Emulation, finer: Evaluator, last: bool) -> _Outcome | None:
        """The same with an emulator's draws as proposals. Every check precedes their weighting."""
        landscape = emulation.close_in(self._survey, self._rng, self._landmarks)
        if emulation.has_gaps and not last:
            return self._too_coarse(None)
        if self._landmarks is None:
            self._landmarks = found = self._find_landmarks(emulation, landscape)
            if found.news or self._neglects(emulation, emulation.log_weights(found.peaks[:1])):
                self._history.append(Setback("missed_mass", "new_box"))
                emulation.cover(found)
                landscape = emulation.close_in(self._survey, self._rng, found)
        chains = self._sample(landscape)
        self._progress.tell("Checking the likelihood")
        log_weight = emulation.log_weights(self._some(chains.draws, _CHECK_DRAWS))
        higher = None if self._feasible else emulation.workshop.higher()
        close = np.isfinite(log_weight).all() and log_weight.std(ddof=1) <= (
            _GOOD_EMULATOR if higher else _USABLE_EMULATOR
        )
        if close and not self._neglects(emulation, log_weight):
            error = self._error(finer, chains.draws)
            if error.matters and not last:
                return self._too_coarse(chains)
            arguments = self.problem.quantities.flat, self.goal, self._rng, self._progress
            corrected = resampling.correct(chains, emulation, *arguments, self._history)
            if corrected and (last or not emulation.has_gaps):
                return corrected, error
        if emulation.has_gaps and not last:
            return self._too_coarse(chains)
        if higher:
            self._history.append(chains.setback("emulator_error", "higher_degree"))
            self._emulation = Emulation(self.problem, self.exact, higher, emulation.box)
            self._target = self._emulation.target
        else:
            self._history.append(chains.setback("emulator_error", "exact_gradients"))
            self._emulable = False
            self._target, _ = self._compile(self.exact.likelihood, self.exact)
        return self._attempt(finer, last)

    def _too_coarse(self, chains: Chains | None) -> _Outcome | None:
        """Record that this level is given up, with any draws made at it. There is no outcome."""
        record = chains.setback if chains else Setback
        self._history.append(record("coarse_integral", "finer_integral"))
        return None

    def _survey(self, target: Target) -> Landscape:
        problem, draws = self.problem, self._prior_draws
        # Criteria that merge make modes too narrow for a few starts or a scan to hint at.
        wary = problem.experiment.route is Crossings and target.size >= _WARY_UNKNOWNS
        hints = list(self._landmarks.peaks) if self._landmarks else []
        if problem.unknowns.offsets:
            return hierarchy.settle(target, problem.unknowns, draws, self._rng, wary, hints)
        if self._near and not self._emulation and not hints:
            return modes.resurvey(target, draws, self._near)
        return modes.survey(target, draws, self._rng, wary, hints)

    def _find_landmarks(self, emulation: Emulation, known: Landscape) -> Landmarks:
        """Weights cannot show mass where no draw goes, so the exact posterior is searched too."""
        exact, unknowns = emulation.exact_target(), self.problem.unknowns
        if unknowns.offsets:
            return hierarchy.landmarks(exact, unknowns, self._prior_draws, self._rng, known)
        return modes.landmarks(exact, self._prior_draws, self._rng, known)

    def _neglects(self, emulation: Emulation, usual: np.ndarray) -> bool:
        """Whether a landmark's log weight is far above the `usual` ones."""
        assert self._landmarks is not None
        most = emulation.log_weights(self._landmarks.points).max()
        return bool(most > np.median(usual) + _MOST_NEGLECT)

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

    def _sample(self, landscape: Landscape) -> Chains:
        self._progress.tell("Warming up")
        chains = Chains(landscape, self.goal.chains, self._rng)
        for attempt in reversed(range(_MOST_WIDENINGS)):
            convergence.warm_up(chains)
            reported = self.problem.quantities.flat
            convergence.sample(chains, reported, self.goal, self._progress, self._history)
            # An emulator is only a good proposal inside its box.
            if not (attempt and self._emulation and self._emulation.outgrown(chains.draws)):
                break
            self._history.append(chains.setback("left_box", "wider_box"))
            chains.refresh()
        return chains

    def _some(self, draws: np.ndarray, count: int) -> np.ndarray:
        return self._rng.choice(draws.reshape(-1, draws.shape[-1]), count, replace=False)

    def _error(self, finer: Evaluator, draws: np.ndarray) -> accuracy.Error:
        """Of this level's integral. An emulator's own error is corrected, so is no part of it."""

        def gaps(y: np.ndarray) -> np.ndarray:
            if self._emulation:
                return self._potentials(finer, y) - self._potentials(self.exact, y)
            return self._potentials(finer, y) - in_parallel(self._target.potential, y)

        self._checked = self._some(draws, _CHECK_DRAWS)
        found = gaps(self._checked)
        if 1 / _CLOSE_CALL < found.std(ddof=1) / accuracy.MOST_DISTORTION < _CLOSE_CALL:
            found = np.append(found, gaps(self._some(draws, _MORE_CHECK_DRAWS)))
        return accuracy.Error(found.mean(), found.std(ddof=1), len(self.problem.response))

    def per_trial(self, chains: Chains | Resampled) -> tuple[np.ndarray, np.ndarray]:
        """Exact log-likelihoods and replicated responses: two of [chain, draw, trial]."""
        problem, draws = self.problem, chains.draws
        shape = (*draws.shape[:2], len(problem.response))
        real = float if np.prod(shape) <= _MOST_DOUBLES else np.float32
        log_likelihood = np.empty(shape, real)
        replicated = np.empty(shape, np.int16 if problem.discrete else real)
        if isinstance(chains, Resampled):
            log_likelihood[:], replicated[:] = chains.log_likelihood, chains.replicated
            return log_likelihood, replicated

        each = [problem.quantities.each(chain) for chain in draws]

        def fill(job: tuple[int, np.random.Generator]) -> None:
            chain, rng = job
            for draw, levels in enumerate(each[chain]):
                at = chain, draw
                log_likelihood[at], replicated[at], _ = self.exact.pointwise(levels, rng)

        in_parallel(fill, enumerate(self._rng.spawn(len(draws))))
        return log_likelihood, replicated
