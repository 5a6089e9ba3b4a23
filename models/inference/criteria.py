"""Criteria on a two-choice decision variable: for the choice itself, and for confidence ratings."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ..generative.parameters import Parameter, Scale

Placement = Literal["zero", "fixed", "linear", "quadratic"]
_POWERS = {"zero": 0, "fixed": 0, "linear": 1, "quadratic": 2}


@dataclass(frozen=True)
class Criteria:
    """The choice criterion is 0, or `criterion + slope × sigma^power`.

    Each rating's criterion lies one `step` further out than the last, on both sides. Steps change
    with the noise as the choice criterion does, each by its own slope.
    """

    placement: Placement = "zero"
    ratings: int = 0
    symmetric: bool = True
    in_stimulus_units: bool = False

    def _steps(self, side: int) -> list[str]:
        stem = "step" if self.symmetric else f"step{side}"
        return [f"{stem}_{rating}" for rating in range(2, self.ratings + 1)]

    def parameters(self) -> dict[str, Parameter]:
        power = _POWERS[self.placement]

        def unit(scale: float) -> float:
            return scale if self.in_stimulus_units else 1.0

        def slope(scale: float) -> dist.Distribution:
            return dist.Normal(0.0, unit(scale) / scale**power)

        def step(scale: float) -> dist.Distribution:
            return dist.LogNormal(np.log(unit(scale) / 2), 1.25)

        def criterion(scale: Scale) -> dist.Distribution:
            return dist.Normal(scale.centre * self.in_stimulus_units, 3 * unit(scale))

        found = {}
        if self.placement != "zero":
            found["criterion"] = Parameter(criterion, "real", "criterion for response 1")
        if power:
            found["slope"] = Parameter(slope, "real", f"change of criterion with sigma^{power}")
        for name in self._steps(0) + self._steps(1):
            found[name] = Parameter(step, "positive", "distance from the last rating's criterion")
            if power:
                found[f"{name}_slope"] = Parameter(slope, "real", f"its change with sigma^{power}")
        return found

    @property
    def __signature__(self) -> inspect.Signature:
        names = [*self.parameters(), *["sigma"] * bool(_POWERS[self.placement])]
        return inspect.Signature(
            [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names]
        )

    def __call__(self, **values: Any) -> Array:
        """The rising criteria: [2 × ratings − 1], or [1] without ratings."""
        power = _POWERS[self.placement]
        noise = jnp.mean(values["sigma"] ** 2) ** (power / 2) if power else 0.0
        choice = values.get("criterion", 0.0) + values.get("slope", 0.0) * noise

        def width(name: str) -> Array:
            if not power:
                return values[name]
            # A step may shrink to nothing, but criteria never cross.
            return (
                values[name]
                * jax.nn.softplus(8 + 8 * values[f"{name}_slope"] * noise / values[name])
                / 8
            )

        below, above = (jnp.cumsum(jnp.array([width(n) for n in self._steps(s)])) for s in (0, 1))
        return choice + jnp.concatenate([-below[::-1], jnp.zeros(1), above])
