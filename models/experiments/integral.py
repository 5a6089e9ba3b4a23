"""The likelihood of a whole table as it is computed: planned, and at one resolution."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ..numerics.compiling import pytree
from ..trials.design import Levels, distinct_rows
from ..trials.displays import merged
from . import refinement
from .checking import Agreement
from .term import Observed, Term, picked

MOST_DISTORTION = 0.15
"""In nats. It bounds the shift of any posterior mean, in posterior SDs."""
_MOST_GAP = 0.5
"""Nats: the root of the sum of the trials' squared errors."""


class Accuracy(NamedTuple):
    """The log-likelihood's difference from the next finer one, over draws from a posterior."""

    offset: float
    """Its mean. That leaves the posterior alone, but counts when models are compared."""
    distortion: float
    """Its standard deviation."""
    enough: bool

    @classmethod
    def of(cls, gaps: np.ndarray, trials: int) -> Accuracy:
        offset, distortion = float(gaps.mean()), float(gaps.std(ddof=1) if len(gaps) > 1 else 0)
        enough = distortion <= MOST_DISTORTION and abs(offset) <= max(1, np.sqrt(trials / 1000))
        return cls(offset, distortion, bool(enough))

    @property
    def close_call(self) -> bool:
        """Whether a few more draws could well change `enough`."""
        return 1 / 1.5 < self.distortion / MOST_DISTORTION < 1.5


