"""What a fit reports: named arrays of draws, and the label of each number in them."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_PLAIN = ("_condition", "_term", "_group", "_effect", "_member", "_pair")
"""Ends of the names of dimensions whose labels need no column name before them."""
AXIS = "_dim_"
"""In the name of a dimension of a NumPyro site, as ArviZ has it."""


class Variable(NamedTuple):
    """A variable of the posterior group."""

    values: np.ndarray
    """[..., label of each dimension]"""
    dimensions: Mapping[str, Any] = {}
    """Each one's labels."""
    level: str = "group"
    """Or "member" for a member's own value, or "offset" for its distance from the group."""


def _text(dimension: str, label: Any) -> str:
    plain = AXIS in dimension or dimension.endswith(_PLAIN) and isinstance(label, str)
    return str(label) if plain else f"{dimension}={label}"


def labelled(name: str, variable: Variable) -> dict[str, np.ndarray]:
    """A variable's numbers, each under a label like "sigma[set_size=2]"."""
    if not variable.dimensions:
        return {name: variable.values}

    each = [[_text(d, label) for label in labels] for d, labels in variable.dimensions.items()]
    columns = variable.values.reshape(*variable.values.shape[: -len(each)], -1)
    labels = (f"{name}[{', '.join(parts)}]" for parts in itertools.product(*each))
    found = dict(zip(labels, np.moveaxis(columns, -1, 0), strict=True))
    # A site may have entries that never vary, such as the zeros of a triangular matrix.
    site = any(AXIS in dimension for dimension in variable.dimensions)
    return {label: values for label, values in found.items() if not site or np.ptp(values)}


def labelled_draws(group: Any, *levels: str, derived: bool = True) -> dict[str, np.ndarray]:
    """Each number of a posterior or prior group, [chain, draw]; only those of `levels`, if any."""
    found: dict[str, np.ndarray] = {}
    for name, variable in group.data_vars.items():
        wanted = not levels or variable.attrs.get("level", "group") in levels
        if wanted and (derived or "derived" not in variable.attrs):
            dimensions = {str(own): variable[own].to_numpy() for own in variable.dims[2:]}
            found |= labelled(str(name), Variable(variable.to_numpy(), dimensions))
    return found


def dataset(variables: Mapping[str, Variable]) -> xr.Dataset:
    """For values [chain, draw, ...]."""
    import xarray as xr  # slow to import

    chains, length = next(iter(variables.values())).values.shape[:2]
    data, coords = {}, {"chain": np.arange(chains), "draw": np.arange(length)}
    for name, one in variables.items():
        own = {}
        for dimension, labels in one.dimensions.items():
            # Parameters of different tasks may have different values of one column.
            if dimension in variables or list(coords.get(dimension, labels)) != list(labels):
                dimension, labels = f"{name}_own_condition", [_text(dimension, v) for v in labels]
            own[dimension] = labels
        data[name], coords = (
            (("chain", "draw", *own), one.values, {"level": one.level}),
            coords | own,
        )
    return xr.Dataset(data, coords)
