"""What the routes of Step 3 share."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.noises import normal_cdf, wrap
from ..generative.program import Arguments, Program
from ..generative.world import Values, World
from ..inference.decision import Decision
from ..numerics.compiling import accelerated, computed_once, pytree, static
from ..trials.design import Design, Levels, look_up
from . import roots

FINEST = 4
"""The highest level of resolution. Level 0 is the coarsest."""

MOST_TERMS_PER_GRADIENT = 1e6
_BLOCK, _ACCELERATOR_BLOCK = 2**21, 2**26


@dataclass(frozen=True)
class Integrand:
    """What Step 3 integrates, p(response | x) p(x | stimulus), and what `structure` found in it."""

    world: World
    decision: Decision
    motor: Program | None = None
    """The standard deviation of a response around the observer's estimate."""
    period: float | None = None
    pooling: str | None = None
    """How independent items make the decision: "sum", "max" or "argmax"; None if they do not."""
    summed: bool = False
    """Whether `Decision.summed` is the decision variable, for a route that does not pool items."""
    on_lattice: bool = False
    """Whether it is smooth in two Gaussian measurements, so that trials can share a `Lattice`."""
    unit: float = 1.0
    """The size of an item's typical decision variable: 1 for a log likelihood ratio."""
    resolution: int = 0

    def at(self, resolution: int) -> Integrand:
        """Step 2 is far more accurate than Step 3 at one level, and stops one short of it."""
        decision = self.decision.refined(resolution=min(resolution, FINEST - 1))
        return dataclasses.replace(self, resolution=resolution, decision=decision)

    def variable_at(self, arguments: Arguments, x: Array, known: Values | None = None) -> Array:
        """The decision variable at the flattened measurements `x`; an item's own, if pooled."""
        if self.period is not None:
            x = wrap(x, self.period)
        seen = {**self.world.unflatten(arguments, jnp.atleast_1d(x)), **(known or {})}
        if self.pooling == "argmax":
            return self.decision.local_d(arguments, seen)[0]
        return self.decision.variable(arguments, seen)

    def cost(self, arguments: Arguments) -> int:
        """Roughly how many numbers one posterior makes."""
        fixed = self.decision.fixed(dict.fromkeys(self.world.seen))
        return arguments["set_size"] * self.decision.marginal.cost(arguments, fixed)

    def terms(self, arguments: Arguments) -> int:
        """The same for one decision, which a heuristic rule makes without a posterior."""
        if not self.decision.derived:
            return arguments["set_size"]
        passes = {"estimate": 6 if self.decision.readout == "map" else 1, "estimate_sd": 3}
        return self.cost(arguments) * sum(passes.get(name, 1) for name in self.decision.derived)

    def has_quadrature(self, arguments: Arguments) -> bool:
        """Whether Step 2 has an error of its own."""
        fixed = self.decision.fixed(dict.fromkeys(self.world.seen))
        return bool(self.decision.derived) and not self.decision.marginal.is_exact(arguments, fixed)

    @property
    def in_log_odds(self) -> bool:
        """Whether the decision variable is made of log probabilities, and so has no units."""
        return bool({"d", "local_d", "log_posterior"} & set(self.decision.derived))

    def responses(self, margin: Array, blur: Array | None, weight: Array) -> Array:
        """Response probabilities from `roots.margins` [point, margin] and the points' weights.

        `blur` is the SD of Gaussian noise on each margin.
        """
        above = roots.share(margin)
        if blur is not None:
            smooth = normal_cdf(margin / (blur + 1e-100))
            above = smooth + jax.lax.stop_gradient(jnp.where(above % 1 > 0, above - smooth, 0))
        if self.decision.response.by_criteria:
            return between(1 - weight @ above)
        return weight @ (above / above.sum(1, keepdims=True))

    def response_noise(self, arguments: Arguments, variable: Array) -> Any:
        """The SD of the motor noise on an estimate, or of the decision noise on a choice."""
        if self.motor is None:
            return arguments.get("decision_noise", 0.0)
        return self.motor_noise(arguments, variable)

    def motor_noise(self, arguments: Arguments, estimate: Array) -> Array:
        assert self.motor is not None
        return jnp.broadcast_to(self.motor({**arguments, "estimate": estimate}), estimate.shape)


