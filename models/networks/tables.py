"""Discrete Bayesian networks: the lecture's, and any other given by its tables."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ...data.formats.text import decoded
from ..trials.columns import suggest
from . import bif


def common_cause() -> None:
    """B ← A → C. B and C are dependent, but independent once A is known."""
    a = numpyro.sample("A", dist.Bernoulli(0.3))
    numpyro.sample("B", dist.Bernoulli(jnp.where(a, 0.8, 0.1)))
    numpyro.sample("C", dist.Bernoulli(jnp.where(a, 0.7, 0.2)))


def common_effect() -> None:
    """A → C ← B. A and B are independent, but once C is seen, either explains the other away."""
    a = numpyro.sample("A", dist.Bernoulli(0.2))
    b = numpyro.sample("B", dist.Bernoulli(0.2))
    numpyro.sample("C", dist.Bernoulli(1 - 0.95 * 0.2**a * 0.2**b))


def markov_chain(length: int = 3) -> None:
    """X1 → X2 → … Each node keeps its parent's value nine times in ten."""
    x = numpyro.sample("X1", dist.Bernoulli(0.5))
    for step in range(2, length + 1):
        x = numpyro.sample(f"X{step}", dist.Bernoulli(jnp.where(x, 0.9, 0.1)))


def seven_nodes() -> None:
    """For the lecture's homework, p(A | E, F). Its arrows and numbers are our own."""
    a = numpyro.sample("A", dist.Bernoulli(0.4))
    b = numpyro.sample("B", dist.Bernoulli(0.3))
    c = numpyro.sample("C", dist.Bernoulli(jnp.where(a, 0.8, 0.2)))
    d = numpyro.sample("D", dist.Bernoulli(0.1 + 0.5 * a + 0.3 * b))
    numpyro.sample("E", dist.Bernoulli(jnp.where(c, 0.9, 0.25)))
    numpyro.sample("F", dist.Bernoulli(0.05 + 0.2 * c + 0.6 * d))
    numpyro.sample("G", dist.Bernoulli(jnp.where(d, 0.7, 0.1)))


NETWORKS = {
    "common-cause": common_cause,
    "common-effect": common_effect,
    "markov-chain": markov_chain,
    "seven-nodes": seven_nodes,
}


class Network:
    """The NumPyro program of a network given by tables.

    Each node has `probabilities`, [value of each parent…, own value], and optionally `parents`
    and names for its `values`.
    """

    def __init__(self, nodes: Mapping[str, Mapping[str, Any]]) -> None:
        for name, node in nodes.items():
            if not isinstance(node, Mapping) or not {"probabilities"} <= set(node) <= {
                "probabilities",
                "parents",
                "values",
            }:
                raise ValueError(
                    f"Node '{name}' needs probabilities, and may have parents and values."
                )
        self._parents = {name: list(node.get("parents", ())) for name, node in nodes.items()}
        for name, parents in self._parents.items():
            for parent in set(parents) - nodes.keys():
                raise ValueError(
                    f"Node '{name}' has the unknown parent '{parent}'. {suggest(parent, nodes)}"
                )
        try:
            order = list(TopologicalSorter(self._parents).static_order())
        except CycleError as error:
            raise ValueError(
                f"The arrows {' → '.join(error.args[1])} form a cycle. Remove one."
            ) from None
        self._tables: dict[str, np.ndarray] = {}
        self.values: dict[str, list[Any]] = {}
        for name in order:
            self._add(name, nodes[name])

    def _add(self, name: str, node: Mapping[str, Any]) -> None:
        shape = tuple(len(self.values[parent]) for parent in self._parents[name])
        try:
            table = np.array(node["probabilities"], float)
        except TypeError, ValueError:
            table = np.zeros(())
        if table.ndim == 0 or table.shape[:-1] != shape:
            raise ValueError(
                f"The probabilities of '{name}' must be nested lists of shape {(*shape, 'values')}:"
                " one level for each parent, then one for its own values."
            )
        if not (np.all(table >= 0) and np.allclose(table.sum(-1), 1, rtol=0, atol=1e-3)):
            raise ValueError(f"Each row of the probabilities of '{name}' must add up to 1.")
        self._tables[name] = table / table.sum(-1, keepdims=True)
        self.values[name] = list(node.get("values", range(table.shape[-1])))
        if not len(self.values[name]) == len(set(self.values[name])) == table.shape[-1]:
            raise ValueError(f"Node '{name}' needs {table.shape[-1]} different names in values.")

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Network:
        """From a BIF file, or a TOML or JSON file with one table per node."""
        parsers: dict[str, Any] = {".json": json.loads, ".bif": bif.nodes}
        return cls(parsers.get(Path(path).suffix.lower(), tomllib.loads)(decoded(Path(path))))

    def __call__(self) -> None:
        drawn: dict[str, Any] = {}
        for name, table in self._tables.items():
            row = jnp.asarray(table)[tuple(drawn[parent] for parent in self._parents[name])]
            drawn[name] = numpyro.sample(name, dist.Categorical(row))


def meaning(value: Any) -> Any:
    """The number or truth value that a text spells; other text in lower case."""
    if not isinstance(value, str):
        return value.item() if getattr(value, "shape", None) == () else value
    text = value.strip().lower()
    for convert in ({"true": True, "false": False}.__getitem__, int, float):
        with suppress(KeyError, ValueError):
            if text != "nan":
                return convert(text)
    return text


def find_state(node: str, states: Sequence[Any], value: Any) -> int:
    """Which of a node's states `value` names: as it is, by its spelling, or by its meaning.

    A whole number is a position only if no state could be mistaken for a number.
    """
    meant, meanings = meaning(value), [meaning(state) for state in states]
    for matches in (
        [type(state) is type(value) and state == value for state in states],
        [str(state) == str(value) for state in states],
        [type(own) is type(meant) and own == meant for own in meanings],
        [np.array_equal(own, meant) for own in meanings],
    ):
        if sum(matches) == 1:
            return matches.index(True)
    words = all(isinstance(own, str) for own in meanings)
    if words and type(meant) in (int, float) and meant in range(len(states)):
        return int(meant)
    raise ValueError(f"Node '{node}' cannot be {value}. It is one of {list(states)}.")
