"""What is reported of the unknowns: each condition's value in natural units, under its label."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ..models.compiling import jit_once
from .formulas import Layout, label
from .unknowns import Unknowns

MOST_CONDITIONS = 200
"""A parameter with coefficients and more conditions than this is reported by its coefficients."""

_BATCH = 256


class Variable(NamedTuple):
    """A variable of the posterior group."""

    values: np.ndarray
    """[..., label], or [...] without a dimension."""
    dimension: str | None = None
    labels: Any = None


@dataclass(frozen=True)
class Quantities:
    unknowns: Unknowns
    layouts: dict[str, Layout]

    @cached_property
    def _listed(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, layout in self.layouts.items()
            if not layout.coefficients or len(layout.conditions) <= MOST_CONDITIONS
        )

    def _constrain(self, names: tuple[str, ...], y: np.ndarray) -> Any:
        flat = y.reshape(-1, y.shape[-1])
        # Equal batches compile once, however many draws there are.
        batches = np.resize(flat, (-(-len(flat) // _BATCH), _BATCH, flat.shape[1]))
        return jax.tree.map(
            lambda *parts: np.concatenate(parts)[: len(flat)].reshape(*y.shape[:-1], -1),
            *(_constrain(self.unknowns, names, batch) for batch in batches),
        )

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Each free parameter in each of its conditions, [..., level], for y of [..., unknown]."""
        return self._constrain(tuple(self.layouts), y)[0]

    def variables(self, y: np.ndarray) -> dict[str, Variable]:
        """The posterior group's variables, for y of [..., unknown]."""
        levels, values = self._constrain(self._listed, y)
        found = {}
        for name, layout in self.layouts.items():
            if name in levels:
                found[name] = _by_condition(levels[name], layout)
            if layout.coefficients:
                baseline, *coefficients = values[name]
                found[f"{name}_baseline"] = (
                    Variable(baseline[..., 0])
                    if len(layout.baselines) == 1
                    else Variable(baseline, f"{name}_group", layout.baselines)
                )
                stacked = np.concatenate(coefficients, axis=-1)
                found[f"{name}_coefficient"] = Variable(
                    stacked, f"{name}_term", layout.coefficients
                )
        return found

    def flat(self, y: np.ndarray) -> np.ndarray:
        """Every reported number side by side: [chain, draw, quantity]."""
        variables = self.variables(y).values()
        return np.concatenate([v.values.reshape(*y.shape[:-1], -1) for v in variables], axis=-1)


def _by_condition(levels: np.ndarray, layout: Layout) -> Variable:
    names = list(layout.conditions)
    if not names:
        return Variable(levels[..., 0])
    if len(names) > 1 or names[0] in ("chain", "draw", "trial"):
        return Variable(levels, "_".join(names) + "_condition", label(layout.conditions))
    return Variable(levels, names[0], layout.conditions[names[0]].tolist())


@partial(jit_once, static_argnums=1)
def _constrain(unknowns: Unknowns, names: tuple[str, ...], y: Array) -> Any:
    levels, values, _ = jax.vmap(unknowns)(y)
    return {name: levels[name] for name in names}, values
