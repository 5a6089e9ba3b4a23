"""What a fit records: ArviZ's groups, and notes on how the fit was made."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import numpyro.distributions as dist

from ..models import Observer
from ..models.parameters import describe
from ..models.program import is_packaged
from ..models.table import Displays
from .posterior import Posterior
from .problem import Problem
from .quantities import Variable
from .unknowns import Specification

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
_LIBRARIES = ("observerzoo", "jax", "numpyro", "numpy", "arviz-stats")


def in_zoo(model: Observer) -> bool:
    """Whether the model is the package's own, with no function of the user's in it."""
    parts = [type(model), model.definition.setup.world.program.function]
    return all(map(is_packaged, parts)) and not any(map(callable, model.arguments.values()))


def settings(model: Observer) -> dict[str, Any]:
    """The model's arguments as plain data. Functions are named, never stored."""

    def plain(value: Any) -> Any:
        if isinstance(value, dist.Distribution):
            return describe(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return f"<{getattr(value, '__name__', type(value).__name__)}>"

    return json.loads(json.dumps(model.arguments, default=plain))


@dataclass(frozen=True)
class Notes:
    """Stored as JSON in the attribute `observerzoo`."""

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

    @classmethod
    def of(
        cls,
        model: Observer,
        problem: Problem,
        posterior: Posterior,
        specification: Specification,
        formulas: Mapping[str, str],
        fixed: Mapping[str, Any],
        subject: Any,
        seed: int,
        missed: int,
    ) -> "Notes":
        conditions = [n for layout in specification.layouts.values() for n in layout.conditions]
        return cls(
            model=model.name,
            settings=settings(model),
            subject=None if subject is None else str(subject),
            formulas=dict(formulas),
            conditions=list(dict.fromkeys(conditions)),
            priors=specification.priors,
            fixed={name: np.asarray(value, float).tolist() for name, value in fixed.items()},
            seed=seed,
            missed_trials=missed,
            warm_up_draws=posterior.chains.warm_up_draws,
            modes=posterior.chains.modes,
            emulated=posterior.emulated,
            route=problem.experiment.route.name,
            level=posterior.level,
            log_likelihood_offset=posterior.error.offset,
            log_likelihood_distortion=posterior.error.distortion,
            error_matters=posterior.error.matters,
            simulation_rms=posterior.agreement.rms,
            simulation_expected_rms=posterior.agreement.expected_rms,
            simulation_agrees=posterior.agreement.agrees,
            unresolved_trials=posterior.unresolved,
            versions={name: version(name) for name in _LIBRARIES},
        )

    @classmethod
    def read(cls, tree: "xr.DataTree") -> "Notes":
        return cls(**json.loads(tree.attrs["observerzoo"]))


def data_tree(
    model: Observer, displays: Displays, problem: Problem, posterior: Posterior, notes: Notes
) -> "xr.DataTree":
    import xarray as xr  # slow to import

    index, draws = displays.trials.index, posterior.chains.draws
    labelled = (
        index.is_unique and index.nlevels == 1 and index.inferred_type in ("integer", "string")
    )
    trial = {"trial": np.array(index.tolist()) if labelled else np.arange(len(index))}

    def group(
        variables: Mapping[str, Any], dims: tuple[str, ...] = (), **coords: Any
    ) -> xr.Dataset:
        chains, length = next(iter(variables.values())).shape[:2]
        data = {name: (("chain", "draw", *dims), values) for name, values in variables.items()}
        return xr.Dataset(data, {"chain": np.arange(chains), "draw": np.arange(length), **coords})

    def parameters(variables: Mapping[str, Variable]) -> xr.Dataset:
        parts = [
            group({name: v.values}, (v.dimension,), **{v.dimension: v.labels})
            if v.dimension
            else group({name: v.values})
            for name, v in variables.items()
        ]
        return xr.merge(parts, join="exact")

    def written(numbers: np.ndarray) -> dict[str, np.ndarray]:
        found = model.coding.write(numbers, displays)
        return {name: values.astype(numbers.dtype, copy=False) for name, values in found.items()}

    observed = {name: ("trial", values) for name, values in written(problem.response).items()}
    groups = {
        "posterior": parameters(problem.quantities.variables(draws)),
        "prior": parameters(problem.quantities.variables(posterior.prior_draws[None])),
        "sample_stats": group(posterior.chains.statistics),
        "log_likelihood": group({"response": posterior.log_likelihood}, ("trial",), **trial),
        "posterior_predictive": group(written(posterior.replicated), ("trial",), **trial),
        "observed_data": xr.Dataset(observed, trial),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "observerzoo_format": FORMAT,
        "observerzoo": json.dumps(dataclasses.asdict(notes)),
    }
    return tree
