"""Exact queries on a discrete network, by eliminating its variables one at a time."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from ..generative.densities import log_prob
from ..generative.program import Program, ancestors, any_value
from ..inference.marginal import MOST_TERMS
from ..numerics.compiling import in_double, jit_once
from ..trials.columns import suggest
from .tables import Network, find_state, meaning

_MOST_ROWS = 200_000
_NO_ARGUMENTS = {"set_size": 1}


class Factor(NamedTuple):
    """A table of log probabilities over some nodes."""

    nodes: tuple[str, ...]
    log: np.ndarray
    """One axis per node."""


@in_double
def posterior(
    network: Callable[..., Any] | Mapping[str, Any],
    node: str,
    given: Mapping[str, Any] | None = None,
    **settings: Hashable,
) -> np.ndarray:
    """p(node | given), over the node's named states in order, or its rising values: [value].

    `network` is a NumPyro program, called with `settings`, or the tables of a `Network`. Nodes in
    `given` may be continuous; all others that bear on the answer must be discrete.
    """
    return query(network, node, given or {}, settings)[1]


@in_double
def query(
    network: Any, node: str, given: Mapping[str, Any], settings: Mapping[str, Hashable]
) -> tuple[list[Any], np.ndarray]:
    """The node's values, and their posterior probabilities."""
    network = Network(network) if isinstance(network, Mapping) else network
    program = Program(network, tuple(settings.items()))
    for name in settings.keys() - Program(network).arguments.keys():
        raise ValueError(f"The network has no setting '{name}'. Pass evidence as given={{…}}.")
    sites = program.sites(_NO_ARGUMENTS)
    for name in {node, *given} - sites.keys():
        raise ValueError(f"The network has no node '{name}'. {suggest(name, sites)}")
    values, factors = _factors(program, node, given)
    labels = {**values, **getattr(network, "values", {})}
    for name, value in given.items():
        chosen = np.arange(len(labels[name])) == find_state(name, labels[name], value)
        factors.append(Factor((name,), np.where(chosen, 0, -np.inf)))
    log_joint = _eliminate(factors, node, {name: len(v) for name, v in values.items()})
    if not np.isfinite(log_joint).any():
        evidence = ", ".join(f"{name}={value}" for name, value in given.items())
        raise ValueError(
            f"The evidence {evidence} is impossible in this network. Check it and the tables."
        )
    return list(labels[node]), np.exp(log_joint - logsumexp(log_joint))


def _factors(
    program: Program, node: str, given: Mapping[str, Any]
) -> tuple[dict[str, tuple[Any, ...]], list[Factor]]:
    """Each relevant node's values and conditional table. Other nodes sum to 1 and drop out."""
    sites, parents = program.sites(_NO_ARGUMENTS), program.parents(_NO_ARGUMENTS)
    relevant = ancestors(parents, (node, *given)) | {node, *given}
    random = [name for name, site in sites.items() if site.family and name in relevant]
    values: dict[str, tuple[Any, ...]] = {}
    for name in random:
        if sites[name].shape or not (sites[name].values or (name in given and name != node)):
            raise ValueError(
                f"Node '{name}' is not a single discrete value, so it cannot be enumerated. Give"
                " its value, write it as separate Categorical nodes, or use an Observer."
            )
        values[name] = sites[name].values or (meaning(given[name]),)
        if isinstance(values[name][0], str):
            raise ValueError(f"Node '{name}' cannot be {given[name]}. Give it a number.")

    stop, scopes = tuple(random), {}
    for name in sorted({*random, node, *given}, key=list(sites).index):
        causes = ancestors(parents, (name,), tuple(n for n in stop if n != name))
        scopes[name] = tuple(n for n in random if n in causes or n == name)
    sizes = {name: math.prod(len(values[n]) for n in scope) for name, scope in scopes.items()}
    if sum(sizes.values()) > _MOST_ROWS:
        widest = max(sizes, key=sizes.__getitem__)
        raise ValueError(
            f"The tables have over {_MOST_ROWS:,} entries. Give '{widest}' fewer parents."
        )

    # One run of the program fills every table, each from its own block of rows.
    rows = {name: np.full(sum(sizes.values()), values[name][0]) for name in random}
    starts = dict(zip(scopes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    for name, scope in scopes.items():
        for n, column in zip(
            scope, np.meshgrid(*(values[n] for n in scope), indexing="ij"), strict=True
        ):
            rows[n][starts[name] : starts[name] + sizes[name]] = column.ravel()

    def run(row: Mapping[str, Any]) -> dict[str, Any]:
        trace = program.run(_NO_ARGUMENTS, lambda n, fn: row.get(n, any_value(n, fn)))
        return {
            n: log_prob(trace[n]["fn"], row[n]) if n in row else jnp.asarray(trace[n]["value"])
            for n in scopes
        }

    found, factors = jax.device_get(jit_once(jax.vmap(run))(rows)), []
    for name, scope in scopes.items():
        table = found[name][starts[name] :][: sizes[name]].reshape([len(values[n]) for n in scope])
        if name not in random:
            outcomes = np.unique(table)
            values[name], scope = tuple(outcomes.tolist()), (*scope, name)
            table = np.where(table[..., None] == outcomes, 0, -np.inf)
        elif sites[name].values and not np.allclose(
            np.exp(table).sum(scope.index(name)), 1, atol=1e-3
        ):
            raise ValueError(f"The probabilities of '{name}' must lie in 0 to 1 and add up to 1.")
        factors.append(Factor(scope, table))
    return values, factors


def _eliminate(factors: list[Factor], keep: str, sizes: Mapping[str, int]) -> np.ndarray:
    """Sum out every node but one, always taking the one that makes the smallest table next."""

    def scope(node: str) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys([node, *(n for f in factors if node in f.nodes for n in f.nodes)])
        )

    remaining = [name for name in sizes if name != keep]
    while remaining:
        node = min(remaining, key=lambda name: math.prod(sizes[n] for n in scope(name)))
        nodes = scope(node)
        if (entries := math.prod(sizes[n] for n in nodes)) > MOST_TERMS:
            raise ValueError(
                f"Summing out '{node}' takes a table of {entries:,} entries; the limit is"
                f" {MOST_TERMS:,}. The network has too many loops for an exact answer."
            )
        joint = _product([f for f in factors if node in f.nodes], nodes)
        factors = [f for f in factors if node not in f.nodes] + [
            Factor(nodes[1:], logsumexp(joint, 0))
        ]
        remaining.remove(node)
    return _product(factors, (keep,))


def _product(factors: list[Factor], nodes: tuple[str, ...]) -> np.ndarray:
    total = np.zeros((1,) * len(nodes))
    for own, log in factors:
        padded = np.reshape(log, np.shape(log) + (1,) * (len(nodes) - len(own)))
        total = total + np.moveaxis(padded, range(len(own)), [nodes.index(n) for n in own])
    return total
