"""The posterior density, compiled once into a NUTS transition that also serves the optimizer."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer import hmc_util

from ...models import compiling
from ..regression.unknowns import Unknowns
from .transport import Transport
from .warp import Warp

MOST_DOUBLINGS = 9
_BATCH = 24
_INVALID = 1e12


class Point(NamedTuple):
    """A place in the coordinates of a target, with the potential and its gradient there."""

    y: np.ndarray
    potential: float
    """Minus the log posterior density."""
    gradient: np.ndarray

    @property
    def valid(self) -> bool:
        return bool(self.potential < _INVALID and np.isfinite(self.gradient).all())


class Stride(NamedTuple):
    """How far one NUTS transition may go."""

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
    prior_weights: Any = np.array([1.0, 0.0])
    """Of the unknowns' density in these coordinates, and of the stated priors' in natural units."""


class Target:
    """A log posterior density, compiled, in one frame of coordinates."""

    def __init__(self, unknowns: Unknowns, likelihood: Any, moves: bool = True) -> None:
        """`likelihood` is a pytree that maps the parameters' levels to the log-likelihood.

        Without `moves` it serves only searches, and compiles sooner.
        """
        self.size = size = unknowns.size
        frame = Frame(
            Warp.identity(size), Transport.identity(unknowns) if unknowns.offsets else None
        )
        self._frame, self._unknowns, self._leaves = (
            frame,
            compiling.on_device(unknowns),
            compiling.on_device(frame),
        )
        # Every frame of this target shares these two.
        self._likelihood, self._compiled = compiling.on_device(likelihood), dict[Any, Any]()
        self._still = np.zeros(size), np.eye(size), np.zeros(2, np.uint32)
        self._example = unknowns, likelihood, frame
        example = np.zeros(3 * size + 4), *self._still[1:]
        self._transition = compiling.ahead(
            _transition if moves else _gradient, self._example, *example
        )
        if unknowns.offsets:
            self._both_ways = compiling.ahead(_both_ways, (unknowns, frame), np.zeros(size))

    @property
    def _data(self) -> list[Any]:
        return self._unknowns + self._likelihood + self._leaves

    def replace(self, likelihood: Any) -> None:
        """Swap in a likelihood of the same shapes."""
        self._likelihood[:] = compiling.on_device(likelihood)

    def through(self, **changes: Any) -> Target:
        """The same posterior in another `Frame`. Potentials include the frame's slope."""
        other = copy.copy(self)
        other._frame = self._frame._replace(**changes)
        other._leaves = compiling.on_device(other._frame)
        return other

    def framed_as(self, other: Target) -> Target:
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
        """The prior precision of a member's offsets: [effect, effect]."""
        return self._transported(y, 2)

    def at(self, y: np.ndarray) -> Point:
        """The potential and its gradient.

        They come from the compiled NUTS transition, which saves compiling them again. With a step
        of 0 it stays at y, and from a start of very high potential it accepts its own proposal.
        """
        zero, identity, key = self._still
        state = _packed(Point(y, _INVALID, zero), zero, Stride(0.0, 1))
        point, _ = _unpacked(np.asarray(self._transition(self._data, state, identity, key)))
        return point if point.valid else Point(y, _INVALID, zero)

    def potential(self, y: np.ndarray) -> float:
        return self.at(y).potential

    def hessian_times(self, y: np.ndarray, steps: np.ndarray, parallel: bool = False) -> np.ndarray:
        """The Hessian times each of `steps` [step, unknown], from differences of gradients."""
        points = (compiling.in_parallel if parallel else map)(self.at, [*(y + steps), *(y - steps)])
        after, before = np.reshape([point.gradient for point in points], (2, len(steps), -1))
        return (after - before) / 2

    def _code(self, function: Callable[..., Any], *example: np.ndarray) -> Any:
        if (key := (function, example[0].shape)) not in self._compiled:
            self._compiled[key] = compiling.ahead(function, self._example, *example)
        return self._compiled[key]

    def potentials(self, y: np.ndarray, parallel: bool = True) -> np.ndarray:
        """The potential alone at many points, [point, unknown]. The first call must be parallel."""
        run = self._code(_potentials, np.zeros((_BATCH, self.size)))

        def batch(points: np.ndarray) -> np.ndarray:
            return np.asarray(run(self._data, points))

        batches = np.resize(y, (-(-len(y) // _BATCH), _BATCH, self.size))
        found = np.concatenate(
            compiling.in_parallel(batch, batches) if parallel else list(map(batch, batches))
        )
        return np.nan_to_num(found[: len(y)], nan=_INVALID, posinf=_INVALID, neginf=_INVALID)

    def move(
        self, points: list[Point], root: np.ndarray, strides: list[Stride], rngs: list[Any]
    ) -> list[tuple[Point, Move]]:
        """A NUTS transition from each point, whitened by `root`, a root of the covariance."""
        keys = np.array([rng.integers(2**32, size=2, dtype=np.uint32) for rng in rngs])
        momenta = [rng.normal(size=self.size) for rng in rngs]
        states = np.array(list(map(_packed, points, momenta, strides, strict=True)))
        if len(points) == 1:
            return [_unpacked(np.asarray(self._transition(self._data, states[0], root, keys[0])))]
        found = self._code(_transitions, states, root, keys)(self._data, states, root, keys)
        return list(map(_unpacked, np.asarray(found)))


def _packed(point: Point, momentum: np.ndarray, stride: Stride) -> np.ndarray:
    return np.concatenate([point.y, point.gradient, momentum, [point.potential, *stride]])


def _unpacked(out: np.ndarray) -> tuple[Point, Move]:
    y, gradient = out[:-6].reshape(2, -1)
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
    weighted = frame.prior_weights @ jnp.array([log_prior, sum(values.log_priors.values())])
    return -weighted - likelihood(values.levels)


def _both_ways(unknowns: Unknowns, frame: Frame, x: Array) -> tuple[Array, Array, Array]:
    """The y of x as a z, the z of x as a y, and the offsets' prior precision."""
    assert frame.transport is not None
    y, z = frame.transport(unknowns, x)[0], frame.transport.inverse(unknowns, x)
    return y, z, unknowns(x).precision


def _potentials(unknowns: Unknowns, likelihood: Any, frame: Frame, points: Array) -> Array:
    together = len(points) if compiling.accelerated() else None
    return jax.lax.map(partial(_energy, unknowns, likelihood, frame), points, batch_size=together)


def _gradient(unknowns: Unknowns, likelihood: Any, frame: Frame, state: Array, *_: Any) -> Array:
    """What a `_transition` gives if it stays where it is."""
    y = state[: unknowns.size]
    potential, gradient = jax.value_and_grad(partial(_energy, unknowns, likelihood, frame))(y)
    return jnp.concatenate([y, gradient, potential[None], jnp.ones(5)])


def _transitions(unknowns: Unknowns, likelihood: Any, frame: Frame, *arguments: Array) -> Array:
    return jax.vmap(partial(_transition, unknowns, likelihood, frame), (0, None, 0))(*arguments)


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
