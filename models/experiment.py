"""An observer facing a table of trials: the link from parameter values to behaviour."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .behaviour import simulation
from .behaviour.responses import Behaviour, Choices, Reproductions, in_span
from .behaviour.route import FINEST, Route, Setup
from .behaviour.sobol import Sobol
from .behaviour.symmetries import Symmetry
from .coding import Coding
from .compiling import jit_for
from .design import Design, Levels


@dataclass(frozen=True)
class Experiment:
    setup: Setup
    design: Design
    """The trials as they were given."""
    columns: Levels
    reference: Levels
    """Typical values of the parameters, which only centre numerical grids."""
    coding: Coding
    span: tuple[float, float] = (0.0, 1.0)
    """The range of a continuous response, over which lapses are uniform."""
    step: float = 0.0
    route: type[Route] = Sobol
    symmetry: Symmetry = Symmetry()
    coarsest: int = 0
    """The lowest level of Step 3 that may be trusted."""

    @property
    def response_count(self) -> int:
        """The most responses that any trial allows."""
        counts = self.coding.counts(self.design.set_size)
        return self.coding.count if counts is None else int(counts.max())

    def take(self, rows: np.ndarray) -> "Experiment":
        return replace(self, design=self.design.take(rows))

    def general(self) -> "Experiment | None":
        """The same without any shortcut; None if it takes none."""
        setup = Setup(self.setup.world, self.setup.mind, self.setup.motor)
        symmetric = self.symmetry.moved or self.symmetry.mirrored
        if self.route is Sobol and not self.setup.summed and not symmetric:
            return None
        return replace(self, setup=setup, route=Sobol, symmetry=Symmetry())

    def behaviour(self, level: int, inner: int | None = None, sloped: bool = False) -> Behaviour:
        """Step 3 at one `level`, and Step 2 at `inner`. Equal trials are computed once.

        `sloped` says that a gradient in the parameters may be wanted.
        """
        design, columns = self.symmetry.on_design(self.design, self.columns)
        exchangeable = self.setup.pooling in ("sum", "max")
        design, kind = (design.sorted() if exchangeable else design).distinct()
        design, place = design.padded(self.route.grain if level < FINEST else 1)
        if inner is None:
            # Step 2 is far more accurate than Step 3, so it goes further only if the check asks.
            inner = max(min(level, 1 if self.route is Sobol else 2), self.setup.level)
        setup = replace(
            self.setup, level=level, mind=self.setup.at(inner).mind.refined(sloped=sloped)
        )
        route = self.route.plan(setup, design, {**columns, **self.reference})
        counts = self.coding.counts(self.design.set_size)
        trials = route.rows(place[kind]), self.design.index["lapse"], counts
        responses = self.span, self.step, self.setup.mind.period
        return Behaviour(route, columns, *trials, *responses, len(design) * self.response_count)

    def simulate(self, parameters: Levels, rng: np.random.Generator, repeats: int) -> np.ndarray:
        """Responses drawn by running the program and the observer: [trial, repeat]."""
        design, setup = self.design, self.setup.at(max(self.setup.level, 1))
        levels = {**self.columns, **parameters}
        response = simulation.decisions(setup, design, levels, rng, repeats)
        lapsed = rng.random(response.shape) < levels["lapse"][design.index["lapse"], None]
        if setup.mind.report == "estimate":
            response = np.where(lapsed, rng.uniform(*self.span, response.shape), response)
            return in_span(response, self.span, setup.mind.period)
        counts = self.coding.counts(design.set_size)
        count = self.coding.count if counts is None else counts[:, None]
        return np.where(lapsed, rng.integers(count, size=response.shape), response)


def respond(behaviour: Behaviour, parameters: Levels, calls: int = 1) -> Any:
    """`Choices` or `Reproductions`. `calls` says how many of the same shape will be made."""
    return _respond(calls * behaviour.route.work)(behaviour, parameters)


@jit_for
def _respond(behaviour: Behaviour, parameters: Levels) -> Choices | Reproductions:
    return behaviour(parameters)
