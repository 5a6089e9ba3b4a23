"""Notes on how a fit was made, which are stored with its draws."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import numpyro.distributions as dist

from ...models import Model, parameters
from ..history import Setback

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
_LIBRARIES = ("observerzoo", "jax", "numpyro", "numpy", "arviz-stats")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def settings(model: Model) -> dict[str, Any]:
    """The model's arguments as plain data. Functions are named, never stored."""

    def plain(value: Any) -> Any:
        if isinstance(value, dist.Distribution):
            return parameters.describe(value)
        if isinstance(value, Model):
            return {"model": value.name, "settings": settings(value)}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return f"<{getattr(value, '__name__', type(value).__name__)}>"

    return json.loads(json.dumps(model.arguments, default=plain))


def in_words(given: Mapping[str, Any]) -> str:
    """Stored `settings` as text, with a clause for each task of a joint model."""
    if isinstance(tasks := given.get("tasks"), Mapping) and "by" in given:
        each = (
            f"{name}: {one['model']} ({in_words(one['settings'])})" for name, one in tasks.items()
        )
        return f"by {given['by']}; {'; '.join(each)}"
    return ", ".join(
        f"{name}={value}" for name, value in given.items() if value not in (None, [], {})
    )


@dataclass(frozen=True)
class Notes:
    """Stored as JSON in the attribute `observerzoo`. A file may lack the fields with defaults."""

    model: str
    settings: dict[str, Any]
    subject: str | None
    formulas: dict[str, str]
    conditions: list[str]
    priors: dict[str, str]
    fixed: dict[str, Any]
    seed: int
    missed_trials: int
    warm_up_draws: int
    modes: int
    emulated: bool
    route: str
    level: int
    log_likelihood_offset: float
    log_likelihood_distortion: float
    error_matters: bool
    simulation_rms: float
    simulation_expected_rms: float
    simulation_agrees: bool
    unresolved_trials: int
    versions: dict[str, str]
    own: bool | None = None
    """Whether code of the user's is part of the model."""
    unknowns: int | None = None
    max_log_likelihood: float | None = None
    ml_estimates: dict[str, float] | None = None
    ess_goal: int = 400
    jumps: bool = False
    history: list[Setback] | None = None
    """Every discarded run, refinement and fallback, in order. None if they were not recorded."""
    weight_pareto_k: float | None = None
    weight_efficiency: float | None = None
    """Of the importance weights that corrected an emulator's draws. None if there were none."""
    people: str | None = None
    """A sentence on how the subjects were told apart. None if that was not recorded."""
    program: bool = False
    """Whether the experimenter's model was a NumPyro model of the user's, and not formulas."""

    @classmethod
    def read(cls, tree: xr.DataTree) -> Notes:
        stored = json.loads(tree.attrs["observerzoo"])
        if stored.get("history"):
            stored["history"] = [Setback(**setback) for setback in stored["history"]]
        return cls(**stored)

    @property
    def corrected(self) -> bool:
        """Whether an emulator's draws were reweighted by the exact likelihood."""
        return self.weight_efficiency is not None
