"""Prove from its traced steps that a function is a polynomial, and of what degree.

Trying a function at some points cannot show that it has no kink elsewhere. Reading its steps can.
A step that is not listed here counts as no polynomial, which costs time and never accuracy.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

# An index or a condition that varies has infinite degree, so these need only take the largest.
_REARRANGING = {
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "copy", "neg", "pad", "tile"),
    *("slice", "dynamic_slice", "dynamic_update_slice", "gather", "scatter", "select_n"),
    *("concatenate", "split", "stack", "unstack", "convert_element_type"),
}
_ADDING = {"add", "add_any", "sub"}
_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


class Traced:
    """A function of one tree of arrays, traced once at `example`."""

    def __init__(self, function: Callable[[Any], Any], example: Any) -> None:
        closed, result = jax.make_jaxpr(function, return_shape=True)(example)
        self._jaxpr, self._result = closed.jaxpr, jax.tree.structure(result)

    def degrees(self, inputs: Any, shifts: bool = False) -> Any:
        """An upper bound on each result's degree, from a tree with each input's degree.

        With `shifts`, degree 1 means plus or minus one input, and a constant added to it.
        """
        found = _degrees(self._jaxpr, jax.tree.leaves(inputs), shifts)
        return jax.tree.unflatten(self._result, found)


def _degrees(jaxpr: Any, inputs: list[float], shifts: bool) -> list[float]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(variables: Any) -> list[float]:
        return [0 if isinstance(v, Literal) else known.get(v, 0) for v in variables]

    for step in jaxpr.eqns:
        if not any(given := read(step.invars)):
            continue
        if inner := _CALLS.get(step.primitive.name):
            found = _degrees(step.params[inner].jaxpr, given, shifts)
        else:
            found = [_degree(step, given, shifts)] * len(step.outvars)
        known.update(zip(step.outvars, found, strict=True))
    return read(jaxpr.outvars)


def _degree(step: Any, given: list[float], shifts: bool) -> float:
    name, last = step.primitive.name, step.invars[-1]
    if not jnp.issubdtype(step.outvars[0].aval.dtype, jnp.floating):
        return math.inf
    if name in _REARRANGING or (name in _ADDING and not (shifts and all(given))):
        return max(given)
    if shifts:
        return math.inf
    if name in ("reduce_sum", "cumsum", "scatter-add"):
        return max(given)
    if name in ("mul", "dot_general"):
        return sum(given)
    if name == "div" and not given[1]:
        return given[0]
    power = {"square": 2, "integer_pow": step.params.get("y")}.get(name)
    if name == "pow" and isinstance(last, Literal) and np.ndim(last.val) == 0:
        power = float(last.val)
    return given[0] * power if power and power > 0 and power % 1 == 0 else math.inf
