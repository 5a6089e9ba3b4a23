"""Quantities worked out from every draw of the parameters, such as a paper's J = 1/sigma²."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data import derived as arithmetic
from ...models import columns, settings
from .variables import labelled_draws

if TYPE_CHECKING:
    import xarray as xr

Derived = Mapping[str, str | Callable[..., Any]]
_LEVELS = ("group", "member", "offset")


def with_derived(group: xr.Dataset, quantities: Derived, fixed: Mapping[str, Any]) -> xr.Dataset:
    """A posterior or prior group with these quantities. Each may use those before it."""
    constants = {"pi": np.pi} | {name: v for name, v in fixed.items() if np.ndim(v) == 0}
    for name, how in quantities.items():
        taken = name in group.variables and "derived" not in group[name].attrs or name in constants
        if taken or not name.isidentifier():
            raise ValueError(f"A derived quantity cannot be called '{name}'. Choose another name.")
        with columns.about(f"In the derived quantity {name}"), np.errstate(all="ignore"):
            known = {**constants, **{str(own): values for own, values in group.data_vars.items()}}
            value, read = _of_text(how, group, known) if isinstance(how, str) else _of(how, known)
            if not {"chain", "draw"} <= set(getattr(value, "dims", ())):
                raise ValueError("it must have a value for each draw. Use xarray's own methods.")
        value = value.reset_coords(drop=True).transpose("chain", "draw", ...).astype(float)
        spanned = [v for v in read if set(getattr(v, "dims", ())[2:]) & set(value.dims)]
        level = max(
            [v.attrs.get("level", "group") for v in spanned] or ["group"], key=_LEVELS.index
        )
        value.attrs = {"level": level, "derived": how if isinstance(how, str) else "a function"}
        group = group.assign({name: value})
    return group


def _look_up(name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise ValueError(f"the fit reports no '{name}'. {columns.suggest(name, known)}")
    return known[name]


def _of(function: Callable[..., Any], known: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    wanted = settings.signature(function).parameters
    read = {n: _look_up(n, known) for n, p in wanted.items() if p.default is p.empty or n in known}
    return function(**read), list(read.values())


def _of_text(text: str, group: xr.Dataset, known: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    import xarray as xr  # slow to import

    each = labelled_draws(group).items()
    known = {**{label: xr.DataArray(v, dims=("chain", "draw")) for label, v in each}, **known}
    read: dict[str, Any] = {}

    def stand_in(match: re.Match[str]) -> str:
        read[key := f"_{len(read)}"] = _look_up(match[0], known)
        return key

    # A name that is not called, with any label in brackets, which may hold brackets of its own.
    name = r"(?<![\w.])[^\W\d]\w*\b(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|(?!\s*\())"
    try:
        tree = ast.parse(re.sub(name, stand_in, text).replace("^", "**").strip(), mode="eval").body
    except SyntaxError, RecursionError:
        raise ValueError(f"'{text}' is not arithmetic. Write it like 1 / sigma^2.") from None

    def evaluate(*values: np.ndarray) -> np.ndarray:
        return arithmetic.evaluate(tree, dict(zip(read, values, strict=True)))

    return xr.apply_ufunc(evaluate, *read.values()), list(read.values())
