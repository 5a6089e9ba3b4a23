"""Run a generative program under NumPyro's own handlers, for many values at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.util import compute_log_probs

from ..numerics.compiling import in_batches, jit_for, jit_once, own_handlers

Values = Mapping[str, Any]

_BATCH = 1024
_MOST_INVALID = 0.01
"""A far tail of a prior may give a negative scale or rate. That tail counts as impossible."""


class Kind(NamedTuple):
    """What sort of thing a site is."""

    shape: tuple[int, ...]
    dtype: Any
    values: np.ndarray | None
    """Every value, if there are finitely many."""
    point: bool
    """Whether it is a `Delta`, and so follows from its parents."""
    atoms: bool
    """Whether it has point masses among other things, so that it has no density."""
    flat: bool
    period: float | None


@dataclass(frozen=True, eq=False)
class Runner:
    """A program on one trial. Values of sites have a first axis [draw]."""

    program: Callable[[Values], Any]
    """Takes a mapping of arguments."""
    set_size: int
    arguments: Values

    @property
    def kinds(self) -> dict[str, Kind]:
        """The random sites, in the program's order."""
        shapes = tuple((name, np.shape(value)) for name, value in self.arguments.items())
        return _kinds(self.program, self.set_size, shapes)

    def respond(
        self, stimuli: Values, wanted: tuple[str, ...], count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """`count` draws of the `wanted` sites, with the sites in `stimuli` held."""
        for name in (n for n in wanted if n in self.kinds and n not in stimuli):
            if self.kinds[name].flat:
                raise ValueError(f"The distribution of site '{name}' needs a `sample` method.")
        run = partial(_respond, self.program, self.set_size, wanted, self.arguments, stimuli)
        values, valid = in_batches(run, rng.integers(2**62, size=count), _BATCH)
        _refuse(valid)
        return values

    def draw(
        self, fixed: Values, held: Values, count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Draws of the random sites that are neither `fixed` nor `held` at a value for each draw.

        A flat site gets an arbitrary value.
        """
        return self._draw(fixed, held, count, rng)[0]

    def validate(self, fixed: Values, rng: np.random.Generator) -> None:
        """Refuse a program that gives its distributions arguments they cannot take."""
        valid = self._draw(fixed, {}, _BATCH, rng)[1]
        # What follows from a flat site's arbitrary value may well be invalid.
        flat = any(kind.flat for kind in self.kinds.values())
        _refuse({k: v for k, v in valid.items() if not flat or k[1].startswith("probs of Cat")})

    def _draw(self, fixed: Values, held: Values, count: int, rng: np.random.Generator) -> Any:
        # Every other site is always passed, so that one compiled function serves whatever is held.
        values = {
            name: np.broadcast_to(np.asarray(held.get(name, 0), k.dtype), (count, *k.shape))
            for name, k in self.kinds.items()
            if name not in fixed
        }
        flags = {name: name in held for name in values}
        run = partial(_draw, self.program, self.set_size, self.arguments, self.typed(fixed), flags)
        return in_batches(run, (rng.integers(2**62, size=count), values), _BATCH)

    def typed(self, fixed: Values) -> dict[str, np.ndarray]:
        """Values in their sites' shapes and types."""
        kinds = self.kinds
        return {
            name: np.broadcast_to(np.asarray(value, kinds[name].dtype), kinds[name].shape)
            for name, value in fixed.items()
        }

    def log_probs(self, fixed: Values, values: Values, work: float) -> dict[str, np.ndarray]:
        """Each site's log density at `values`, and at `fixed`, which has no first axis.

        `work` is about how many numbers such calls will make in all.
        """
        run = partial(_log_probs(work), self.program, self.set_size, self.arguments, fixed)
        return in_batches(run, dict(values), _BATCH)


def _wrapped(fn: Any) -> list[Any]:
    """A distribution, and all that it is made of."""
    names = ("base_dist", "_mixing_distribution", "_component_distribution")
    inner = [getattr(fn, name, None) for name in names]
    inner += getattr(fn, "_component_distributions", [])
    return [fn, *(part for whole in inner if whole is not None for part in _wrapped(whole))]


def _is_flat(fn: Any) -> bool:
    """Whether nothing can be drawn from it: it is flat, or has only a density."""
    unsampled = dist.Distribution.sample, dist.ImproperUniform.sample
    return any(
        type(part).sample in unsampled or getattr(part, "_mask", True) is False
        for part in _wrapped(fn)
    )


@lru_cache(maxsize=512)
def _kinds(program: Any, set_size: int, shapes: Any) -> dict[str, Kind]:
    found: dict[str, Kind] = {}

    def describe(arguments: Values) -> None:
        trace = _trace(program, set_size, arguments, jax.random.key(0), {})
        found.update({n: _kind(site) for n, site in trace.items() if site["type"] == "sample"})

    jax.eval_shape(describe, {name: np.zeros(shape) for name, shape in shapes})
    return found


def _kind(site: dict[str, Any]) -> Kind:
    fn, parts, values = site["fn"], _wrapped(site["fn"]), None
    support = getattr(fn.support, "base_constraint", fn.support)
    if isinstance(support, dist.constraints.integer_interval | type(dist.constraints.boolean)):
        ends = getattr(support, "lower_bound", 0), getattr(support, "upper_bound", 1)
        if not any(isinstance(end, jax.core.Tracer) for end in ends):
            values = np.arange(np.min(ends[0]), np.max(ends[1]) + 1)
    mixing = [getattr(part, "_mixing_distribution", None) for part in parts]
    own = [part for part in parts if not any(part is other for other in mixing)]
    mixed = any(other is not None for other in mixing)
    point = not mixed and any(isinstance(part, dist.Delta) for part in own)
    lumps = any(isinstance(part, dist.Delta) or part.support.is_discrete for part in own)
    period = next((part.period for part in parts if hasattr(part, "period")), None)
    atoms = lumps and not point and values is None
    dtype = int if support.is_discrete else float
    return Kind(jnp.shape(site["value"]), dtype, values, point, atoms, _is_flat(fn), period)


class _Hold(handlers.Messenger):
    """Put a site at its value in `held`, where its flag says so, and else draw it."""

    def __init__(self, fn: Any, held: Values, flags: Values) -> None:
        self.held, self.flags = held, flags
        super().__init__(fn)

    def process_message(self, site: dict[str, Any]) -> None:
        if site["type"] != "sample":
            return
        if _is_flat(site["fn"]) or (site["name"] in self.held and site["name"] not in self.flags):
            site["value"] = site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape()))

    def postprocess_message(self, site: dict[str, Any]) -> None:
        if site["type"] in ("sample", "deterministic") and (name := site["name"]) in self.held:
            value = jnp.reshape(self.held[name], jnp.shape(site["value"]))
            if site["type"] == "sample" and site["fn"].support.is_discrete:
                value = value.astype(int)
            flag = self.flags.get(name)
            site["value"] = value if flag is None else jnp.where(flag, value, site["value"])


