"""Notice when a researcher's function has changed under an observer that has compiled it."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from .definition import Definition
from .program import any_value

_FIRST_SEEN: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""A hash of each traced model when it was first used, under one of its own functions."""


def fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of a function as the compiler sees it, with every value that it reads."""
    # Without the unused arguments, reading one in place of another would look the same.
    traced = jax.jit(function, keep_unused=True).trace(*arguments)
    found = hashlib.sha256(traced.lower().as_text().encode())
    # Newer versions of JAX leave large constants out of the text.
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
    world, mind = definition.setup.world, definition.setup.mind
    programs = list(dict.fromkeys([world.program, mind.marginal.program]))
    own = [part for part in (*programs, mind.rule) if part is not None and part.edition is not None]
    if not own:
        return
    example = definition.example()
    set_size, sites = example["set_size"], world.program.sites(example)
    shapes = {"local_d": (set_size,), "log_posterior": (len(mind.site(example).values or ()),)}
    derived = {name: np.zeros(shapes.get(name, ())) for name in mind.derived}
    seen = {n: np.zeros(sites[n].shape, int if sites[n].discrete else float) for n in world.seen}

    def traced(values: Any) -> Any:
        values = {**values, "set_size": set_size}
        nodes = [node for program in programs for node in program.run(values, any_value).values()]
        parts = [(node.get("fn"), node.get("scale"), node["value"]) for node in nodes]
        numbers = [
            x for x in jax.tree.leaves(parts) if isinstance(x, jax.Array | np.ndarray | float | int)
        ]
        return numbers, mind.rule and mind.rule(values)

    found = fingerprint(traced, {**example, **seen, **derived})
    if _FIRST_SEEN.setdefault(own[-1], found) != found:
        raise ValueError(
            "A variable that this observer's program or rule reads has changed since the observer"
            " was first used. Make a new Observer, or set the variable back."
        )
