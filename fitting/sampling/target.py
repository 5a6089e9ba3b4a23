"""The posterior density, compiled once into a NUTS transition that also serves the optimizer."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer import hmc_util

from ...models.compiling import ahead, for_chains, in_double, on_device
from ...models.devices import workers
from ..unknowns import Unknowns
from .transport import Transport
from .warp import Warp

MOST_DOUBLINGS = 9
_BATCH = 24
_INVALID = 1e12
T = TypeVar("T")


def in_parallel(function: Callable[..., T], jobs: Iterable[Any]) -> list[T]:
    """Map over the cores. Compiled code releases the interpreter's lock, so threads suffice."""
    return list(workers().map(in_double(function), jobs))


class Point(NamedTuple):
    y: np.ndarray
    potential: float
    """Minus the log posterior density."""
    gradient: np.ndarray

    @property
    def valid(self) -> bool:
        return bool(self.potential < _INVALID and np.isfinite(self.gradient).all())


class Stride(NamedTuple):
    step: float
    doublings: int = MOST_DOUBLINGS
    force: float = np.inf
    """A bound on the whitened gradient's length."""


class Move(NamedTuple):
    """ArviZ's sample statistics for one transition."""

    acceptance_rate: float
    diverging: bool
    energy: float
    n_steps: int
    tree_depth: int


class Frame(NamedTuple):
    """The coordinates that points are in: w, warped to z, transported to the unknowns y."""

    warp: Warp
    transport: Transport | None
    prior_weight: Any = np.ones(())