class Route:
    """A way to do the integral. Gives probabilities [trial, response], or a `Mixture`."""

    name: ClassVar[str]
    floor: ClassVar[float] = 1e-14
    """The smallest probability that the route can tell from zero."""
    grain: ClassVar[int] = 1
    """How many trials of padding cost less than compiling again."""
    exact: ClassVar[bool] = False
    """Whether its coarsest resolution is as good as a closed form."""
    affordable: ClassVar[bool] = False
    """Whether its gradient would do for sampling even when it is `costly`."""
    kinked: ClassVar[bool] = False
    """Whether it resolves criteria that merge, which can make very narrow modes."""

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        """Prepare for distinct trials sorted by set size, whose parameters are near `reference`."""
        raise NotImplementedError

    def __call__(self, levels: Levels) -> Any:
        raise NotImplementedError

    def rows(self, trials: np.ndarray) -> np.ndarray:
        """Where these trials of the design are in the result."""
        return trials

    @property
    def costly(self) -> bool:
        """Whether a gradient takes too long to sample with."""
        return False

    @property
    def work(self) -> float:
        """Roughly how many terms one evaluation takes."""
        return math.inf

    @property
    def tolerance(self) -> float:
        """The change in a probability from one level to the next that counts as converged."""
        return 2e-4


@pytree
class Group:
    """The trials of one set size."""

    set_size: int = static()
    stimuli: Values
    index: Values
    extra: Any

    @classmethod
    def split(cls, design: Design, extra: Callable[[Design], Any] = lambda _: ()) -> list[Group]:
        sizes = np.unique(design.set_size)
        parts = [design.take(np.flatnonzero(design.set_size == size)) for size in sizes]
        return [cls(int(p.set_size[0]), p.stimuli, p.index, extra(p)) for p in parts]

    def map(self, trial: Callable[..., Any], levels: Levels, cost: int = 1) -> Any:
        """Apply `trial(arguments, stimuli, extra)` to each trial."""

        def one(row: Any) -> Any:
            return trial({**row[0], "set_size": self.set_size}, *row[1:])

        return blockwise(one, (look_up(levels, self.index), self.stimuli, self.extra), cost)


class TrialByTrial(Route):
    """A route that runs Step 2 at some points on every trial."""

    integrand: Integrand
    groups: list[Group]

    @classmethod
    def plan(cls, integrand: Integrand, design: Design, reference: Levels) -> Route:
        return cls(integrand, Group.split(design))  # type: ignore[call-arg]

    @property
    def count(self) -> int:
        """How many points."""
        raise NotImplementedError

    @property
    def work(self) -> float:
        each = (len(g.index["lapse"]) * self.integrand.terms(example(g)) for g in self.groups)
        return self.count * sum(each)

    @property
    def costly(self) -> bool:
        return self.work > MOST_TERMS_PER_GRADIENT

    def __call__(self, levels: Levels) -> Any:
        costs = [self.count * self.integrand.terms(example(group)) for group in self.groups]
        return join(
            [g.map(self._trial, levels, c) for g, c in zip(self.groups, costs, strict=True)]
        )

    def _trial(self, arguments: Arguments, stimuli: Values, extra: Any) -> Any:
        raise NotImplementedError


def example(design: Design | Group) -> Arguments:
    """Arguments with the shapes of the largest display, for questions about structure."""
    shapes = {name: np.zeros(index.shape[1:]) for name, index in design.index.items()}
    return {**shapes, "set_size": int(np.max(design.set_size))}


def blockwise(f: Callable[[Any], Any], rows: Any, cost: int) -> Any:
    """`vmap(f)(rows)`, in blocks that bound the memory when one row makes `cost` numbers."""
    return in_blocks(jax.vmap(f), rows, cost, axis=0)


def in_blocks(f: Callable[[Any], Any], rows: Any, cost: int, axis: int) -> Any:
    """Apply `f` to blocks of rows, cut along `axis`, and join its results along their first."""
    count = jax.tree.leaves(rows)[0].shape[axis]
    blocks = min(count, -(-count * cost // (_ACCELERATOR_BLOCK if accelerated() else _BLOCK)))
    if blocks == 1:
        return f(rows)
    which = np.minimum(np.arange(blocks * -(-count // blocks)), count - 1).reshape(blocks, -1)

    def block(numbers: Array) -> Any:
        return f(jax.tree.map(lambda a: jnp.take(a, numbers, axis), rows))

    result = jax.lax.map(jax.checkpoint(block), which)
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], result)


def join(parts: list[Any]) -> Any:
    """Stack groups of trials, padding with zeros where some have fewer responses."""

    def stack(*arrays: Array) -> Array:
        width = max(a.shape[1] for a in arrays)
        return jnp.concatenate([jnp.pad(a, ((0, 0), (0, width - a.shape[1]))) for a in arrays])

    return jax.tree.map(stack, *parts)


def between(below: Array) -> Array:
    """Response probabilities [..., criterion + 1] from P(variable ≤ each criterion)."""
    # XLA does not vectorize a concatenation, nor anything that it fuses into one.
    edges = [0.0, *computed_once(jnp.moveaxis(below, -1, 0)), 1.0]
    return jnp.stack([high - low for low, high in itertools.pairwise(edges)], axis=-1)