@pytree
class Total:
    """log p(responses | stimuli, parameters), as a function of the levels that are not fixed."""

    terms: list[tuple[Observed, Levels]]
    fixed: Levels

    def __call__(self, levels: Levels) -> Array:
        every = {**self.fixed, **levels}
        return sum(observed(picked(every, picks)) for observed, picks in self.terms)  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class Integral:
    """A term for each task. Methods take each parameter's levels, and supply the fixed ones."""

    terms: tuple[Term, ...]
    index: Mapping[str, np.ndarray]
    """Which of a parameter's levels applies: [trial] or [trial, column]."""
    fixed: Levels

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """[trial] from each task's."""
        return merged([term.task.rows for term in self.terms], [{"": p} for p in parts])[""]

    def _with(self, terms: Iterable[Term]) -> Integral:
        return replace(self, terms=tuple(terms))

    def _every(self, levels: Levels) -> Levels:
        return {**self.fixed, **levels}

    @cached_property
    def responses(self) -> np.ndarray:
        return self._joined([term.response for term in self.terms])

    def with_responses(self, responses: np.ndarray) -> Integral:
        return self._with(
            replace(term, response=responses[term.task.rows].astype(term.response.dtype))
            for term in self.terms
        )

    @property
    def typical(self) -> Levels:
        """The medians of the model's priors, with the fixed values."""
        found = {n: v[0] for term in self.terms[::-1] for n, v in term.experiment.typical.items()}
        return {n: np.full(self.index[n].max() + 1, v) for n, v in found.items()} | dict(self.fixed)

    @property
    def kinds(self) -> np.ndarray:
        """[trial]: trials of one kind have the same display, parameters and response."""
        own = [term.kinds()[1] * len(self.terms) + i for i, term in enumerate(self.terms)]
        return distinct_rows([self._joined(own)])[1]

    @property
    def continuous(self) -> np.ndarray:
        """[trial]: whether its likelihood is a density."""
        return self._joined(
            [np.full(len(t.response), t.task.response.continuous) for t in self.terms]
        )

    @property
    def method(self) -> str:
        return " and ".join(dict.fromkeys(term.behaviour.route.name for term in self.terms))

    @property
    def resolution(self) -> int:
        return max(term.resolution for term in self.terms)

    @property
    def is_finest(self) -> bool:
        return all(term.is_finest for term in self.terms)

    @property
    def is_exact(self) -> bool:
        return not self.resolution and all(term.behaviour.route.exact for term in self.terms)

    @property
    def costly(self) -> bool:
        """Whether a gradient is slow."""
        return any(term.behaviour.route.costly for term in self.terms)

    @property
    def affordable(self) -> bool:
        """Whether it would do for sampling all the same."""
        return all(t.behaviour.route.affordable or not t.behaviour.route.costly for t in self.terms)

    @property
    def kinked(self) -> bool:
        """Whether modes can be too narrow for a few starts to find."""
        return any(term.behaviour.route.kinked for term in self.terms)

    def total(self) -> Total:
        return Total([(term.condensed(), term.picks) for term in self.terms], dict(self.fixed))

    def compile(self) -> Integral:
        """Start on the code for `pointwise`, so that other work can overlap with that."""
        _ = [term.compiled for term in self.terms]
        return self

    def pointwise(self, levels: Levels, rng: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods, and with `rng` responses drawn from the likelihood: two of [trial]."""
        found = [term.pointwise(self._every(levels), rng) for term in self.terms]
        return self._joined([f.log_likelihood for f in found]), self._joined([f[1] for f in found])

    def log_likelihood(self, levels: Levels) -> np.ndarray:
        """[trial]"""
        return self.pointwise(levels)[0]

    def by_task(self, levels: Levels) -> np.ndarray:
        """The summed log-likelihoods: [task]."""
        return np.array([t.pointwise(self._every(levels)).log_likelihood.sum() for t in self.terms])

    def mean_choices(self, levels: Levels) -> np.ndarray:
        """[trial]: the expected number of a two-way choice, and 0 for any other response."""

        def mean(term: Term) -> np.ndarray:
            if not term.task.response.by_criteria:
                return np.zeros(len(term.response))
            chances = term.pointwise(self._every(levels)).frequencies
            return chances @ np.arange(chances.shape[1])

        return self._joined([mean(term) for term in self.terms])

    def unresolved(self, levels: Levels) -> int:
        """How many responses are too improbable for the integral to tell how improbable."""
        floors = [np.full(len(term.response), term.behaviour.route.floor) for term in self.terms]
        low = self.log_likelihood(levels) < np.log(3 * self._joined(floors))
        return int(np.sum(low & ~self.continuous))

    def finer(self, tasks: Sequence[bool] | None = None, step_2: bool = True) -> Integral:
        """The next resolution, of all tasks or of some."""
        pairs = zip(self.terms, tasks or [True] * len(self.terms), strict=True)
        return self._with(term.finer(step_2) if chosen else term for term, chosen in pairs)

    def at(self, resolution: int) -> Integral:
        return self._with(replace(term, resolution=resolution, inner=None) for term in self.terms)

    def refined(self, finer: Integral, draws: Sequence[Levels]) -> Integral:
        """As much of `finer` as matters at these draws: some tasks, and Step 2 only if needed."""
        open_ = np.array([not term.is_finest for term in self.terms])

        def matters(other: Integral, margin: float) -> np.ndarray:
            gaps = np.array([finer.by_task(levels) - other.by_task(levels) for levels in draws])
            return ~np.array(
                [Accuracy.of(margin * own, len(self.responses)).enough for own in gaps.T]
            )

        if draws and len(open_) > 1 and (wanted := open_ & matters(self, len(open_))).any():
            open_ = wanted
        terms = [b if o else a for a, b, o in zip(self.terms, finer.terms, open_, strict=True)]
        if draws and (inexact := open_ & [term.has_quadrature for term in self.terms]).any():
            cheaper = self.finer(inexact.tolist(), step_2=False)
            for task in np.flatnonzero(inexact & ~matters(cheaper, 3)):
                terms[task] = cheaper.terms[task]
        return self._with(terms)

    def settled(self, others: list[Levels]) -> Integral:
        """With no posterior yet: fine enough for simulated data at typical and other values."""
        integral, rng = self.at(1), np.random.default_rng(0)
        for levels in (self.typical, *others):
            simulated = integral.simulate(levels, rng)
            while True:
                coarse = integral.with_responses(simulated)
                gaps = coarse.finer().log_likelihood(levels) - coarse.log_likelihood(levels)
                rough = [not np.linalg.norm(gaps[t.task.rows]) <= _MOST_GAP for t in self.terms]
                open_ = np.logical_and(rough, [not term.is_finest for term in integral.terms])
                if not open_.any():
                    break
                integral = integral.finer(open_.tolist())
            if any(rough) and (other := integral.off_lattice()):
                return other.settled(others)
        return integral

    def against_reference(self, levels: Levels | None = None) -> list[Agreement]:
        """Each task beside the reference's simulation: at `levels`, or quickly at typical ones."""
        every = self.typical if levels is None else self._every(levels)
        found = [term.against_reference(every, first=levels is None) for term in self.terms]
        for one in found if levels is not None else ():
            if one.problem and not one.unresolved:
                raise ValueError(one.problem)
        return found

    def without_shortcuts(self, found: Sequence[Agreement] | None = None) -> Integral | None:
        """With the general route for the tasks that disagreed, or for all. None if none has one."""
        terms = list(self.terms)
        for task, term in enumerate(self.terms):
            if found is None or not (found[task].agrees or found[task].problem):
                terms[task] = term.without_shortcuts() or term
        return None if terms == list(self.terms) else self._with(terms)

    def off_lattice(self) -> Integral | None:
        """For when even the finest lattice is too coarse. None if no task is on one."""
        other = self._with(term.off_lattice() for term in self.terms)
        return None if other.terms == self.terms else other

    def simulate(self, levels: Levels, rng: np.random.Generator) -> np.ndarray:
        """A response to every trial, by running the program itself."""
        every = self._every(levels)
        drawn = [t.experiment.simulate(picked(every, t.picks), rng, 1)[:, 0] for t in self.terms]
        pairs = zip(self.terms, drawn, strict=True)
        return self._joined([term.task.response.recorded(own) for term, own in pairs])

    def predict(self, draws: Sequence[Levels]) -> dict[str, np.ndarray]:
        """Columns of predictions, averaged over `draws` and refined until they settle."""
        parts = []
        for term in self.terms:
            own = [picked(self._every(levels), term.picks) for levels in draws]
            expected, task = refinement.averaged(term.experiment, own), term.task
            parts.append(task.response.predicted(expected, task.displays, task.span))
        return merged([term.task.rows for term in self.terms], parts)
