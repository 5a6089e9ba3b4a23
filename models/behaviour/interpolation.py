"""Local polynomial interpolation between evenly spaced nodes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def lagrange(position: Any, order: int) -> list[Any]:
    """The weight of each of the nodes 0 … order − 1 at `position`."""
    weights = []
    for node in range(order):
        weight = 1.0
        for other in set(range(order)) - {node}:
            weight = weight * (position - other) / (node - other)
        weights.append(weight)
    return weights


def cubic_weights(position: Array, count: int) -> tuple[Array, Array]:
    """The first of four neighbours among `count` nodes, and their weights: [...], [..., 4]."""
    start = jnp.clip(jnp.floor(position) - 1, 0, count - 4)
    return start.astype(int), jnp.stack(lagrange(position - start, 4), axis=-1)


def stimulus_stencil(
    stimulus: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`count` probe stimuli, and for each stimulus its neighbours and their weights, [n, 6].

    Probes are even in asinh, densest near 0, where a model puts the stimulus that matters most.
    """
    unit = np.abs(stimulus).max() / 24
    t = np.arcsinh(stimulus / unit)
    nodes, step = np.linspace(t.min(), t.max(), count, retstep=True)
    position = (t - nodes[0]) / step
    start = np.clip(np.floor(position).astype(int) - 2, 0, count - 6)
    weights = np.stack(lagrange(position - start, 6), axis=-1)
    return unit * np.sinh(nodes), start[:, None] + np.arange(6), weights