def _trace(
    program: Any, set_size: int, arguments: Values, key: Any, held: Values, flags: Any = None
) -> dict[str, Any]:
    with own_handlers():
        run = handlers.trace(_Hold(handlers.seed(program, key), held, flags or {}))
        return run.get_trace({**arguments, "set_size": set_size})


def _validity(trace: dict[str, Any], names: Any, reduce: Any = jnp.all) -> dict[Any, Any]:
    """Whether each argument of each site's distribution is one that it can take."""
    found: dict[tuple[str, str], Any] = {}
    for name in names:
        for part in _wrapped(fn := trace[name]["fn"]):
            for argument, allowed in part.arg_constraints.items():
                if argument in vars(part) and not dist.constraints.is_dependent(allowed):
                    key = name, f"{argument} of {type(part).__name__}"
                    value = getattr(part, argument)
                    # A rate of exactly 0 is well defined, though NumPyro may not allow it.
                    valid = allowed(value) | (
                        value == 0 if argument == "rate" and part.is_discrete else False
                    )
                    found[key] = reduce(valid) & found.get(key, True)
            if isinstance(part, dist.Uniform):
                found[name, "range of Uniform"] = jnp.all(part.low < part.high)
        if not fn.support.is_discrete:
            found[name, "value"] = ~jnp.isnan(trace[name]["value"]).any()
    return found


def _refuse(valid: Mapping[tuple[str, str], np.ndarray]) -> None:
    for (name, argument), fine in sorted(valid.items(), key=lambda pair: pair[0][1] == "value"):
        if fine.mean() < 1 - _MOST_INVALID:
            remedy = "Keep it in the range that the distribution allows, as a scale above 0."
            if argument.startswith("probs"):
                remedy = "Probabilities lie from 0 to 1 and sum to 1: divide weights by their sum."
            raise ValueError(
                f"At site '{name}', the {argument} is invalid on {1 - fine.mean():.0%} of draws"
                f" from the program. {remedy}"
            )


@partial(jit_once, static_argnums=(0, 1, 2))
def _respond(
    program: Any, set_size: int, wanted: Any, arguments: Values, stimuli: Values, seeds: Any
) -> Any:
    def one(seed: Any) -> Any:
        trace = _trace(program, set_size, arguments, jax.random.key(seed), stimuli)
        drawn = [name for name in wanted if name not in stimuli and "fn" in trace[name]]
        return {name: trace[name]["value"] for name in wanted}, _validity(trace, drawn)

    return jax.vmap(one)(seeds)


@partial(jit_once, static_argnums=(0, 1))
def _draw(
    program: Any, set_size: int, arguments: Values, fixed: Values, flags: Values, rows: Any
) -> Any:
    def one(seed: Any, held: Values) -> Any:
        trace = _trace(program, set_size, arguments, jax.random.key(seed), {**fixed, **held}, flags)
        return {name: trace[name]["value"] for name in held}, _validity(trace, {**fixed, **held})

    return jax.vmap(one)(*rows)


@partial(jit_for, static_argnums=(0, 1))
def _log_probs(program: Any, set_size: int, arguments: Values, fixed: Values, rows: Values) -> Any:
    def one(values: Values) -> Any:
        # With validation on, NumPyro gives values outside a support a density of 0.
        with own_handlers(validate=True):
            given = ({**arguments, "set_size": set_size},)
            seeded = handlers.seed(program, 0)
            found, trace = compute_log_probs(seeded, given, {}, {**fixed, **values}, False)
        inside = {name: trace[name]["fn"].support(trace[name]["value"]) for name in found}
        for (name, _), valid in _validity(trace, found, jnp.asarray).items():
            if jnp.ndim(valid) <= jnp.ndim(found[name]) and trace[name]["fn"].support.is_discrete:
                inside[name] &= valid
        return {name: jnp.where(inside[name], found[name], -jnp.inf) for name in found}

    return jax.vmap(one)(rows)
