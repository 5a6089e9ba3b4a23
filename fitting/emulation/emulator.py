"""A quick stand-in for a slow likelihood: each trial's probability as a polynomial.

However many unknowns a fit has, one trial depends on only a few parameter values. Within a box
around their posterior, the logit of its response's probability is fitted by Chebyshev polynomials
in those values. Lapses are mixed in exactly afterwards.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
from scipy import special

from ...models import compiling, design, parameters

Box = dict[str, np.ndarray]
"""The ends of each parameter's range on its link scale: [2, level]."""

_MOST_AXES = 7
_TERMS = 35
_MOST_DEGREE = (4, 5, 9)
"""By order. Few trials leave a wide box, over which low degrees do not settle."""
_LAPSE = 0.01
"""The polynomials are fitted at this lapse rate, which keeps the logit of a rare response tame."""


@compiling.pytree
class Emulator:
    """Trials are packed in blocks that share their parameter values: arrays are [block, slot]."""

    axes: tuple[tuple[str, parameters.Domain], ...] = compiling.static()
    powers: tuple[tuple[int, ...], ...] = compiling.static()
    """[term][axis]"""
    level: Array
    """[axis, block]: the level of the axis's parameter that a block has."""
    box: Array
    """[2, axis, block]"""
    coefficients: Array
    """[block, slot, term]"""
    ceiling: Array
    """The largest probability, or density, that a trial can have."""
    guess: Array
    """Its probability on a lapse."""
    count: Array
    lapse: Array
    """[block]"""
    fixed: design.Levels

    def __call__(self, levels: design.Levels) -> Array:
        """The log-likelihood."""
        return jnp.sum(self.count * self.per_slot(levels))

    def per_slot(self, levels: design.Levels) -> Array:
        pairs = zip(self.axes, self.level, strict=True)
        value = jnp.stack(
            [parameters.link(domain, levels[name][at], jnp) for (name, domain), at in pairs]
        )
        u = (2 * value - self.box[0] - self.box[1]) / (self.box[1] - self.box[0])
        powers = np.array(self.powers)
        polynomials = _chebyshev(u, powers.max())
        basis = math.prod(
            polynomials[axis] @ np.eye(powers.max() + 1)[:, column]
            for axis, column in enumerate(powers.T)
        )
        logit = jnp.einsum(
            "bst,bt->bs", self.coefficients, jnp.asarray(basis, self.coefficients.dtype)
        )
        fitted = self.ceiling * jax.nn.sigmoid(logit.astype(float))
        more = ({**self.fixed, **levels}["lapse"][self.lapse, None] - _LAPSE) / (1 - _LAPSE)
        chance = fitted + more * (self.guess - fitted)
        floor = 1e-5 * self.ceiling
        return jnp.log((chance + jnp.sqrt(chance**2 + 4 * floor**2)) / 2)


def _chebyshev(u: Array, degree: int) -> Array:
    """T₀ … T_degree, [..., degree + 1], continued as straight lines beyond ±1."""
    inside, n = jnp.clip(u, -1, 1)[..., None], np.arange(degree + 1)
    monomials = np.array(
        [
            np.pad(chebyshev.cheb2poly(row), (0, degree - k))
            for k, row in enumerate(np.eye(degree + 1))
        ]
    )
    slope = n**2 * jnp.where((inside < 0) & (n % 2 == 0), -1, 1)
    rising = jnp.concatenate([inside**k for k in range(degree + 1)], axis=-1)
    return rising @ monomials.T + slope * (u[..., None] - inside)


