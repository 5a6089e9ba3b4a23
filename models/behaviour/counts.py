"""A few discrete measurements, such as spike counts: sum over every value that they can take."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.program import Arguments, Site
from ..generative.world import Values, size, split
from ..numerics.compiling import pytree, static
from ..responses.reproductions import Mixture
from . import roots
from .route import Group, Integrand, TrialByTrial, blockwise, example

_VALUES = {1: (48, 96, 256, 1024, 4096), 2: (24, 40, 64, 128, 384)}
"""How many values each of one or two measurements takes. Wider ranges skip evenly."""
_REACH = (5.0, 5.5, 6.5, 7.3, 8.0)
_MOST_COMBINATIONS = 1024


@pytree
class Counts(TrialByTrial):
    """The route that enumerates discrete measurements."""

    name = "enumeration of the measurements"

    integrand: Integrand = static()
    groups: list[Group]

    @staticmethod
    def suits(sources: list[Site]) -> bool:
        return all(site.discrete and not site.multivariate for site in sources) and (
            size(sources) in _VALUES or math.prod(_widths(sources, 0)) <= _MOST_COMBINATIONS
        )

    @property
    def count(self) -> int:
        sources = self.integrand.world.sources(example(self.groups[-1]))
        return math.prod(_widths(sources, self.integrand.resolution))

    def _trial(self, arguments: Arguments, stimuli: Values, _: Any) -> Array | Mixture:
        integrand, world = self.integrand, self.integrand.world
        sources = world.sources(arguments)
        widths = np.array(_widths(sources, integrand.resolution))

        def quantiles(z: float) -> Array:
            trace = world.run(arguments, stimuli, split(jnp.full(len(widths), z), sources))
            ends = [
                jnp.full(s.shape, s.values[-(z > 0)])
                if len(s.values or ()) <= widths.max() and s.values
                else trace[s.name]["value"]
                for s in sources
            ]
            return jnp.concatenate([end.ravel() for end in ends])

        low, high = (
            quantiles(-_REACH[integrand.resolution]),
            quantiles(_REACH[integrand.resolution]),
        )
        stride = (high - low) // widths + 1
        points = low + stride * np.indices(tuple(widths)).reshape(len(widths), -1).T

        def one(values: Array) -> tuple[Array, Array]:
            seen, log_chance = world.weigh(arguments, {**stimuli, **split(values, sources)}, {})
            return integrand.decision.variable(arguments, seen), log_chance

        variable, log_chance = blockwise(one, jnp.minimum(points, high), integrand.terms(arguments))
        weight = jax.nn.softmax(log_chance, where=(points <= high).all(1))
        if integrand.decision.response.continuous:
            return Mixture(weight, variable, integrand.motor_noise(arguments, variable) + 1e-50)
        margin = jax.vmap(roots.margins, (0, None))(
            variable, integrand.decision.thresholds(arguments)
        )
        return integrand.responses(margin, arguments.get("decision_noise"), weight)


def _widths(sources: list[Site], resolution: int) -> list[int]:
    """How many values each number among the sources takes."""
    most = _VALUES.get(size(sources), (_MOST_COMBINATIONS + 1,) * 5)[resolution]
    return [min(len(s.values or ()) or most, most) for s in sources for _ in range(size([s]))]
