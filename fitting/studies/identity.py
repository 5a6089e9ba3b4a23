"""A digest of all that decides a fit's result, so that a study knows what it need not redo."""

import hashlib
import json
from typing import Any

import jax
import numpy as np

from ...models import binding
from ...models.behaviour.route import example
from ...models.compiling import in_double
from ...models.design import Design
from .. import record, storage
from ..jobs import Job, in_zoo


@in_double
def digest(job: Job, *more: Any) -> str:
    """Row labels, unused columns and comments in a program do not count."""
    model, specification, definition = job.model, job.specification, job.model.definition
    conditions = [name for layout in specification.layouts.values() for name in layout.conditions]
    used = job.trials[sorted(storage.used_columns(model, job.trials, conditions))]
    described = [model.name, record.settings(model), job.terms, specification.priors, job.missed]
    text = [json.dumps([*described, *more], sort_keys=True, default=str), used.to_csv(index=False)]
    text.append(record.versions()["observerzoo"])
    stimuli = definition.setup.world.stimulus
    design, columns = binding.design(definition, job.displays, specification.index, stimuli)
    if not in_zoo(model):
        sizes = np.unique(design.set_size)
        text += [_traced(job, design.take(np.flatnonzero(design.set_size == n))) for n in sizes]
    found = hashlib.sha256("\0".join(text).encode())
    # Draws stand for the priors, whose arrays come in no fixed order.
    unknowns = specification.unknowns
    arrays = [unknowns.draw(np.random.default_rng(0), 4), unknowns.fixed, columns, design.stimuli]
    for array in jax.tree.leaves([*arrays, design.index]):
        found.update(np.asarray(array, float).tobytes())
    return found.hexdigest()[:16]


def _traced(job: Job, design: Design) -> str:
    """The user's code as the compiler sees it, with the value of every variable that it reads."""
    world, mind = job.model.definition.setup.world, job.model.definition.setup.mind
    arguments = dict(example(design))
    set_size = arguments.pop("set_size")
    sources = world.sources({**arguments, "set_size": set_size})

    def trial(arguments: Any, stimuli: Any, normals: Any) -> Any:
        arguments = {**arguments, "set_size": set_size}
        seen = world.sense(arguments, stimuli, normals)
        return seen, mind.variable(arguments, seen)

    stimuli = {name: 0.0 * values[0] for name, values in design.stimuli.items()}
    normals = {site.name: np.zeros(site.shape) for site in sources}
    return jax.jit(trial).lower(arguments, stimuli, normals).as_text()
