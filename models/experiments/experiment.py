"""An observer facing a table of trials: the link from parameter values to behaviour."""

from dataclasses import dataclass, replace

import numpy as np

from ..behaviour import simulation
from ..behaviour.behaviour import Behaviour
from ..behaviour.lattice import Lattice
from ..behaviour.route import FINEST, Integrand, Route
from ..behaviour.sobol import Sobol
from ..behaviour.symmetries import Symmetry
from ..responses.response import Response, Span
from ..trials.design import Design, Levels


@dataclass(frozen=True)
class Experiment:
    """A design with the route that suits it. It gives Step 3 at any resolution."""

    integrand: Integrand
    design: Design
    """The trials as they were given."""
    columns: Levels
    typical: Levels
    """Values of the parameters, which only centre numerical grids."""
    span: Span
    """The range of a continuous response, over which lapses are uniform."""
    route: type[Route] = Sobol
    symmetry: Symmetry = Symmetry()
    coarsest: int = 0
    """The lowest resolution of Step 3 that may be trusted."""

    @property
    def response(self) -> Response:
        return self.integrand.decision.response

    @property
    def response_count(self) -> int:
        """The most responses that any trial allows."""
        return self.response.width(self.design.set_size)

    def take(self, rows: np.ndarray) -> Experiment:
        return replace(self, design=self.design.take(rows))

    def general(self) -> Experiment | None:
        """The same without any shortcut; None if it takes none."""
        own, symmetric = self.integrand, self.symmetry.moved or self.symmetry.mirrored
        if self.route is Sobol and not (own.summed or own.on_lattice) and not symmetric:
            return None
        plain = Integrand(own.world, own.decision, own.motor)
        return replace(self, integrand=plain, route=Sobol, symmetry=Symmetry())

    def off_lattice(self) -> Experiment:
        return replace(self, integrand=replace(self.integrand, on_lattice=False))

    def behaviour(
        self, resolution: int, inner: int | None = None, sloped: bool = False
    ) -> Behaviour:
        """Step 3 at one `resolution`, and Step 2 at `inner`. Equal trials are computed once.

        `sloped` says that a gradient in the parameters may be wanted.
        """
        design, columns = self.symmetry.on_design(self.design, self.columns)
        exchangeable = self.integrand.pooling in ("sum", "max")
        design, kind = (design.sorted() if exchangeable else design).distinct()
        # For a choice the other routes are finer, but too slow to sample with.
        shared = self.integrand.on_lattice and (sloped or self.response.continuous)
        method = Lattice if shared else self.route
        design, place = design.padded(method.grain if resolution < FINEST else 1)
        if inner is None:
            # Step 2 is far more accurate than Step 3, so it goes further only if the check asks.
            inner = max(min(resolution, 1 if self.route is Sobol else 2), self.integrand.resolution)
        decision = self.integrand.at(inner).decision.refined(sloped=sloped)
        integrand = replace(self.integrand, resolution=resolution, decision=decision)
        route = method.plan(integrand, design, {**columns, **self.typical})
        counts = self.response.counts(self.design.set_size)
        trials = route.rows(place[kind]), self.design.index["lapse"], counts
        outcomes = len(design) * self.response_count
        return Behaviour(route, self.response, columns, *trials, self.span, outcomes)

    def simulate(self, parameters: Levels, rng: np.random.Generator, repeats: int) -> np.ndarray:
        """Responses drawn by running the program and the observer: [trial, repeat]."""
        design, integrand = self.design, self.integrand.at(max(self.integrand.resolution, 1))
        levels = {**self.columns, **parameters}
        response = simulation.decisions(integrand, design, levels, rng, repeats)
        lapsed = rng.random(response.shape) < levels["lapse"][design.index["lapse"], None]
        return self.response.with_lapses(response, lapsed, design.set_size[:, None], self.span, rng)
