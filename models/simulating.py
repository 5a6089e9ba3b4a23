"""Simulated experiments, as tables of trials."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import binding, columns, refinement
from .behaviour.simulation import draw_sites
from .table import MOST_TRIALS, Displays, check_size

if TYPE_CHECKING:
    from .observer import Observer


def simulate(
    model: "Observer",
    trials: pd.DataFrame | int,
    rng: np.random.Generator,
    given: Mapping[str, Any],
) -> pd.DataFrame:
    if isinstance(trials, int | np.integer):
        if not 0 < trials <= MOST_TRIALS:
            raise ValueError(f"Simulate 1 to {MOST_TRIALS:,} trials, not {trials:,}.")
        trials = pd.DataFrame(index=range(trials))
        if model.definition.sized:
            trials["set_size"] = model.usual_set_size
    check_size(trials)
    if not all(columns.has(trials, name) for name in model.definition.setup.world.stimulus):
        trials = _with_stimuli(model, trials, rng, given)
    displays = model.displays(trials)
    experiment, levels = binding.at_values(model, displays, given, shortcuts=False)
    experiment = refinement.for_simulation(experiment, levels)
    response, step = experiment.simulate(levels, rng, 1)[:, 0], experiment.step
    return trials.assign(
        **model.coding.write(np.round(response / step) * step if step else response, displays)
    )


def _with_stimuli(
    model: "Observer", trials: pd.DataFrame, rng: np.random.Generator, given: Mapping[str, Any]
) -> pd.DataFrame:
    """Draw the stimuli and the state of the world. A column named after a site sets that site."""
    definition = model.definition
    world, mind = definition.setup.world, definition.setup.mind
    sites = world.program.sites(definition.example())
    item = mind.report == "item"
    fixed = dict(mind.given) | {
        name: columns.numbers(trials, name)
        for name, site in sites.items()
        if name in trials and site.family and not site.shape and name not in world.seen
    }
    if item and mind.infer in fixed:
        fixed[mind.infer] = fixed[mind.infer] - 1
    set_size = trials.get("set_size")
    if not definition.sized:
        set_size = max(int(np.prod(sites[name].shape)) for name in world.stimulus)
    table = pd.DataFrame({**trials.to_dict("series"), **fixed}, index=trials.index)
    displays = Displays.of(table if set_size is None else table.assign(set_size=set_size), (), True)

    # The world's base rate is the experimenter's choice, and not the observer's belief.
    neutral = model.parameters.get("prior")
    beliefs = {"prior": neutral.default} if neutral and neutral.default is not None else {}
    varying = binding.values(model, displays, {**given, **beliefs})
    design, levels = binding.design(
        definition, displays, {n: v.index for n, v in varying.items()}, fixed
    )
    levels = {**levels, **{name: v.levels for name, v in varying.items()}}

    wanted = dict.fromkeys((mind.infer, *world.stimulus))
    drawn = {name: np.full(displays.slot.shape, np.nan) for name in wanted}
    for size in np.unique(displays.set_size):
        rows = np.flatnonzero(displays.set_size == size)
        sampled = draw_sites(world, design.take(rows), levels, rng)
        for name in wanted:
            value = sampled[name].reshape(len(rows), -1)
            drawn[name][rows, : value.shape[1]] = value
    added: dict[str, Any] = {}
    for name, values in drawn.items():
        if sites[name].shape:
            added |= {f"{name}_{i + 1}": column for i, column in enumerate(values.T)}
        else:
            first = values[:, 0]
            added[name] = (
                first.astype(int) + (item and name == mind.infer) if sites[name].values else first
            )
    return trials.assign(**added)
