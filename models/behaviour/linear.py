"""A decision variable that is linear in Gaussian measurements is itself Gaussian: exact."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..design import Design, Levels
from ..noises import normal_cdf
from ..program import Arguments
from ..world import Values
from .route import Group, Mixture, Route, Setup, between, join, pytree, static


@pytree
class Linear(Route):
    name = "closed form"

    setup: Setup = static()
    groups: list[Group]

    @classmethod
    def plan(cls, setup: Setup, design: Design, reference: Levels) -> Route:
        return cls(setup, Group.split(design))

    def __call__(self, levels: Levels) -> Any:
        return join([group.map(self._trial, levels) for group in self.groups])

    def _trial(self, arguments: Arguments, stimuli: Values, _: Any) -> Array | Mixture:
        setup = self.setup
        centre, width = setup.world.noise(arguments, stimuli)
        points = centre + width * jnp.eye(len(centre) + 1, len(centre), -1)
        variable = jax.vmap(lambda x: setup.variable_at(arguments, x))(points)
        mean = variable[:1]
        variance = jnp.sum((variable[1:] - mean) ** 2) + 1e-100
        if setup.mind.report == "estimate":
            sd = jnp.sqrt(variance + setup.motor_noise(arguments, mean) ** 2)
            return Mixture(jnp.ones(1), mean, sd)
        sd = jnp.sqrt(variance + arguments.get("decision_noise", 0.0) ** 2)
        return between(normal_cdf((setup.mind.thresholds(arguments) - mean) / sd))
