"""Simulated experiments, as tables of trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..behaviour.simulation import draw_sites
from ..generative.parameters import Scale
from ..trials import columns
from ..trials.displays import Displays
from . import refinement
from .definition import Definition
from .task import Task


def with_responses(task: Task, rng: np.random.Generator, given: Mapping[str, Any]) -> pd.DataFrame:
    experiment, levels = task.at(given, shortcuts=False)
    response = refinement.for_simulation(experiment, levels).simulate(levels, rng, 1)[:, 0]
    return task.trials.assign(
        **task.response.write(task.response.recorded(response), task.displays)
    )


def with_stimuli(
    definition: Definition, trials: pd.DataFrame, rng: np.random.Generator, given: Mapping[str, Any]
) -> pd.DataFrame:
    """Draw the stimuli and the state of the world. A column named after a site sets that site."""
    world, decision = definition.integrand.world, definition.integrand.decision
    sites = world.program.sites(definition.example())
    item = decision.response.names_an_item
    fixed = dict(decision.given) | {
        name: columns.numbers(trials, name)
        for name, site in sites.items()
        if name in trials and site.family and not site.shape and name not in world.seen
    }
    if item and decision.infer in fixed:
        fixed[decision.infer] = fixed[decision.infer] - 1
    set_size = trials.get("set_size")
    if not definition.sized:
        set_size = max(int(np.prod(sites[name].shape)) for name in world.stimulus)
    table = pd.DataFrame({**trials.to_dict("series"), **fixed}, index=trials.index)
    displays = Displays.of(table if set_size is None else table.assign(set_size=set_size), (), True)

    # The world's base rate is the experimenter's choice, and not the observer's belief.
    neutral = definition.parameters.get("prior")
    beliefs = {"prior": neutral.default} if neutral and neutral.default is not None else {}
    task = Task(definition, trials, displays, Scale(1.0), np.arange(len(trials)))
    varying = task.values({**given, **beliefs})
    design, levels = task.design({name: one.index for name, one in varying.items()}, fixed)
    levels = {**levels, **{name: v.levels for name, v in varying.items()}}

    wanted = dict.fromkeys((decision.infer, *world.stimulus))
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
                first.astype(int) + (item and name == decision.infer)
                if sites[name].values
                else first
            )
    return trials.assign(**added)
