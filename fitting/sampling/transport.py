"""Coordinates in which a hierarchical posterior is nearly standard normal, whatever the spreads.

Offsets taken as they are make a funnel when a member has few trials, and offsets in units of their
spread make one when it has many. Given the spreads, though, everything else is close to Gaussian,
with precision Q = curvature + the offsets' prior precision. So y = Q⁻¹ pull + Q^(−½) z suits both.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..unknowns import Unknowns


class Transport(NamedTuple):
    curvature: Any
    """[unknown, unknown]: of all but the offsets' prior. A spread's row is the identity's."""
    pull: Any
    """[unknown]"""
    pooling: Any
    """1, or 0 to leave the offsets' prior out."""

    @classmethod
    def identity(cls, size: int) -> "Transport":
        return cls(np.eye(size), np.zeros(size), np.zeros(()))

    def _root(self, unknowns: Unknowns, z: Array) -> Array:
        # The spreads are the same in z and y.
        precision = unknowns(jnp.where(unknowns.is_spread, z, 0)).precision
        diagonal = jnp.pad(self.pooling * precision, (0, len(z) - len(precision)))
        return jnp.linalg.cholesky(self.curvature + jnp.diag(diagonal))

    def __call__(self, unknowns: Unknowns, z: Array) -> tuple[Array, Array]:
        """y, and log |dy/dz|."""
        root, solve = self._root(unknowns, z), jax.scipy.linalg.solve_triangular
        y = solve(root, z + solve(root, self.pull, lower=True), lower=True, trans=1)
        return y, -jnp.log(jnp.diag(root)).sum()

    def inverse(self, unknowns: Unknowns, y: Array) -> Array:
        root = self._root(unknowns, y)
        return y @ root - jax.scipy.linalg.solve_triangular(root, self.pull, lower=True)
