"""From a posterior to what is stored of it: ArviZ's groups, and the notes."""

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .emulation.resampling import Resampled
from .jobs import Job
from .regression.derived import with_derived
from .regression.variables import Variable, dataset
from .solver import Posterior
from .storage import notes, record

if TYPE_CHECKING:
    import xarray as xr


def notes_of(job: Job, posterior: Posterior) -> notes.Notes:
    experimenter, chains, best, checks = (
        job.experimenter,
        posterior.chains,
        posterior.maximum,
        posterior.checks,
    )
    weights = chains.weights if isinstance(chains, Resampled) else None
    fixed = dict(job.fixed)
    for name, levels in experimenter.fixed.items() if job.program else ():
        fixed[name] = levels[experimenter.index[name]] if len(levels) > 1 else levels[0]
    return notes.Notes(
        model=job.model.name,
        settings=notes.settings(job.model),
        subject=None if job.subject is None else str(job.subject),
        formulas=dict(job.terms),
        conditions=experimenter.conditions,
        priors=experimenter.priors,
        fixed={name: np.asarray(value, float).tolist() for name, value in fixed.items()},
        seed=posterior.goal.seed,
        missed_trials=job.missed,
        warm_up_draws=chains.warm_up_draws,
        modes=chains.modes,
        emulated=weights is not None,
        route=posterior.integral.method,
        level=posterior.integral.resolution,
        log_likelihood_offset=checks.accuracy.offset,
        log_likelihood_distortion=checks.accuracy.distortion,
        error_matters=not checks.accuracy.enough,
        simulation_rms=checks.agreement.rms,
        simulation_expected_rms=checks.agreement.expected_rms,
        simulation_agrees=checks.agreement.agrees,
        unresolved_trials=checks.unresolved,
        versions=notes.versions(),
        own=job.model.is_own,
        unknowns=experimenter.unknowns.size,
        max_log_likelihood=best.log_likelihood if best else None,
        ml_estimates=best and {n: float(v) for n, v in experimenter.named(best.y).items()},
        ess_goal=posterior.goal.ess,
        jumps=chains.jumping,
        history=list(posterior.history),
        weight_pareto_k=weights.pareto_k if weights else None,
        weight_efficiency=weights.efficiency if weights else None,
        people=job.people,
        program=job.program is not None,
    )


def data_tree(job: Job, posterior: Posterior) -> xr.DataTree:
    import xarray as xr  # slow to import

    experimenter, likelihood = job.experimenter, job.likelihood
    trial = {"trial": record.trial_labels(job.trials.index)}
    draws = {"posterior": posterior.chains.draws, "prior": posterior.prior_draws[None]}

    def group(variables: Mapping[str, Any], **coords: Any) -> xr.Dataset:
        chains, length = next(iter(variables.values())).shape[:2]
        data = {name: (("chain", "draw", *coords), values) for name, values in variables.items()}
        return xr.Dataset(data, {"chain": np.arange(chains), "draw": np.arange(length), **coords})

    log_likelihood, replicated = posterior.per_trial()
    observed = {n: ("trial", v) for n, v in likelihood.written(likelihood.responses).items()}
    groups = {
        **{
            name: with_derived(dataset(experimenter.variables(y)), job.derived, job.fixed)
            for name, y in draws.items()
        },
        "sample_stats": group(posterior.chains.statistics),
        "log_prior": group(experimenter.constrain(draws["posterior"]).log_priors),
        "log_likelihood": group({"response": log_likelihood}, **trial),
        "posterior_predictive": group(likelihood.written(replicated), **trial),
        "observed_data": xr.Dataset(observed, trial),
    }
    if job.program:
        for name, y in draws.items():
            levels = experimenter.levels(y).items()
            own = {n: Variable(v, {f"{n}_level": np.arange(v.shape[-1])}) for n, v in levels}
            groups[record.OBSERVER[name]] = dataset(own)
        index = {n: (("trial", f"{n}_column")[: i.ndim], i) for n, i in experimenter.index.items()}
        groups[record.INDEX] = xr.Dataset(index, trial)
    tree = xr.DataTree.from_dict(groups)
    text = json.dumps(dataclasses.asdict(notes_of(job, posterior)))
    tree.attrs = {"observerzoo_format": notes.FORMAT, "observerzoo": text}
    return tree
