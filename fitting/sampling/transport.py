"""Coordinates in which a hierarchical posterior is nearly standard normal, whatever the spreads.

Offsets taken as they are make a funnel when a member has few trials, and offsets in units of their
spread make one when it has many. Given the spreads, though, everything else is close to Gaussian,
with precision Q = curvature + the offsets' prior precision. So y = Q⁻¹ pull + Q^(−½) z suits both.

Members share no trial, so Q is factorized member by member, at a cost linear in their number.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from ..regression.unknowns import Unknowns


def positive(matrix: np.ndarray) -> np.ndarray:
    """The symmetric part of a matrix, with its negative eigenvalues reflected."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * np.abs(values)) @ vectors.T


class _Root(NamedTuple):
    """The upper triangular R with Rᵀ R = Q, and R⁻ᵀ pull as one more column."""

    own: list[Array]
    """[effect][member, effect + shared unknown + 1]"""
    shared: Array
    """[shared unknown, shared unknown + 1]"""


class Transport(NamedTuple):
    """The map from nearly standard normal z to the unknowns y of a hierarchical model."""

    own: Any
    """[member, effect, effect + shared unknown + 1]: the curvature's rows, each with its pull."""
    shared: Any
    """[shared unknown, shared unknown + 1]. A spread's row is the identity's."""
    pooling: Any
    """1, or 0 to leave the offsets' prior out."""

    @classmethod
    def identity(cls, unknowns: Unknowns) -> Transport:
        flat = np.zeros(unknowns.size)
        return cls.fitted(unknowns, np.eye(unknowns.size), flat, flat)._replace(
            pooling=np.zeros(())
        )

    @classmethod
    def fitted(
        cls, unknowns: Unknowns, curvature: np.ndarray, y: np.ndarray, gradient: np.ndarray
    ) -> Transport:
        """From a positive curvature and the gradient at y, both without the offsets' prior."""
        grid, rest = unknowns.by_member
        own, across = curvature[grid[..., None], grid[:, None]], curvature[grid][..., rest]
        explained = np.einsum("mes,met->st", across, np.linalg.solve(own, across))
        # Dropping what links two members must leave the whole positive.
        shared = explained + positive(curvature[np.ix_(rest, rest)] - explained)
        own_pull = np.einsum("mef,mf->me", own, y[grid]) + across @ y[rest] - gradient[grid]
        pull = np.einsum("mes,me->s", across, y[grid]) + shared @ y[rest] - gradient[rest]
        return cls(
            np.concatenate([own, across, own_pull[..., None]], axis=-1),
            np.column_stack([shared, pull * ~unknowns.is_spread[rest]]),
            np.ones(()),
        )

    def _root(self, unknowns: Unknowns, z: Array) -> _Root:
        grid, rest = unknowns.by_member
        # The spreads are the same in z and y.
        precision = self.pooling * unknowns(jnp.where(unknowns.is_spread, z, 0)).precision
        prior = unknowns.among(precision, grid[0], grid[0])
        effects, rows = grid.shape[1], list[Array]()
        for k in range(effects):
            row = self.own[:, k] + jnp.pad(prior[k], (0, self.own.shape[-1] - effects))
            row -= sum(above[:, k, None] * above for above in rows)
            rows.append(row / jnp.sqrt(row[:, k, None]))
        across = jnp.concatenate([row[:, effects:] for row in rows])
        left = self.shared - across[:, :-1].T @ across
        root = jnp.linalg.cholesky(left[:, :-1] + unknowns.among(precision, rest, rest))
        return _Root(
            rows, jnp.column_stack([root.T, solve_triangular(root, left[:, -1], lower=True)])
        )

    def __call__(self, unknowns: Unknowns, z: Array) -> tuple[Array, Array]:
        """y, and log |dy/dz|."""
        (grid, rest), root = unknowns.by_member, self._root(unknowns, z)
        effects = grid.shape[1]
        shared = solve_triangular(root.shared[:, :-1], z[rest] + root.shared[:, -1])
        own, log_slope = dict[int, Array](), -jnp.log(jnp.diag(root.shared)).sum()
        for k, row in reversed(list(enumerate(root.own))):
            known = row[:, effects:-1] @ shared + sum(row[:, j] * y for j, y in own.items())
            own[k] = (z[grid[:, k]] + row[:, -1] - known) / row[:, k]
            log_slope -= jnp.log(row[:, k]).sum()
        return _merged(unknowns, [own[k] for k in range(effects)], shared), log_slope

    def inverse(self, unknowns: Unknowns, y: Array) -> Array:
        (grid, rest), root = unknowns.by_member, self._root(unknowns, y)
        shared = jnp.append(y[rest], -1)
        own = [
            jnp.sum(row[:, : grid.shape[1]] * y[grid], axis=1) + row[:, grid.shape[1] :] @ shared
            for row in root.own
        ]
        return _merged(unknowns, own, root.shared @ shared)


def _merged(unknowns: Unknowns, own: list[Array], shared: Array) -> Array:
    grid, rest = unknowns.by_member
    return jnp.concatenate([*own, shared])[np.argsort(np.append(grid.T, rest))]
