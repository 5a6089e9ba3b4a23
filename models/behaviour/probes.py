"""Test displays, on which a program is asked whether a shortcut holds."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..design import Design, Levels
from ..program import Site
from ..world import Values, size, split

PROBES = 48
TOLERANCE = 1e-7


class Probes(NamedTuple):
    """Test displays; every array starts with the axis [probe]."""

    arguments: Values
    other: Values
    """The same with other parameter values, and each argument one number."""
    stimuli: Values
    elsewhere: Values
    """The stimuli of another display."""
    normals: Values


def make_probes(design: Design, levels: Levels, spread: Levels, sources: list[Site]) -> Probes:
    rng = np.random.default_rng(0)
    largest = np.flatnonzero(design.set_size == design.set_size.max())
    trials = design.take(rng.choice(largest, PROBES))

    def draw(name: str, index: np.ndarray) -> np.ndarray:
        return rng.choice(spread[name], index.shape) if name in spread else levels[name][index]

    # Wild measurements too: a kink may lie far from these stimuli.
    normals = rng.normal(size=(PROBES, size(sources))) * np.resize([1, 1, 3, 10], (PROBES, 1))
    return Probes(
        {name: draw(name, index) for name, index in trials.index.items()},
        {
            name: draw(name, rng.choice(np.unique(index), PROBES))
            for name, index in design.index.items()
        },
        trials.stimuli,
        {name: values[::-1] for name, values in trials.stimuli.items()},
        split(normals, sources),
    )


def gap_between(a: Array, b: Array) -> Array:
    return jnp.max(jnp.abs(a - b) / (1 + jnp.abs(a) + jnp.abs(b)))
