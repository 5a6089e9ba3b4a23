"""What is reported of the unknowns: each condition's value in natural units, under its label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from ..models.compiling import jit_once
from .layouts import Layout, Parts
from .terms import label
from .unknowns import Unknowns

MOST_CONDITIONS = 200
"""A parameter with coefficients and more conditions than this is reported by its coefficients."""

_BATCH = 256
_PLAIN = ("_condition", "_term", "_group", "_effect", "_member")
"""Ends of the names of dimensions whose labels need no column name before them."""


class Variable(NamedTuple):
    """A variable of the posterior group."""

    values: np.ndarray
    """[..., label], or [...] without a dimension."""
    dimension: str | None = None
    labels: Any = None
    level: str = "group"
    """Or "member" for a member's own value, or "offset" for its distance from the group."""


@dataclass(frozen=True)
class Quantities:
    unknowns: Unknowns
    layouts: dict[str, Layout]

    @cached_property
    def _on_device(self) -> Unknowns:
        return jax.device_put(self.unknowns)

    def constrain(
        self, y: np.ndarray
    ) -> tuple[dict[str, Parts], dict[str, np.ndarray], np.ndarray]:
        """Each free parameter's parts and log prior, and y's own, for y of [..., unknown]."""
        flat = y.reshape(-1, y.shape[-1])

        def join(*parts: Array) -> np.ndarray:
            return np.concatenate(parts)[: len(flat)].reshape(y.shape[:-1] + parts[0].shape[1:])

        # Equal batches compile once, however many draws there are.
        batches = np.resize(flat, (-(-len(flat) // _BATCH), _BATCH, flat.shape[1]))
        return jax.tree.map(join, *(_constrain(self._on_device, batch) for batch in batches))

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter in each of its conditions, [..., level], for y of [..., unknown]."""
        parts = self.constrain(y)[0]
        return {
            name: np.broadcast_to(value, (*y.shape[:-1], len(value)))
            for name, value in self.unknowns.fixed.items()
        } | {name: layout.predictor.levels(parts[name]) for name, layout in self.layouts.items()}

    def each(self, y: np.ndarray) -> list[dict[str, np.ndarray]]:
        """`levels` for each of [draw, unknown]."""
        levels = self.levels(y)
        return [
            {name: np.array(values[i]) for name, values in levels.items()} for i in range(len(y))
        ]

    def variables(self, y: np.ndarray) -> dict[str, Variable]:
        """The posterior group's variables, for y of [..., unknown]."""
        parts, found = self.constrain(y)[0], dict[str, Variable]()
        for name, layout in self.layouts.items():
            found |= _variables(name, layout, parts[name])
        return found

    def flat(self, y: np.ndarray) -> np.ndarray:
        """Every reported number side by side: [chain, draw, quantity]."""
        variables = self.variables(y).values()
        return np.concatenate([v.values.reshape(*y.shape[:-1], -1) for v in variables], axis=-1)

    def named(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Every reported number under its label in a summary, each [...]."""
        found: dict[str, np.ndarray] = {}
        for name, variable in self.variables(y).items():
            found |= labelled(name, variable)
        return found


@jit_once
def _constrain(unknowns: Unknowns, y: Array) -> Any:
    values = jax.vmap(unknowns)(y)
    return values.parts, values.log_priors, values.log_prior


def _variables(name: str, layout: Layout, parts: Parts) -> dict[str, Variable]:
    shared, predictor, found = layout.shared, layout.predictor, {}
    if not shared.coefficients or len(layout.typical) <= MOST_CONDITIONS:
        found[name] = _by_condition(predictor.of_the_group(parts), layout.typical)
    if shared.coefficients:
        found[f"{name}_baseline"] = (
            Variable(parts.baseline[..., 0])
            if len(shared.baselines) == 1
            else Variable(parts.baseline, f"{name}_group", shared.baselines)
        )
        found[f"{name}_coefficient"] = Variable(
            parts.coefficients, f"{name}_term", shared.coefficients
        )
    if effects := layout.effects:
        found[f"{name}_sd"] = Variable(parts.spreads, f"{name}_effect", [e.name for e in effects])
        groupings = list(dict.fromkeys(column for e in effects for column in e.grouping))
        if layout.conditions.groupby(groupings, observed=True).size().max() <= MOST_CONDITIONS:
            own = _by_condition(predictor.levels(parts), layout.conditions)
            found["_".join([name, *groupings])] = own._replace(level="member")
        members = [f"{e.name}={member}" for e in effects for member in e.members]
        offsets = np.concatenate(parts.offsets, axis=-1)
        found[f"{name}_offset"] = Variable(offsets, f"{name}_member", members, "offset")
    return found


def parts_of(name: str, layout: Layout, group: Any) -> Parts:
    """The inverse of `variables`: a parameter's parts [draw, ...] in a posterior or prior group."""

    def draws(suffix: str, stored: Any = True) -> np.ndarray:
        count = group.sizes["chain"] * group.sizes["draw"]
        return (
            group[name + suffix].to_numpy().reshape(count, -1) if stored else np.zeros((count, 0))
        )

    if layout.shared.coefficients:
        baseline = draws("_baseline")
    else:
        baseline = draws("")[:, np.unique(layout.predictor.base, return_index=True)[1]]
    ends = np.cumsum([len(effect.members) for effect in layout.effects], dtype=int)
    return Parts(
        baseline,
        draws("_coefficient", layout.shared.coefficients),
        draws("_sd", layout.effects),
        np.split(draws("_offset", layout.effects), ends, axis=1)[:-1],
    )


def _by_condition(levels: np.ndarray, conditions: pd.DataFrame) -> Variable:
    names = list(conditions)
    if not names:
        return Variable(levels[..., 0])
    if len(names) > 1 or names[0] in ("chain", "draw", "trial"):
        return Variable(levels, "_".join(names) + "_condition", label(conditions))
    return Variable(levels, names[0], conditions[names[0]].tolist())


def labelled(name: str, variable: Variable) -> dict[str, np.ndarray]:
    """A variable's numbers, each under a label like "sigma[set_size=2]"."""
    if variable.dimension is None:
        return {name: variable.values}
    found = {}
    for i, text in enumerate(variable.labels):
        plain = variable.dimension.endswith(_PLAIN) and isinstance(text, str)
        condition = text if plain else f"{variable.dimension}={text}"
        found[f"{name}[{condition}]"] = variable.values[..., i]
    return found


def labelled_draws(group: Any, *levels: str) -> dict[str, np.ndarray]:
    """Each number of a posterior or prior group, [chain, draw]; only those of `levels`, if any."""
    found: dict[str, np.ndarray] = {}
    for name, variable in group.data_vars.items():
        if not levels or variable.attrs.get("level", "group") in levels:
            dimension = str(variable.dims[2]) if variable.ndim > 2 else None
            labels = dimension and variable[dimension].to_numpy()
            found |= labelled(str(name), Variable(variable.to_numpy(), dimension, labels))
    return found
