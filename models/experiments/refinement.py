"""The one way to a public number of Step 3: refine it until it settles, and check it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..behaviour.behaviour import Behaviour
from ..behaviour.route import FINEST, example
from ..behaviour.sobol import Sobol
from ..generative.noises import mean_vector, wrap
from ..numerics.compiling import jit_for
from ..trials.design import Levels
from .checking import Check
from .experiment import Experiment
from .settling import remember, settle

_UNSETTLED = 0.005
"""The most that a probability may still change at the finest level."""
_OF_A_MOMENT, _OF_A_DENSITY = 1 / 8, 1 / 30
"""The change in a probability that counts as much as one SD in a moment, or 100% in a density."""
_ESTIMATE_SETTLED, _ESTIMATE_UNSETTLED = 1e-3, 3e-3
_SETTLED_ON_AVERAGE = 0.002
_RECOUNTED = FINEST + 1
"""The level of a trial that its own route left unsettled, and the general route counted."""
_STRICT_TERMS, _STRICT_WORK = 3e4, 3e7
"""For one posterior on each row, and for the last level: how far `Quantity.finer` is pursued."""
_PASSED: dict[Any, tuple[int, int]] = {}
"""For each model and design that has been checked: Step 2's level, and which attempt passed."""

_DISAGREES = (
    "The response distribution could not be computed accurately: it differs from a direct"
    " simulation of the program. Check for a rule with jumps, or a distribution whose sampler and"
    " density disagree."
)


