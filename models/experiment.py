"""An observer facing a table of trials: the link from parameter values to behaviour."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from .behaviour import simulation
from .behaviour.responses import Behaviour, Choices, Reproductions
from .behaviour.route import FINEST, Route, Setup
from .compiling import jit
from .design import Design, Levels

_UNSETTLED = 0.005


@dataclass(frozen=True)
class Experiment:
    setup: Setup
    route: type[Route]
    design: Design
    columns: Levels
    reference: Levels
    """Typical values of the parameters, which only centre numerical grids."""
    response_count: int
    span: tuple[float, float] = (0.0, 1.0)
    """The range of a continuous response, over which lapses are uniform."""
    step: float = 0.0

    def take(self, rows: np.ndarray) -> "Experiment":
        return replace(self, design=self.design.take(rows))

    def behaviour(self, level: int) -> Behaviour:
        """Step 3 at one level of resolution. Equal trials are computed once."""
        exchangeable = self.setup.pooling in ("sum", "max")
        design, kind = (self.design.sorted() if exchangeable else self.design).distinct()
        design, place = design.padded(self.route.grain)
        route = self.route.plan(self.setup.at(level), design, {**self.columns, **self.reference})
        set_size = self.design.set_size if self.setup.mind.report == "item" else None
        most = self.response_count if set_size is None else int(set_size.max())
        trials = route.rows(place[kind]), self.design.index["lapse"], set_size
        return Behaviour(route, self.columns, *trials, self.span, self.step, len(design) * most)

    def converged(self, parameters: Levels) -> np.ndarray:
        """Probabilities [trial, response], each trial refined until it stops changing."""
        rows = np.arange(len(self.design))
        result = np.array(respond(self.behaviour(1), parameters).probability)
        for level in range(2, FINEST + 1):
            behaviour = self.take(rows).behaviour(level)
            finer = np.asarray(respond(behaviour, parameters).probability)
            change = np.abs(finer - result[rows, : finer.shape[1]]).max(1)
            result[rows, : finer.shape[1]] = finer
            rows = rows[~(change < behaviour.route.tolerance)]
            if not len(rows):
                return result
        if not np.isfinite(result).all():
            raise ValueError(
                "These parameter values give the program an invalid distribution, or a decision"
                " that flips too often to follow. Check the values."
            )
        if change.max() > _UNSETTLED:
            message = f"{len(rows)} trial(s) may be off by {change.max():.1g} in probability."
            warnings.warn(f"{message} Their noise is too extreme to resolve.", stacklevel=5)
        return result

    def simulate(
        self, parameters: Levels, rng: np.random.Generator, repeats: int, often: bool = False
    ) -> np.ndarray:
        """Responses drawn by running the program and the observer: [trial, repeat].

        `often` says that enough calls will follow to repay optimizing the code.
        """
        design, setup = self.design, self.setup.at(1)
        levels = {**self.columns, **parameters}
        response = simulation.decisions(setup, design, levels, rng, repeats, often)
        lapsed = rng.random(response.shape) < levels["lapse"][design.index["lapse"], None]
        if setup.mind.report == "estimate":
            return np.where(lapsed, rng.uniform(*self.span, response.shape), response)
        count = design.set_size[:, None] if setup.mind.report == "item" else self.response_count
        return np.where(lapsed, rng.integers(count, size=response.shape), response)


@jit
def respond(behaviour: Behaviour, parameters: Levels) -> Choices | Reproductions:
    return behaviour(parameters)
