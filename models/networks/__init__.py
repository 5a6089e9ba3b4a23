"""Discrete Bayesian networks: the lecture's, any other given by its tables, and exact queries."""

from .elimination import posterior, query
from .tables import NETWORKS, Network, common_cause, common_effect, markov_chain, seven_nodes

__all__ = ["NETWORKS", "Network", "common_cause", "common_effect", "markov_chain", "posterior",
           "query", "seven_nodes"]  # fmt: skip