@dataclass(frozen=True)
class Quantity:
    """Something to work out for each trial."""

    evaluate: Callable[[Behaviour, np.ndarray], np.ndarray]
    """From the behaviour on some rows, and those rows' numbers: [row, ...]."""
    change: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From one level to the next, on the scale of a probability: [row]."""
    finer: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """A stricter `change`, which is pursued while it is cheap but need not settle."""


class Settled(NamedTuple):
    """A quantity that no longer changes with the resolution, and how it was reached."""

    values: np.ndarray
    """[trial, ...]"""
    experiment: Experiment
    """With a route that passed the check."""
    resolutions: np.ndarray
    """[trial]: the coarsest level that the next one agrees with; else `FINEST`, or `_RECOUNTED`."""


def probabilities(
    experiment: Experiment,
    parameters: Levels,
    start: int = 1,
    tolerance: float = 0.0,
    logs: bool = False,
) -> Settled:
    """[trial, response]. With `logs`, small ones are pursued further."""

    def evaluate(behaviour: Behaviour, _: np.ndarray) -> np.ndarray:
        _, first, kind = np.unique(behaviour.kind, return_index=True, return_inverse=True)
        return _widened(behaviour.take(first).compiled(parameters).probability, experiment)[kind]

    def in_logs(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.max(np.abs(new - old) / (new + 1e-300), axis=1) * _OF_A_DENSITY

    quantity = Quantity(
        evaluate, lambda old, new: np.abs(new - old).max(1), in_logs if logs else None
    )

    def attempt(tried: Experiment, check: Check | None) -> Settled | None:
        found = refine(tried, quantity, start, tolerance)
        error = max(0.01 if tried.route is Sobol else _UNSETTLED, 3 * tolerance)
        if check and not check.agreement(found.values[check.rows], error).agrees:
            return None
        return found

    return _checked(experiment, parameters, attempt)


def estimates(
    experiment: Experiment, parameters: Levels, values: np.ndarray, start: int = 1
) -> Settled:
    """The response's mean, its SD, and its log density at `values` [trial, value], side by side."""
    period, unit = (
        experiment.integrand.decision.period,
        getattr(experiment.response, "step", 0) or 1,
    )

    def moments(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        gap, sd = new[:, :2] - old[:, :2], new[:, 1] + 1e-9 * np.abs(new[:, 0]) + 1e-40
        if period is None:
            return np.abs(gap).max(1) / sd * _OF_A_MOMENT
        # Where responses are spread evenly round the circle, only their mean vector settles.
        before, after = (mean_vector(each[:, 0], each[:, 1], period) for each in (old, new))
        narrow = np.abs(wrap(gap, period)).max(1) / sd
        return np.where(sd > period / 8, np.abs(after - before), narrow) * _OF_A_MOMENT

    def densities(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Over all the values together, and against the density's usual height."""
        before, after = np.exp(old[:, 5:]), np.exp(new[:, 5:])
        usual = 0.3 * unit / (new[:, 1] + 1e-300)
        return np.abs(after - before).sum(1) / (after.sum(1) + usual) * _OF_A_DENSITY

    def each_density(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        before, after = np.exp(old[:, 5:]), np.exp(new[:, 5:])
        least = 1e-40 * unit / (new[:, 1:2] + 1e-300)
        return np.max(np.abs(after - before) / (after + least), axis=1) * _OF_A_DENSITY

    def attempt(tried: Experiment, check: Check | None) -> Settled | None:
        at = np.zeros((len(values), 3))
        if check:
            at[check.rows] = check.quantiles
        quantity = Quantity(
            lambda b, rows: np.asarray(
                _summarize(b.route.work + 100 * values.size)(b, parameters, at[rows], values[rows])
            ),
            densities if values.size else moments,
            each_density if values.size else None,
        )
        found = refine(tried, quantity, start)
        if (
            check
            and not check.agreement(found.values[check.rows, 2:5], 0.02, check.quantiles).agrees
        ):
            return None
        return found._replace(values=np.delete(found.values, [2, 3, 4], axis=1))

    return _checked(experiment, parameters, attempt)


def averaged(experiment: Experiment, draws: Sequence[Levels]) -> np.ndarray:
    """The mean over many draws of the response distribution's `expected`: [trial, ...].

    Each trial takes the coarsest resolution that the next agrees with at the first and last draws.
    """
    needed = np.zeros(len(experiment.design), int)
    for levels in draws[:: max(len(draws) - 1, 1)]:
        start = int(needed[needed < FINEST].max(initial=0))
        if experiment.response.continuous:
            found = estimates(experiment, levels, np.zeros((len(needed), 0)), start)
        else:
            found = probabilities(experiment, levels, start, _SETTLED_ON_AVERAGE)
        experiment, needed = found.experiment, np.maximum(needed, found.resolutions)
    places, parts = [], []
    for rows, behaviour in behaviours(experiment, needed):
        total = sum(np.asarray(behaviour.compiled(d, len(draws)).expected()) for d in draws)
        places.append(rows)
        parts.append(_widened(total, experiment) / len(draws))
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _widened(found: Any, experiment: Experiment) -> np.ndarray:
    """With zeros for the responses that only larger displays allow."""
    return np.pad(found, ((0, 0), (0, max(experiment.response_count - found.shape[1], 0))))


def for_simulation(experiment: Experiment, parameters: Levels) -> Experiment:
    """The experiment, once its simulated responses are known to be like the reference's."""

    def attempt(tried: Experiment, check: Check | None) -> Settled | None:
        if check:
            rng, repeats = np.random.default_rng(0), check.responses.shape[1]
            own = tried.take(check.rows).simulate(parameters, rng, repeats)[..., None]
            at = check.quantiles if tried.response.continuous else None
            hits = own == np.arange(tried.response_count) if at is None else own <= at[:, None]
            if not check.agreement(hits.mean(1), 1.5 / np.sqrt(repeats), at).agrees:
                return None
        return Settled(np.zeros(0), tried, np.zeros(0))

    return _checked(experiment, parameters, attempt).experiment


def refine(
    experiment: Experiment, quantity: Quantity, start: int = 1, tolerance: float = 0.0
) -> Settled:
    """Work each trial out at finer and finer resolutions, until its result stops changing."""
    estimating = experiment.response.continuous
    terms = experiment.integrand.at(1).terms(example(experiment.design))

    def step(resolution: int, rows: np.ndarray, old: np.ndarray) -> tuple[Any, Any, Any]:
        behaviour = experiment.take(rows).behaviour(resolution)
        finer, enough = (
            quantity.evaluate(behaviour, rows),
            max(tolerance, behaviour.route.tolerance),
        )
        enough = min(enough, _ESTIMATE_SETTLED) if estimating else enough
        with np.errstate(all="ignore"):
            going = ~((change := quantity.change(old, finer)) < enough)
            if quantity.finer is not None:
                strict = ~(quantity.finer(old, finer) < enough)
                cheap = strict.mean() * behaviour.route.work <= _STRICT_WORK
                going |= strict & cheap & (strict.sum() * terms <= _STRICT_TERMS)
        return finer, change, going

    first = max(start, experiment.integrand.resolution, experiment.coarsest)
    result = np.array(
        quantity.evaluate(experiment.behaviour(first), np.arange(len(experiment.design)))
    )
    resolutions, change, _ = settle(result, step, first, FINEST)
    if estimating and not np.all(change < _ESTIMATE_UNSETTLED):
        if experiment.integrand.on_lattice:  # the estimate is too steep for its nodes
            return refine(experiment.off_lattice(), quantity, start, tolerance)
        raise ValueError(
            "The distribution of the estimate does not settle. Its tails may be too heavy for a"
            " mean and an SD, or it may pile up at one value, where it has a density only with"
            " some motor_noise."
        )
    rows = np.flatnonzero(~(change < max(tolerance, _UNSETTLED)))
    if len(rows) and experiment.route is not Sobol:
        resolutions[rows] = _RECOUNTED
        result[rows] = quantity.evaluate(_at(experiment.take(rows), _RECOUNTED), rows)
    if np.isnan(result).any():
        raise ValueError("These parameter values give the program an invalid distribution.")
    return Settled(result, experiment, resolutions)


def behaviours(
    experiment: Experiment, resolutions: np.ndarray
) -> list[tuple[np.ndarray, Behaviour]]:
    """Groups of trials, each with its behaviour at no less than their `Settled.resolutions`."""
    # Each group is compiled, so only the resolutions that are slow to run are set apart.
    resolutions = np.maximum(resolutions, resolutions[resolutions < FINEST].max(initial=0))
    groups = {
        int(resolution): np.flatnonzero(resolutions == resolution)
        for resolution in np.unique(resolutions)
    }
    return [(rows, _at(experiment.take(rows), resolution)) for resolution, rows in groups.items()]


def _at(experiment: Experiment, resolution: int) -> Behaviour:
    if resolution == _RECOUNTED:
        return (experiment.general() or experiment).behaviour(FINEST)
    return experiment.behaviour(resolution)


def _checked(
    experiment: Experiment,
    parameters: Levels,
    attempt: Callable[[Experiment, Check | None], Settled | None],
) -> Settled:
    """`attempt` until the reference agrees: with shortcuts, without, and at the finest level."""
    key, check = _key(experiment, parameters), None
    if key not in _PASSED:
        check = Check(experiment, parameters)
        if check.problem:
            raise ValueError(check.problem)
    resolution, first = _PASSED[key] if check is None else (check.resolution, 0)
    if resolution > 1:
        experiment = replace(experiment, integrand=experiment.integrand.at(resolution))
    general = experiment.general()
    ways = [experiment, *filter(None, [general]), replace(general or experiment, coarsest=FINEST)]
    for number, way in list(enumerate(ways))[first:]:
        if (found := attempt(way, check)) is not None:
            remember(_PASSED, key, (resolution, number))
            return found
    raise ValueError(_DISAGREES)


def _key(experiment: Experiment, parameters: Levels) -> Any:
    """The model and the design. Parameters count to within a factor of two."""
    design, digest = experiment.design, hashlib.sha256()
    sizes = {name: np.frexp(values)[1] * np.sign(values) for name, values in parameters.items()}
    arrays = design.set_size, dict(design.stimuli), dict(design.index), dict(experiment.columns)
    for array in jax.tree.leaves((arrays, sizes)):
        digest.update(np.ascontiguousarray(array).tobytes())
    return experiment.integrand, experiment.route, experiment.symmetry, digest.digest()


@jit_for
def _summarize(behaviour: Behaviour, parameters: Levels, at: Array, values: Array) -> Array:
    """The mean, the SD, the CDF `at` some values, and the log density at others: [trial, ...]."""
    responses: Any = behaviour(parameters)
    log_density = jax.lax.map(responses.log_prob, values.T).T
    return jnp.column_stack([*responses.moments(), responses.cdf(at), log_density])
