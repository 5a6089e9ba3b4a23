"""A decision variable that is linear in Gaussian measurements is itself Gaussian: exact."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..design import Design, Levels, distinct_rows
from ..noises import normal_cdf
from ..program import Arguments
from ..world import Values
from .route import Group, Mixture, Route, Setup, between, join, pytree, static


@pytree
class Linear(Route):
    name = "closed form"
    grain = 256

    setup: Setup = static()
    groups: list[tuple[Group, Group]]
    """For each set size, its trials, and one trial for each distinct set of arguments."""

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        def cells(trials: Design) -> tuple[np.ndarray, np.ndarray]:
            return distinct_rows(
                [
                    trials.set_size,
                    *(i * trials.shown if i.ndim > 1 else i for i in trials.index.values()),
                ]
            )

        groups = Group.split(design, lambda trials: cells(trials)[1])
        return cls(
            setup, list(zip(groups, Group.split(design.take(cells(design)[0])), strict=True))
        )

    def __call__(self, levels: Levels) -> Any:
        return join(
            [
                trials.map(partial(self._trial, cells.map(self._line, levels)), levels)
                for trials, cells in self.groups
            ]
        )

    def _line(self, arguments: Arguments, stimuli: Values, _: Any) -> tuple[Array, Array, Array]:
        """A measurement, the variable there, and its slope along each measurement."""
        centre, width = self.setup.world.noise(arguments, stimuli)
        centre, width = jax.lax.stop_gradient((centre, width + jnp.abs(centre)))
        points = centre + width * jnp.eye(len(centre) + 1, len(centre), -1)
        variable = jax.vmap(lambda x: self.setup.variable_at(arguments, x))(points)
        return centre, variable[:1], (variable[1:] - variable[0]) / width

    def _trial(
        self, lines: Any, arguments: Arguments, stimuli: Values, cell: Array
    ) -> Array | Mixture:
        setup, (origin, value, slope) = self.setup, (part[cell] for part in lines)
        centre, width = setup.world.noise(arguments, stimuli)
        mean = value + jnp.sum(slope * (centre - origin))
        variance = jnp.sum((slope * width) ** 2) + 1e-100
        if setup.mind.report == "estimate":
            sd = jnp.sqrt(variance + setup.motor_noise(arguments, mean) ** 2)
            return Mixture(jnp.ones(1), mean, sd)
        sd = jnp.sqrt(variance + arguments.get("decision_noise", 0.0) ** 2)
        return between(normal_cdf((setup.mind.thresholds(arguments) - mean) / sd))
