"""What a fit records: ArviZ's groups, and notes on how the fit was made."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from ..models import Observer
from ..models.parameters import describe
from .jobs import Job
from .quantities import Variable
from .sampling.history import Setback
from .sampling.resampling import Resampled
from .sampling.solver import Posterior, Solver

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
_LIBRARIES = ("observerzoo", "jax", "numpyro", "numpy", "arviz-stats")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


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

    @classmethod
    def of(cls, job: Job, solver: Solver, posterior: Posterior) -> "Notes":
        problem, layouts, best = solver.problem, job.specification.layouts, posterior.maximum
        weights = posterior.chains.weights if isinstance(posterior.chains, Resampled) else None
        return cls(
            model=job.model.name,
            settings=settings(job.model),
            subject=None if job.subject is None else str(job.subject),
            formulas=dict(job.terms),
            conditions=list(dict.fromkeys(n for one in layouts.values() for n in one.conditions)),
            priors=job.specification.priors,
            fixed={name: np.asarray(value, float).tolist() for name, value in job.fixed.items()},
            seed=solver.goal.seed,
            missed_trials=job.missed,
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
            versions=versions(),
            own=problem.own_program,
            unknowns=problem.unknowns.size,
            max_log_likelihood=best.log_likelihood if best else None,
            ml_estimates={n: float(v) for n, v in problem.quantities.named(best.y).items()}
            if best
            else None,
            ess_goal=solver.goal.ess,
            jumps=posterior.chains.jumping,
            history=list(posterior.history),
            weight_pareto_k=weights.pareto_k if weights else None,
            weight_efficiency=weights.efficiency if weights else None,
            people=job.people,
        )

    @classmethod
    def read(cls, tree: "xr.DataTree") -> "Notes":
        stored = json.loads(tree.attrs["observerzoo"])
        if stored.get("history"):
            stored["history"] = [Setback(**setback) for setback in stored["history"]]
        return cls(**stored)

    @property
    def corrected(self) -> bool:
        """Whether an emulator's draws were reweighted by the exact likelihood."""
        return self.weight_efficiency is not None


def trial_labels(index: pd.Index) -> np.ndarray:
    """The rows' labels, or their positions if the labels would not do as a coordinate."""
    usable = index.is_unique and index.nlevels == 1 and index.inferred_type in ("integer", "string")
    return np.array(index.tolist()) if usable else np.arange(len(index))


def data_tree(job: Job, solver: Solver, posterior: Posterior) -> "xr.DataTree":
    import xarray as xr  # slow to import

    draws, quantities = posterior.chains.draws, solver.problem.quantities
    trial = {"trial": trial_labels(job.trials.index)}

    def group(variables: Mapping[str, Any], *dims: str, **coords: Any) -> xr.Dataset:
        chains, length = next(iter(variables.values())).shape[:2]
        data = {name: (("chain", "draw", *dims), values) for name, values in variables.items()}
        return xr.Dataset(data, {"chain": np.arange(chains), "draw": np.arange(length), **coords})

    def parameters(variables: Mapping[str, Variable]) -> xr.Dataset:
        chains, length = next(iter(variables.values())).values.shape[:2]
        data, coords = {}, {"chain": np.arange(chains), "draw": np.arange(length)}
        for name, v in variables.items():
            own = {v.dimension: v.labels} if v.dimension else {}
            data[name] = ("chain", "draw", *own), v.values, {"level": v.level}
            coords |= own
        return xr.Dataset(data, coords)

    def written(numbers: np.ndarray) -> dict[str, np.ndarray]:
        found = job.model.coding.write(numbers, job.displays)
        return {name: values.astype(numbers.dtype, copy=False) for name, values in found.items()}

    log_likelihood, replicated = solver.per_trial(posterior.chains)
    observed = {name: ("trial", values) for name, values in written(job.response).items()}
    groups = {
        "posterior": parameters(quantities.variables(draws)),
        "prior": parameters(quantities.variables(posterior.prior_draws[None])),
        "sample_stats": group(posterior.chains.statistics),
        "log_prior": group(quantities.constrain(draws)[1]),
        "log_likelihood": group({"response": log_likelihood}, "trial", **trial),
        "posterior_predictive": group(written(replicated), "trial", **trial),
        "observed_data": xr.Dataset(observed, trial),
    }
    tree = xr.DataTree.from_dict(groups)
    notes = json.dumps(dataclasses.asdict(Notes.of(job, solver, posterior)))
    tree.attrs = {"observerzoo_format": FORMAT, "observerzoo": notes}
    return tree
