"""Digests of a model, which show when it has changed under compiled code or under saved fits."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from ..generative.program import Program, any_value
from ..trials.design import Design
from .definition import Definition

Shapes = tuple[tuple[str, tuple[int, ...]], ...]

_FIRST_SEEN: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""A hash of each traced model when it was first used, under one of its own functions."""


def fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of a function as the compiler sees it, with every value that it reads."""
    # Without the unused arguments, reading one in place of another would look the same.
    traced = jax.jit(function, keep_unused=True).trace(*arguments)
    found = hashlib.sha256(traced.lower().as_text().encode())
    # JAX leaves large constants out of the text.
    for constant in _constants(traced.jaxpr):
        found.update(np.asarray(constant).tobytes())
    return found.hexdigest()


def _constants(jaxpr: Any) -> Iterator[Any]:
    yield from getattr(jaxpr, "consts", ())
    for equation in getattr(jaxpr, "eqns", ()):
        yield from (value.val for value in equation.invars if hasattr(value, "val"))
        for inner in jax.tree.leaves(equation.params):
            yield from _constants(inner)


def check_unchanged(definition: Definition) -> None:
    """Compiled code keeps the old value of an outside variable, while new code would read anew."""
    world, decision = definition.integrand.world, definition.integrand.decision
    programs = list(dict.fromkeys([world.program, decision.marginal.program]))
    own = [
        part for part in (*programs, decision.rule) if part is not None and part.edition is not None
    ]
    if not own:
        return
    example = definition.example()
    set_size, sites = example["set_size"], world.program.sites(example)
    shapes = {"local_d": (set_size,), "log_posterior": (len(decision.site(example).values or ()),)}
    derived = {name: np.zeros(shapes.get(name, ())) for name in decision.derived}
    seen = {n: np.zeros(sites[n].shape, int if sites[n].discrete else float) for n in world.seen}

    def traced(values: Any) -> Any:
        values = {**values, "set_size": set_size}
        nodes = [node for program in programs for node in program.run(values, any_value).values()]
        parts = [(node.get("fn"), node.get("scale"), node["value"]) for node in nodes]
        numbers = [
            x for x in jax.tree.leaves(parts) if isinstance(x, jax.Array | np.ndarray | float | int)
        ]
        return numbers, decision.rule and decision.rule(values)

    found = fingerprint(traced, {**example, **seen, **derived})
    if _FIRST_SEEN.setdefault(own[-1], found) != found:
        raise ValueError(
            "A variable that this observer's program or rule reads has changed since the observer"
            " was first used. Make a new Observer, or set the variable back."
        )


def described(definition: Definition, design: Design, traced: dict[Any, str]) -> list[str]:
    """All of a model that counts on this design. `traced` keeps the slow part for other designs."""
    text = [f"{place}={v!r}" for place, v in _leaves(definition) if not isinstance(v, Program)]
    for size in np.unique(design.set_size):
        part = design.take(np.flatnonzero(design.set_size == size))
        shapes = int(size), _shapes(part.index), _shapes(part.stimuli)
        if (key := (id(definition), shapes)) not in traced:
            traced[key] = _traced(definition, *shapes)
        text.append(traced[key])
    return text


def _shapes(arrays: Mapping[str, np.ndarray]) -> Shapes:
    return tuple(sorted((name, array.shape[1:]) for name, array in arrays.items()))


def _leaves(part: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value and every `Program` in a model's definition, however it got there."""
    if isinstance(part, Program | str | int | float | np.generic | None):
        yield place, part
        return
    if dataclasses.is_dataclass(part):
        names = [f.name for f in dataclasses.fields(part) if f.compare and f.name != "about"]
        part = {name: getattr(part, name) for name in names}
    elif isinstance(part, list | tuple):
        part = dict(enumerate(part))
    for key in sorted(part, key=str) if isinstance(part, Mapping) else ():
        yield from _leaves(part[key], f"{place}.{key}")


def _traced(definition: Definition, set_size: int, shapes: Shapes, stimulus_shapes: Shapes) -> str:
    """The model as the compiler sees it: all that it calls, and every value that it reads."""
    world, decision = definition.integrand.world, definition.integrand.decision
    arguments, stimuli = ({n: np.zeros(s) for n, s in each} for each in (shapes, stimulus_shapes))
    sources = world.sources({**arguments, "set_size": set_size})
    # Sensing and deciding run these. The others, such as motor noise, take plain numbers.
    run = (world.program, decision.marginal.program, decision.rule, decision.criteria)
    programs = [v for _, v in _leaves(definition) if isinstance(v, Program) and v not in run]

    def trial(arguments: Any, stimuli: Any, normals: Any, numbers: Any) -> Any:
        arguments = {**arguments, "set_size": set_size}
        seen = world.sense(arguments, stimuli, normals)
        others = [program({**numbers, **arguments}) for program in programs]
        return seen, decision.variable(arguments, seen), decision.thresholds(arguments), others

    normals = {site.name: np.zeros(site.shape) for site in sources}
    numbers = {n: np.zeros(()) for p in programs for n, needed in p.arguments.items() if needed}
    return fingerprint(trial, arguments, stimuli, normals, numbers)
