"""Bind an observer to a table of trials and to parameters, giving an `Experiment`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import columns
from .behaviour import structure
from .behaviour.probes import PROBES
from .behaviour.route import example
from .compiling import make_room
from .definition import Definition
from .design import Design, Levels, Varying
from .experiment import Experiment
from .fingerprints import check_unchanged
from .parameters import Scale, draw, scaled
from .table import UNPLACED, Displays

if TYPE_CHECKING:
    from .observer import Observer


def shown_stimuli(definition: Definition, displays: Displays) -> np.ndarray:
    """Every stimulus value on the displays, flattened."""
    arrays = [displays.column(name) for name in definition.setup.world.stimulus]
    return np.concatenate([a[displays.shown] if a.ndim > 1 else a for a in arrays])


def stimulus_spread(definition: Definition, displays: Displays) -> Scale:
    stimuli = np.sort(shown_stimuli(definition, displays))  # the rows' order must not show
    return Scale(stimuli.std() if np.ptp(stimuli) else abs(stimuli[0]) or 1.0, stimuli.mean())


def unknown(model: "Observer", names: Iterable[str]) -> None:
    for name in names:
        if name not in model.parameters:
            problem = f"This model has no parameter '{name}'."
            raise ValueError(f"{problem} {columns.suggest(name, model.parameters)}")


def values(model: "Observer", displays: Displays, given: Mapping[str, Any]) -> dict[str, Varying]:
    """Each parameter over the trials, from what the user gave or its default."""
    unknown(model, given)
    found = {}
    for name, parameter in model.parameters.items():
        value = given.get(name, parameter.default)
        if value is None:
            raise ValueError(f"Give a value for the parameter '{name}'.")
        found[name] = Varying.of(displays.arrange(name, parameter.checked(name, value)))
    return found


def design(
    definition: Definition,
    displays: Displays,
    index: Mapping[str, np.ndarray],
    stimuli: Iterable[str],
) -> tuple[Design, Levels]:
    """The trials as arrays, and the distinct values of each column that the observer reads."""
    trials, levels, index = displays.trials, {}, dict(index)
    for name, required in definition.columns.items():
        if columns.has(trials, name):
            levels[name], index[name] = Varying.of(displays.column(name))
        elif name in definition.defaults:
            levels[name], index[name] = Varying.of(np.full(len(trials), definition.defaults[name]))
        elif required:
            raise ValueError(
                f"The program's argument '{name}' is neither a parameter nor a column. Give it a"
                f" prior, or add the column. {columns.suggest(name, trials.columns)}"
            )
    for name in index.keys() & set(definition.per_item):
        index[name] = np.broadcast_to(index[name].reshape(len(trials), -1), displays.slot.shape)
    result = Design(displays.set_size, {name: displays.column(name) for name in stimuli}, index)
    _check_shapes(definition, displays, result)
    return result, levels


def _check_shapes(definition: Definition, displays: Displays, design: Design) -> None:
    program, arguments = definition.setup.world.program, example(design)
    sites = program.sites(definition.example(arguments["set_size"]))
    for name, values in design.stimuli.items():
        count = int(np.prod(sites[name].shape))
        given = displays.set_size if values.ndim > 1 or definition.sized and count > 1 else 1
        if count > 1 and values.ndim == 1:
            raise ValueError(f"Site '{name}' has several items. Add columns {name}_1, {name}_2, …")
        if (not definition.sized or count == 1) and (wrong := np.asarray(given != count)).any():
            problem = f"site '{name}' holds {count} value(s), and the trial has another number."
            columns.refuse(
                displays.trials, wrong, f"{problem} Give the program a set_size argument."
            )
    itemwise = [n for n, i in design.index.items() if i.ndim > 1 and n not in definition.per_item]
    believed, rule = definition.setup.mind.marginal.program, definition.setup.mind.rule
    for name in itemwise:
        widened = {**definition.example(arguments["set_size"]), name: arguments[name]}
        read = name in program.arguments | believed.arguments | (rule.arguments if rule else {})
        if not read or program.sites(widened) != sites:
            raise ValueError(f"'{name}' has one value per trial; it cannot vary between items.")


def spread(model: "Observer", scale: Scale) -> Levels:
    """Plausible values of each parameter, from the model's priors."""
    rng = np.random.default_rng(0)
    return {
        name: draw(scaled(name, parameter.prior, scale), rng, PROBES)
        for name, parameter in model.parameters.items()
    }


def experiment(
    model: "Observer",
    displays: Displays,
    index: Mapping[str, np.ndarray],
    in_use: Levels,
    shortcuts: bool = True,
) -> Experiment:
    """`index` says which of a parameter's levels applies, [trial] or [trial, item].

    `in_use` has the levels of the parameters whose values are known.
    """
    definition = model.definition
    check_unchanged(definition)
    make_room()
    if displays.trials.attrs.get(UNPLACED):
        for name in (
            n for n, i in index.items() if i.ndim > 1 and (displays.shown & (i != i[:, :1])).any()
        ):
            raise ValueError(f"{name} varies between items, so {displays.trials.attrs[UNPLACED]}")
    laid_out, levels = design(definition, displays, index, definition.setup.world.stimulus)
    plausible = spread(model, model.scale(displays))
    reference = {n: np.full(i.max() + 1, np.median(plausible[n])) for n, i in index.items()}
    responses = definition.coding, response_span(definition, displays), definition.response_step
    bound = Experiment(definition.setup, laid_out, levels, reference, *responses)
    if not shortcuts:
        return bound
    route, setup, symmetry = structure.choose(definition.setup, laid_out, levels, in_use, plausible)
    return replace(bound, setup=setup, route=route, symmetry=symmetry)


def response_span(definition: Definition, displays: Displays) -> tuple[float, float]:
    """The range over which lapses spread an estimate."""
    if definition.response_range or definition.coding.report != "estimate":
        return definition.response_range or (0.0, 1.0)
    seen = shown_stimuli(definition, displays)
    if (period := definition.setup.mind.period) is not None:
        # The whole circle, cut where the prior cuts it, or else as the stimuli are written.
        middle = definition.setup.mind.site(definition.example()).middle
        if np.abs(seen - middle).max() > period / 2:
            middle = period / 2 * (seen.min() >= 0)
        return middle - period / 2, middle + period / 2
    if "response" in displays.trials:
        seen = np.append(seen, columns.numbers(displays.trials, "response", blanks=True))
    low, high = float(np.nanmin(seen)), float(np.nanmax(seen))
    margin = 0.0 if high > low else abs(low) or 1.0
    return low - margin, high + margin


def at_values(
    model: "Observer", displays: Displays, given: Mapping[str, Any], shortcuts: bool = True
) -> tuple[Experiment, Levels]:
    """The experiment, and the levels, for parameter values given outright."""
    varying = values(model, displays, given)
    index, levels = (
        {n: getattr(v, part) for n, v in varying.items()} for part in ("index", "levels")
    )
    return experiment(model, displays, index, levels, shortcuts), levels
