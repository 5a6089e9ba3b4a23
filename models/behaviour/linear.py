"""A decision variable that is linear in Gaussian measurements is itself Gaussian: exact."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.noises import normal_cdf
from ..generative.program import Arguments
from ..generative.world import Values
from ..numerics.compiling import pytree, static
from ..responses.reproductions import Mixture
from ..trials.design import Design, Levels, blocks, distinct_rows
from .route import Group, Integrand, Route, between, join


@pytree
class Linear(Route):
    """The route for a decision variable that is linear in Gaussian measurements."""

    name = "closed form"
    grain = 256
    exact = True

    integrand: Integrand = static()
    groups: list[tuple[Group, Group]]
    """For each set size, its trials in blocks, and one trial for each distinct set of arguments."""
    place: np.ndarray

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        groups, places, start = [], [], 0
        for group in Group.split(design):
            first, cell = distinct_rows(list(group.index.values()))
            rows, place = blocks(cell)
            trials, cells = (
                Group(group.set_size, _rows_of(group.stimuli, r), _rows_of(group.index, i), e)
                for r, i, e in ((rows, rows[:, 0], cell[rows[:, 0]]), (first, first, ()))
            )
            groups.append((trials, cells))
            places.append(start + place)
            start += rows.size
        # Levels differ only in how Step 2 guards against rounding, so they share compiled code.
        integrand = integrand.at(int(integrand.resolution > 1))
        return cls(integrand, groups, np.concatenate(places))

    def rows(self, trials: np.ndarray) -> np.ndarray:
        return self.place[trials]

    @property
    def work(self) -> float:
        return 10 * len(self.place)

    def __call__(self, levels: Levels) -> Any:
        parts = []
        for trials, cells in self.groups:
            trial = partial(self._trial, cells.map(self._line, levels))
            found = trials.map(partial(_each_slot, trial), levels)
            parts.append(jax.tree.map(lambda a: a.reshape(-1, a.shape[-1]), found))
        return join(parts)

    def _line(self, arguments: Arguments, stimuli: Values, _: Any) -> tuple[Array, Array, Array]:
        """A measurement, the variable there, and its slope along each measurement."""
        centre, width = self.integrand.world.noise(arguments, stimuli)
        step = width + 1e-6 * jnp.abs(centre)
        centre, width = jax.lax.stop_gradient((centre, jnp.where(step > 0, step, 1)))
        points = centre + width * jnp.eye(len(centre) + 1, len(centre), -1)
        variable = jax.vmap(lambda x: self.integrand.variable_at(arguments, x))(points)
        return centre, variable[:1], (variable[1:] - variable[0]) / width

    def _trial(
        self, lines: Any, arguments: Arguments, stimuli: Values, cell: Array
    ) -> Array | Mixture:
        integrand, (origin, value, slope) = self.integrand, (part[cell] for part in lines)
        centre, width = integrand.world.noise(arguments, stimuli)
        mean = value + jnp.sum(slope * (centre - origin))
        variance = jnp.sum((slope * width) ** 2) + 1e-100
        if integrand.decision.response.continuous:
            sd = jnp.sqrt(variance + integrand.motor_noise(arguments, mean) ** 2)
            return Mixture(jnp.ones(1), mean, sd)
        sd = jnp.sqrt(variance + arguments.get("decision_noise", 0.0) ** 2)
        return between(normal_cdf((integrand.decision.thresholds(arguments) - mean) / sd))


def _rows_of(arrays: Values, rows: np.ndarray) -> Values:
    return {name: values[rows] for name, values in arrays.items()}


def _each_slot(trial: Any, arguments: Arguments, stimuli: Values, cell: Array) -> Any:
    return jax.vmap(lambda own: trial(arguments, own, cell))(stimuli)
