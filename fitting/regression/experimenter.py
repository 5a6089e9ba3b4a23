"""The experimenter's model: unknowns with a prior, which set the observer's parameters."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ...models import compiling
from .variables import Variable, labelled

_BATCH = 256


class Values(NamedTuple):
    """What one vector of unknowns means."""

    levels: dict[str, Any]
    """Every free parameter in each of its conditions."""
    parts: Any
    """What the reported variables are made from."""
    log_priors: dict[str, Any]
    """The densities of the stated priors, in natural units."""
    log_prior: Any
    """The density of the whole vector."""
    precision: Any = None
    """[effect, effect]: of a member's offsets, if there are group terms."""


class Experimenter:
    """Made from formulas by `Regression`, or from a NumPyro model by `OwnProgram`."""

    unknowns: Any
    """A pytree that maps an unconstrained vector y to `Values`. It has `size`, `draw` for the
    prior, and `offsets`, the number of unknowns that belong to members of groups."""
    index: dict[str, np.ndarray]
    """Which of a parameter's levels each trial has."""
    fixed: dict[str, np.ndarray]
    """The levels of the parameters that are not fitted."""
    priors: dict[str, str]
    """Every prior in use, as one would type it."""
    conditions: list[str]
    """The columns that parameters depend on."""
    has_modes = True
    """Whether a search for modes finds where the posterior's mass is."""

    @cached_property
    def _on_device(self) -> Any:
        return jax.device_put(self.unknowns)

    def constrain(self, y: np.ndarray) -> Values:
        """For y of [..., unknown], without the levels."""
        flat = y.reshape(-1, y.shape[-1])
        found = compiling.in_batches(lambda rows: _constrain(self._on_device, rows), flat, _BATCH)
        return jax.tree.map(lambda a: a.reshape(y.shape[:-1] + a.shape[1:]), found)

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Every free parameter in each of its conditions, [..., level]."""
        raise NotImplementedError

    def variables(self, y: np.ndarray) -> dict[str, Variable]:
        """The posterior group's variables."""
        raise NotImplementedError

    def each(self, y: np.ndarray) -> list[Mapping[str, np.ndarray]]:
        """`levels` for each of [draw, unknown]."""
        levels = self.levels(y)
        return [{name: np.array(v[i]) for name, v in levels.items()} for i in range(len(y))]

    def named(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Every reported number under its label in a summary, each [...]."""
        each = (labelled(name, variable) for name, variable in self.variables(y).items())
        return {label: values for found in each for label, values in found.items()}

    def flat(self, y: np.ndarray) -> np.ndarray:
        """The same side by side: [..., quantity]."""
        return np.stack(list(self.named(y).values()), axis=-1)

    def confirm(self, y: np.ndarray) -> bool:
        """Whether `index` and `fixed` hold at these draws. If not, they are mended."""
        return True


@compiling.jit_once
def _constrain(unknowns: Any, y: Array) -> Values:
    return jax.vmap(unknowns)(y)._replace(levels={}, precision=None)