@dataclass(frozen=True)
class EmulatorFitter:
    """Fits emulators of one likelihood, box after box."""

    free: Mapping[str, parameters.Domain]
    index: design.Levels
    """Which of a parameter's levels each trial has."""
    fixed: design.Levels
    kind: np.ndarray
    """[trial]: trials of one kind have the same display, parameters and response."""
    continuous: np.ndarray
    """[trial]: whether its likelihood is a density."""
    order: int = 0
    """From 0 to 2. Each affords twice as many terms as the last."""

    @cached_property
    def axes(self) -> list[tuple[str, int | None]]:
        """One axis per parameter; or per level, if items of one trial can differ in it."""
        found: list[tuple[str, int | None]] = []
        for name in sorted(self.free.keys() - {"lapse"}):
            levels = self.index[name].max() + 1
            mixed = self.index[name].ndim > 1 and levels > 1
            found += [(name, level) for level in range(levels)] if mixed else [(name, None)]
        return found

    @property
    def suitable(self) -> bool:
        return 0 < len(self.axes) <= _MOST_AXES

    @cached_property
    def powers(self) -> np.ndarray:
        """Every product of polynomials up to a total degree of 3 or more, as the order affords."""
        count, higher = len(self.axes), range(4, _MOST_DEGREE[self.order] + 1)
        degree = max([3, *(n for n in higher if math.comb(n + count, n) <= _TERMS * 2**self.order)])
        return np.array(
            [p for p in itertools.product(range(degree + 1), repeat=count) if sum(p) <= degree]
        )

    def higher(self) -> EmulatorFitter | None:
        """The next order that has more terms, if any has."""
        others = (replace(self, order=n) for n in range(self.order + 1, len(_MOST_DEGREE)))
        return next((other for other in others if len(other.powers) > len(self.powers)), None)

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Points [node, axis] in the cube, and the matrix from values there to coefficients."""
        count = len(self.axes)
        # Evenly spread points, by the additive recurrence on the generalized golden ratio.
        ratio = max(np.roots([1, *[0] * (count - 1), -1, -1]).real)
        # The first, wide boxes need more to spare, or the polynomials make modes of their own.
        nodes = int((1.2 if self.order else 1.6) * len(self.powers)) + 2
        steps = np.arange(1, nodes + 1)[:, None] * ratio ** -np.arange(1.0, count + 1)
        u = np.cos(np.pi * ((0.5 + steps) % 1))
        each = chebyshev.chebvander(u, self.powers.max())
        return u, np.linalg.pinv(each[:, np.arange(count), self.powers].prod(-1))

    @cached_property
    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """A trial for each slot, and how many trials it stands for: two of [block, slot]."""
        _, first, count = np.unique(self.kind, return_index=True, return_counts=True)
        names = ["lapse", *(name for name, level in self.axes if level is None)]
        _, cell = design.distinct_rows([self._level(name, None)[first] for name in names])
        # Rounding the width up lets subjects with a few missed trials share compiled code.
        width = int(np.median(np.bincount(cell)))
        width = width if width < 32 else -(-width // 32) * 32
        order = np.argsort(cell, stable=True)
        parts = np.split(order, np.cumsum(np.bincount(cell))[:-1])
        blocks = [
            part[start : start + width] for part in parts for start in range(0, len(part), width)
        ]
        slots = np.array([np.resize(block, width) for block in blocks])
        filled = np.arange(width) < np.array([len(block) for block in blocks])[:, None]
        return first[slots], count[slots] * filled.astype(float)

    def _level(self, name: str, level: int | None) -> np.ndarray:
        index = self.index[name].reshape(len(self.kind), -1)[:, 0]
        return index if level is None else np.full_like(index, level)

    def on_link(self, levels: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        free = self.free
        return {name: parameters.link(free[name], levels[name]) for name, _ in self.axes}

    def fit(
        self, box: Box, log_likelihood: Callable[[design.Levels], np.ndarray] | None
    ) -> Emulator:
        """Without a `log_likelihood` of each trial, an emulator of the right shapes only."""
        u, solve = self._nodes
        values = compiling.in_parallel(lambda node: self._chance(box, node, log_likelihood), u)
        return self._emulator(box, values, solve, self._chance(box, 0 * u[0], log_likelihood, 1.0))

    def tangent(
        self,
        box: Box,
        log_likelihood: Callable[[design.Levels], np.ndarray],
        guess: Array,
        slopes: bool,
    ) -> Emulator:
        """Exact at the centre of a tiny `box`, and with forward differences there if `slopes`."""
        count = len(self.axes) * slopes
        u = np.eye(count + 1, len(self.axes), k=-1)
        solve = 1.0 * (self.powers[:, None] == u).all(-1)
        solve[:, 0] -= solve[:, 1:].sum(1)
        return self._emulator(box, [self._chance(box, n, log_likelihood) for n in u], solve, guess)

    def _chance(
        self,
        box: Box,
        node: np.ndarray,
        log_likelihood: Callable[[design.Levels], np.ndarray] | None,
        lapse: float = _LAPSE,
    ) -> np.ndarray:
        """Each response's probability, [block, slot], at a `node` [axis] of the cube."""
        trial, free = self._blocks[0], self.free
        if log_likelihood is None:
            return np.full(trial.shape, 0.5)
        where = {name: np.zeros(box[name].shape[1]) for name in box}
        for (name, level), position in zip(self.axes, node, strict=True):
            where[name][slice(None) if level is None else level] = (position + 1) / 2
        levels = {
            n: parameters.unlink(free[n], box[n][0] + np.ptp(box[n], 0) * where[n]) for n in box
        }
        lapses = np.full(self.index["lapse"].max() + 1, lapse)
        return np.exp(log_likelihood({**levels, "lapse": lapses})[trial])

    def _emulator(
        self, box: Box, chances: list[np.ndarray], solve: np.ndarray, guess: Any
    ) -> Emulator:
        """`solve` is the matrix [term, node] from values at the nodes to coefficients."""
        (trial, count), free = self._blocks, self.free
        values = np.nan_to_num(chances, nan=_LAPSE)
        ceiling = np.where(self.continuous[trial], 3 * values.max(0) + 1e-300, 1.0)
        logits = special.logit(np.clip(values / ceiling, 1e-9, 1 - 1e-9))
        level = np.array([self._level(*axis)[trial[:, 0]] for axis in self.axes])
        arrays: Any = (
            level,
            np.stack([box[name][:, at] for (name, _), at in zip(self.axes, level, strict=True)], 1),
            np.tensordot(logits, solve, (0, 1)).astype(np.float32),
            ceiling,
            guess,
            count,
            self._level("lapse", None)[trial[:, 0]],
            {name: self.fixed[name] for name in self.fixed.keys() & {"lapse"}},
        )
        axes = tuple((name, free[name]) for name, _ in self.axes)
        return Emulator(axes, tuple(map(tuple, self.powers.tolist())), *arrays)
