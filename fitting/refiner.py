"""Work on a posterior at the coarsest resolution of the likelihood that leaves it alone."""

from typing import NamedTuple

import numpy as np

from ..models import Accuracy, Agreement, Integral, Parameter, compiling
from .emulation.emulation import Emulation
from .history import Setback
from .progress import Progress
from .regression.experimenter import Experimenter
from .sampling import hierarchy, modes
from .sampling.modes import Landmarks, Landscape
from .sampling.target import Target

CHECK_DRAWS, _MORE_CHECK_DRAWS = 12, 24
TOO_COARSE = "coarse_integral", "finer_integral"
_PRIOR_DRAWS = 1000
_GAP_DRAWS = 64
_WARY_UNKNOWNS = 4
_SAME_MODES = 0.5
"""An error, in nats, too small to have hidden a mode from the coarser resolution."""
_MOST_NEGLECT = 1.0
"""Nats by which an emulator may underrate a place where the exact posterior has weight."""


class Checks(NamedTuple):
    """How the likelihood fared: against a finer integral, and against the reference."""

    accuracy: Accuracy
    agreement: Agreement
    unresolved: int
    """Responses that are too improbable for the integral to tell how improbable."""

    @property
    def passed(self) -> bool:
        return self.accuracy.enough and self.agreement.agrees and not self.unresolved


class Outcome(NamedTuple):
    """What an attempt at one resolution gave."""

    result: object
    best: np.ndarray
    """The unknowns at which the likelihood is held against the reference."""
    accuracy: Accuracy
    draws: int = 0


