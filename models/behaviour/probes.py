"""Test displays, on which a program is asked whether a shortcut holds."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.program import Site
from ..generative.world import Values, size, split
from ..trials.design import Design, Levels

PROBES = 48
"""Probes are run in batches of this many, which share compiled code."""
TOLERANCE = 1e-7

_MOST_VALUES = 96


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
    """Every kind of trial, twice: with the values in `levels`, then with parameters from `spread`.

    Small displays repeat their items up to the largest set size, so that one shape serves all.
    """
    rng = np.random.default_rng(0)
    rows = design.kinds(levels, _MOST_VALUES)
    rows = np.append(rows, rng.choice(len(design), -(len(rows) + 12) % (PROBES // 2) + 12))
    rows, in_use = np.tile(rows, 2), np.arange(2 * len(rows)) < len(rows)
    items = np.arange(design.set_size.max()) % design.set_size[rows, None]

    def filled(array: np.ndarray) -> np.ndarray:
        return array[rows[:, None], items] if array.ndim > 1 else array[rows]

    def draw(name: str, index: np.ndarray) -> np.ndarray:
        if name not in spread:
            return levels[name][index]
        plausible = rng.choice(spread[name], index.shape)
        return (
            np.where(in_use, levels[name][index].T, plausible.T).T if name in levels else plausible
        )

    # Wild measurements too: a kink may lie far from these stimuli.
    wildness = rng.choice([1, 1, 3, 10], (len(rows), 1))
    stimuli = {name: filled(values) for name, values in design.stimuli.items()}
    return Probes(
        {name: draw(name, filled(index)) for name, index in design.index.items()},
        {
            name: draw(name, rng.choice(np.unique(index), len(rows)))
            for name, index in design.index.items()
        },
        stimuli,
        {name: values[::-1] for name, values in stimuli.items()},
        split(rng.normal(size=(len(rows), size(sources))) * wildness, sources),
    )


def gap_between(a: Array, b: Array, unit: Array | float = 1.0) -> Array:
    """The largest difference, relative to the values, or to `unit` where they are smaller."""
    return jnp.max(jnp.abs(a - b) / (unit + jnp.abs(a) + jnp.abs(b) + 1e-300), initial=0.0)