class Target:
    def __init__(self, unknowns: Unknowns, likelihood: Any) -> None:
        """`likelihood` is a pytree that maps the parameters' levels to the log-likelihood."""
        self.size = size = unknowns.size
        frame = Frame(
            Warp.identity(size), Transport.identity(unknowns) if unknowns.offsets else None
        )
        self._frame, self._unknowns, self._leaves = frame, on_device(unknowns), on_device(frame)
        # Lists, because every frame of this target shares them.
        self._likelihood, self._potentials = on_device(likelihood), list[Any]()
        self._still = np.zeros(size), np.eye(size), np.zeros(2, np.uint32)
        self._example = unknowns, likelihood, frame
        self._transition = for_chains(
            _transition, self._example, np.zeros(3 * size + 4), *self._still[1:]
        )
        if unknowns.offsets:
            self._both_ways = ahead(_both_ways, (unknowns, frame), np.zeros(size))

    @property
    def _data(self) -> list[Any]:
        return self._unknowns + self._likelihood + self._leaves

    def replace(self, likelihood: Any) -> None:
        """Swap in a likelihood of the same shapes."""
        self._likelihood[:] = on_device(likelihood)

    def through(self, **changes: Any) -> "Target":
        """The same posterior in another `Frame`. Potentials include the frame's slope."""
        other = copy.copy(self)
        other._frame = self._frame._replace(**changes)
        other._leaves = on_device(other._frame)
        return other

    def framed_as(self, other: "Target") -> "Target":
        return self.through(**other._frame._asdict())

    def _transported(self, x: np.ndarray, part: int) -> np.ndarray:
        return np.asarray(self._both_ways(self._unknowns + self._leaves, x)[part])

    def natural(self, z: np.ndarray) -> np.ndarray:
        """The unknowns at z, [..., unknown]."""
        if self._frame.transport is None:
            return z
        return np.apply_along_axis(self._transported, -1, z, 0)

    def coordinates(self, y: np.ndarray) -> np.ndarray:
        """The z of one vector of a hierarchical model's unknowns."""
        return self._transported(y, 1)

    def precision(self, y: np.ndarray) -> np.ndarray:
        """The prior precision of each of its offsets."""
        return self._transported(y, 2)

    def at(self, y: np.ndarray) -> Point:
        """The potential and its gradient: a transition of length zero from an impossible start."""
        zero, identity, key = self._still
        point, _ = self._run(Point(y, _INVALID, zero), zero, identity, Stride(0.0, 1), key)
        return point if point.valid else Point(y, _INVALID, zero)

    def potential(self, y: np.ndarray) -> float:
        return self.at(y).potential

    def potentials(self, y: np.ndarray, parallel: bool = True) -> np.ndarray:
        """The potential alone at many points, [point, unknown]. The first call must be parallel."""
        if not self._potentials:
            self._potentials.append(
                for_chains(_potentials, self._example, np.zeros((_BATCH, self.size)))
            )
        (run,) = self._potentials

        def batch(points: np.ndarray) -> np.ndarray:
            return np.asarray(run(self._data, points))

        batches = np.resize(y, (-(-len(y) // _BATCH), _BATCH, self.size))
        found = np.concatenate(
            in_parallel(batch, batches) if parallel else list(map(batch, batches))
        )
        return np.nan_to_num(found[: len(y)], nan=_INVALID, posinf=_INVALID, neginf=_INVALID)

    def move(
        self, point: Point, root: np.ndarray, stride: Stride, rng: np.random.Generator
    ) -> tuple[Point, Move]:
        """One NUTS transition, whitened by `root`, a square root of the posterior covariance."""
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        return self._run(point, rng.normal(size=self.size), root, stride, key)

    def _run(
        self, point: Point, momentum: Any, root: Any, stride: Stride, key: Any
    ) -> tuple[Point, Move]:
        state = np.concatenate([point.y, point.gradient, momentum, [point.potential, *stride]])
        out = np.asarray(self._transition(self._data, state, root, key))
        y, gradient = out[: self.size], out[self.size : -6]
        potential, accepted, diverging, energy, steps, doublings = out[-6:].tolist()
        move = Move(accepted / steps, bool(diverging), energy, int(steps), int(doublings))
        return Point(y, potential, gradient), move


def _kinetic(_: Any, momentum: Array) -> Array:
    return momentum @ momentum / 2


def _energy(unknowns: Unknowns, likelihood: Any, frame: Frame, w: Array) -> Array:
    z, slope = frame.warp(w, jnp)
    y, log_slope = (z, 0.0) if frame.transport is None else frame.transport(unknowns, z)
    values = unknowns(y)
    log_prior = values.log_prior + log_slope + jnp.log(slope).sum()
    return -frame.prior_weight * log_prior - likelihood(values.levels)


def _both_ways(unknowns: Unknowns, frame: Frame, x: Array) -> tuple[Array, Array, Array]:
    """The y of x as a z, the z of x as a y, and the offsets' prior precision."""
    assert frame.transport is not None
    y, z = frame.transport(unknowns, x)[0], frame.transport.inverse(unknowns, x)
    return y, z, unknowns(x).precision


def _potentials(unknowns: Unknowns, likelihood: Any, frame: Frame, points: Array) -> Array:
    return jax.lax.map(partial(_energy, unknowns, likelihood, frame), points)


def _transition(
    unknowns: Unknowns, likelihood: Any, frame: Frame, state: Array, root: Array, key: Array
) -> Array:
    """Scalars travel packed in one vector each way, because every array costs a dispatch."""
    y, gradient, momentum = state[:-4].reshape(3, -1)
    potential, step, depth, force = state[-4:]

    def push(gradient: Array) -> Array:
        white = gradient @ root
        return white / jnp.maximum(1, jnp.linalg.norm(white) / force)

    def leapfrog(step: Array, _: Any, start: Any) -> Any:
        y, momentum, _, gradient = start
        momentum = momentum - step / 2 * push(gradient)
        y = y + step * (root @ momentum)
        potential, gradient = jax.value_and_grad(partial(_energy, unknowns, likelihood, frame))(y)
        return y, momentum - step / 2 * push(gradient), potential, gradient

    tree = hmc_util.build_tree(
        leapfrog,
        _kinetic,
        (y, momentum, potential, gradient),
        jnp.ones(len(y)),
        step,
        jax.random.wrap_key_data(key, impl="threefry2x32"),
        max_tree_depth=(depth.astype(int), MOST_DOUBLINGS),
    )
    scalars = (tree.z_proposal_pe, tree.sum_accept_probs, tree.diverging, tree.z_proposal_energy,
               tree.num_proposals, tree.depth)  # fmt: skip
    return jnp.concatenate([tree.z_proposal, tree.z_proposal_grad, jnp.array(scalars, float)])