class Refiner:
    """The one loop over resolutions. A subclass says what to `_attempt` at each."""

    moves = True
    """Whether chains will move on the target."""

    def __init__(
        self,
        experimenter: Experimenter,
        integral: Integral,
        parameters: dict[str, Parameter],
        seed: int,
    ) -> None:
        """Starts to compile, the longest compilation first."""
        self.experimenter, self._rng = experimenter, np.random.default_rng(seed)
        self._domains = {name: parameter.domain for name, parameter in parameters.items()}
        self.history: list[Setback] = []
        self._start(integral)

    def _start(self, integral: Integral) -> None:
        self._prior_draws = self.experimenter.unknowns.draw(self._rng, _PRIOR_DRAWS)
        self._emulation: Emulation | None = None
        self._checked = self._prior_draws[:0]
        self._near: Landscape | None = None
        self._landmarks: Landmarks | None = None
        self._emulable = True
        self._use(integral)

    def _use(self, integral: Integral) -> None:
        """Make the target: the integral itself, or an emulator of it."""
        experimenter, earlier, self._emulation = self.experimenter, self._emulation, None
        if integral.costly and self._emulable and experimenter.has_modes:
            integral.compile()
            self._emulation = (
                earlier.on(integral)
                if earlier
                else Emulation.of(
                    experimenter, integral, self._domains, self._prior_draws, self.moves
                )
            )
        if self._emulation:
            self._target = self._emulation.target
        else:
            self._target = Target(experimenter.unknowns, integral.total(), self.moves)
        self.exact = integral.compile()

    def _attempt(self, finer: Integral, last: bool) -> Outcome | Setback:
        """A setback if the resolution proves too coarse, unless it is the `last`."""
        raise NotImplementedError

    def _while_compiling(self) -> None:
        pass

    def _run(self, progress: Progress) -> tuple[Outcome, Checks, Integral]:
        """The outcome, its checks, and the next finer integral."""
        self._progress, finer = progress, self.exact.finer().compile()
        self._while_compiling()
        # A wrong likelihood can drive a fit to values at which its error does not show, such as a
        # very large noise. So the reference is asked at typical values first.
        first = finer.against_reference()
        if plain := self.exact.without_shortcuts(first):
            return self._again(plain, 0)
        while isinstance(found := self._attempt(finer, self.exact.is_finest), Setback):
            self.history.append(found)
            progress.tell("Refining the likelihood")
            checked = self.experimenter.each(self._checked) if len(self._checked) else []
            self._use(self.exact.refined(finer, checked))
            finer = self.exact.finer().compile()
        if not found.accuracy.enough and (plain := self.exact.off_lattice()):
            return self._again(plain, found.draws, "coarse_integral")
        (levels,) = self.experimenter.each(found.best[None])
        last = self.exact.against_reference(levels)
        step_2_agrees = not any(one.unresolved for one in first + last)
        if step_2_agrees and (plain := self.exact.without_shortcuts(last)):
            return self._again(plain, found.draws)
        rms, expected = np.sqrt(np.mean([np.square(one[:2]) for one in last], axis=0)).tolist()
        agreement = Agreement(rms, expected, step_2_agrees and all(one.agrees for one in last))
        return found, Checks(found.accuracy, agreement, self.exact.unresolved(levels)), finer

    def _again(
        self, plain: Integral, discarded: int, cause: str = "wrong_shortcut"
    ) -> tuple[Outcome, Checks, Integral]:
        self.history.append(Setback(cause, "general_route", discarded))
        self._start(plain)
        return self._run(self._progress)

    def _explore(self, finer: Integral, last: bool) -> Landscape | None:
        """Where the posterior's mass is; None if the resolution is too coarse already."""
        self._progress.tell("Finding the posterior's modes")
        if emulation := self._emulation:
            landscape = emulation.close_in(self._survey, self._rng, self._landmarks)
            if emulation.has_gaps and not last:
                return None
            return landscape if self._landmarks else self._with_landmarks(emulation, landscape)
        if not last and self._has_gaps(finer):
            return None
        if not self.experimenter.has_modes:
            return modes.around_the_prior(self._target, self._prior_draws)
        landscape = self._survey(self._target)
        accuracy = self._accuracy(finer, landscape.draw(self._rng, 1))
        self._near = landscape if accuracy.distortion < _SAME_MODES else None
        return landscape if last or accuracy.enough else None

    def _survey(self, target: Target) -> Landscape:
        unknowns, draws = self.experimenter.unknowns, self._prior_draws
        wary = self.exact.kinked and target.size >= _WARY_UNKNOWNS
        hints = list(self._landmarks.peaks) if self._landmarks else []
        if unknowns.offsets:
            return hierarchy.settle(target, unknowns, draws, self._rng, wary, hints)
        if self._near and not self._emulation and not hints:
            return modes.resurvey(target, draws, self._near)
        return modes.survey(target, draws, self._rng, wary, hints)

    def _with_landmarks(self, emulation: Emulation, known: Landscape) -> Landscape:
        """Weights cannot show mass where no draw goes, so the exact posterior is searched too."""
        exact, unknowns = emulation.exact_target(), self.experimenter.unknowns
        if unknowns.offsets:
            found = hierarchy.landmarks(exact, unknowns, self._prior_draws, self._rng, known)
        else:
            found = modes.landmarks(exact, self._prior_draws, self._rng, known)
        self._landmarks = found
        if not found.news and not self._neglects(emulation, emulation.log_weights(found.peaks[:1])):
            return known
        self.history.append(Setback("missed_mass", "new_box"))
        emulation.cover(found)
        return emulation.close_in(self._survey, self._rng, found)

    def _neglects(self, emulation: Emulation, usual: np.ndarray) -> bool:
        """Whether a landmark's log weight is far above the `usual` ones."""
        assert self._landmarks is not None
        most = emulation.log_weights(self._landmarks.points).max()
        return bool(most > np.median(usual) + _MOST_NEGLECT)

    def _has_gaps(self, finer: Integral) -> bool:
        """Whether this resolution gives up on plausible values that the next can handle.

        Chains would shun them, and a check at the chains' draws could never show it.
        """
        points = compiling.in_parallel(self._target.at, self._prior_draws[:_GAP_DRAWS])
        gaps = np.array([point.y for point in points if not point.valid])
        return bool(len(gaps)) and bool(np.isfinite(self._potentials(finer, gaps)).any())

    def _potentials(self, integral: Integral, y: np.ndarray) -> np.ndarray:
        """Minus the log posterior density at [point, unknown]."""
        totals = compiling.in_parallel(integral.by_task, self.experimenter.each(y))
        return -np.sum(totals, axis=1) - self.experimenter.constrain(y).log_prior

    def _some(self, draws: np.ndarray, count: int) -> np.ndarray:
        return self._rng.choice(draws.reshape(-1, draws.shape[-1]), count, replace=False)

    def _accuracy(self, finer: Integral, draws: np.ndarray) -> Accuracy:
        """Of this resolution. An emulator's own error is corrected, so is no part of it."""

        def gaps(y: np.ndarray) -> np.ndarray:
            if self._emulation:
                return self._potentials(finer, y) - self._potentials(self.exact, y)
            return self._potentials(finer, y) - compiling.in_parallel(self._target.potential, y)

        self._checked, trials = self._some(draws, CHECK_DRAWS), len(self.exact.responses)
        if Accuracy.of(found := gaps(self._checked), trials).close_call:
            found = np.append(found, gaps(self._some(draws, _MORE_CHECK_DRAWS)))
        return Accuracy.of(found, trials)
