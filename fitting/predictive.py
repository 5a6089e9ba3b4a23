"""What a fitted observer does: on its own trials under the prior, or on any other trials."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from ..data import people
from ..models import binding, refinement
from ..models.behaviour.responses import Behaviour, Choices, in_span
from ..models.behaviour.route import FINEST
from ..models.behaviour.sobol import Sobol
from ..models.compiling import in_double
from ..models.design import Levels
from ..models.experiment import Experiment, respond
from ..models.noises import mean_vector
from ..models.table import Displays
from .formulas import names_in, with_aliases
from .layouts import Parts, lay_out
from .quantities import parts_of
from .specification import hold

if TYPE_CHECKING:
    from .results import Fit

_SETTLED = 0.002
_SETTLING_DRAWS = 2


def spaced(total: int, count: int) -> np.ndarray:
    """Up to `count` evenly spread positions among `total`."""
    return np.linspace(0, total - 1, min(count, total)).astype(int)


def bind(
    fit: "Fit", displays: Displays, group: str, count: int, given: Mapping[str, Any]
) -> tuple[Experiment, list[Levels]]:
    """The fit's observer facing `displays`, and its parameters at `count` draws of `group`.

    `given` values take the place of a parameter's draws or of its fixed value.
    """
    model, notes, stored = fit.model, fit.notes, fit.idata[group]
    binding.unknown(model, given)
    for name, value in notes.fixed.items():
        if np.ndim(value) and displays is not fit.displays and name not in given:
            raise ValueError(f"{name} was fixed trial by trial. Give its values for these trials.")
    held = hold(model, displays, {**notes.fixed, **given})
    rows, rng = (
        spaced(stored.sizes["chain"] * stored.sizes["draw"], count),
        np.random.default_rng(0),
    )
    index, drawn = {name: value.index for name, value in held.items()}, {}
    for name, fitted in lay_out(model, fit.displays, notes.formulas, held).items():
        layout = fitted.on(displays)
        parts: Parts = jax.tree.map(lambda a: a[rows], parts_of(name, fitted, stored))
        for number, (member, _) in enumerate(layout.predictor.effects):
            # Someone who was not fitted is a fresh draw from the group.
            new = max(0, member.max() + 1 - parts.offsets[number].shape[1])
            fresh = parts.spreads[:, [number]] * rng.normal(size=(len(rows), new))
            parts.offsets[number] = np.hstack([parts.offsets[number], fresh])
        index[name], drawn[name] = layout.index, layout.predictor.levels(parts)
    fixed = {name: value.levels for name, value in held.items()}
    draws: list[Levels] = [
        fixed | {name: v[i] for name, v in drawn.items()} for i in range(len(rows))
    ]
    # On the fit's own displays, plan as the fit did, so as to give its likelihoods again.
    in_use = fixed if displays is fit.displays else draws[0]
    experiment = binding.experiment(model, displays, index, in_use)
    experiment = replace(experiment, span=binding.response_span(model.definition, fit.displays))
    return experiment, draws


@in_double
def table(fit: "Fit", trials: pd.DataFrame, count: int, given: Mapping[str, Any]) -> pd.DataFrame:
    """p(response | stimulus, data): Step 3 averaged over the posterior."""
    model, (trials, given) = fit.model, fit.model.shown(trials, given)
    names = names_in(fit.notes.formulas.values())
    named = people.identified(trials) if "subject" in names else trials
    displays = model.displays(with_aliases(named, names))
    experiment, draws = bind(fit, displays, "posterior", count, given)
    groups = _settled(experiment, draws)
    means = [
        sum(_expected(behaviour, levels, len(draws), experiment.response_count) for levels in draws)
        for _, behaviour in groups
    ]
    mean = np.concatenate(means)[np.argsort(np.concatenate([rows for rows, _ in groups]))]
    mean /= len(draws)
    if model.coding.report == "estimate":
        centre, sd = _from_moments(mean, groups[0][1])
        return trials.assign(response_mean=centre, response_sd=sd)
    return model.coding.with_probabilities(trials, model.coding.by_column(mean, displays))


def _expected(behaviour: Behaviour, levels: Levels, calls: int, width: int) -> Any:
    """Each response's probability, or an estimate's first two moments: [trial, ...]."""
    responses = respond(behaviour, levels, calls)
    if isinstance(responses, Choices):
        found = np.asarray(responses.probability)
        return np.pad(found, ((0, 0), (0, width - found.shape[1])))
    mean, sd = jax.device_get(responses.moments())
    if behaviour.period is not None:
        return mean_vector(mean, sd, behaviour.period)
    offset = mean - behaviour.span[0]
    return np.column_stack([offset, offset**2 + sd**2])


def _from_moments(moments: np.ndarray, behaviour: Behaviour) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the SD, from an average of `_expected`."""
    if (period := behaviour.period) is not None:
        log_vector, unit = np.log(moments), period / (2 * np.pi)
        sd = unit * np.sqrt(np.maximum(-2 * log_vector.real, 0))
        return in_span(unit * log_vector.imag, behaviour.span, period), sd
    variance = moments[:, 1] - moments[:, 0] ** 2
    return behaviour.span[0] + moments[:, 0], np.sqrt(np.maximum(variance, 0))


def _settled(experiment: Experiment, draws: list[Levels]) -> list[tuple[np.ndarray, Behaviour]]:
    """The trials in groups, at the coarsest resolution that the next agrees with at a few draws."""
    levels = np.zeros(len(experiment.design), int)
    for row in spaced(len(draws), _SETTLING_DRAWS):
        start = int(levels[levels < FINEST].max(initial=0))
        if experiment.setup.mind.report == "estimate":
            none = np.zeros((len(experiment.design), 0))
            found = refinement.estimates(experiment, draws[row], none, start)
        else:
            found = refinement.probabilities(experiment, draws[row], start, _SETTLED)
        experiment, levels = found.experiment, np.maximum(levels, found.levels)
    return refinement.behaviours(experiment, levels)


@in_double
def log_likelihoods(fit: "Fit", count: int) -> np.ndarray:
    """Computed afresh at `count` of the fit's draws: [draw, trial]."""
    experiment, draws = bind(fit, fit.displays, "posterior", count, {})
    if fit.notes.route == Sobol.name != experiment.route.name:
        experiment = experiment.general() or experiment
    behaviour, response = (
        experiment.behaviour(fit.notes.level, sloped=True),
        fit.model.coding.read(fit.displays),
    )
    return np.array([respond(behaviour, levels).log_prob(response) for levels in draws])


def simulated(experiment: Experiment, draws: list[Levels], seed: Any) -> Iterator[np.ndarray]:
    """For each draw, a response to every trial, by running the program itself."""
    rng, step = np.random.default_rng(seed), experiment.step
    for levels in draws:
        response = experiment.simulate(levels, rng, 1)[:, 0]
        yield np.round(response / step) * step if step else response
