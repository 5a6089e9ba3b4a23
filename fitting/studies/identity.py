"""A digest of all that decides a fit's result, so that a run knows what it need not redo."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import jax
import numpy as np

from ...models import Observer, binding
from ...models.compiling import in_double
from ...models.fingerprints import fingerprint
from ...models.program import Program
from .. import record, storage
from ..jobs import Job

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def digest(job: Job, *more: Any) -> str:
    """Row labels, unused columns and comments in a program do not count."""
    return digests([job], *more)[job]


@in_double
def digests(jobs: Iterable[Job], *more: Any) -> dict[Job, str]:
    """Each job's digest. Subjects with displays of the same shapes share the tracing."""
    traced = cache(_traced)
    return {job: _digest(job, traced, more) for job in jobs}


def _digest(job: Job, traced: Callable[..., str], more: tuple[Any, ...]) -> str:
    model, specification, definition = job.model, job.specification, job.model.definition
    conditions = [name for layout in specification.layouts.values() for name in layout.conditions]
    used = job.trials[sorted(storage.used_columns(model, job.trials, conditions))]
    described = [model.name, record.settings(model), job.terms, specification.priors, job.missed]
    text = [json.dumps([*described, *more], sort_keys=True, default=str)]
    text += [used.to_csv(index=False, float_format="%.17g"), record.versions()["observerzoo"]]
    text += [f"{place}={v!r}" for place, v in _leaves(definition) if not isinstance(v, Program)]
    stimuli = definition.setup.world.stimulus
    design, columns = binding.design(definition, job.displays, specification.index, stimuli)
    for size in np.unique(design.set_size):
        part = design.take(np.flatnonzero(design.set_size == size))
        text.append(traced(model, int(size), _shapes(part.index), _shapes(part.stimuli)))
    found = hashlib.sha256("\0".join(text).encode())
    # Draws stand for the priors, whose arrays come in no fixed order.
    unknowns = specification.unknowns
    arrays = [unknowns.draw(np.random.default_rng(0), 4), unknowns.fixed, columns, design.stimuli]
    # A model may rewrite the responses as it prepares its trials.
    prepared = job.displays.trials.filter(["response", "confidence"]).select_dtypes("number")
    for array in jax.tree.leaves([*arrays, design.index, prepared.to_numpy(float, na_value=0)]):
        found.update(np.asarray(array, float).tobytes())
    return found.hexdigest()[:16]


def _shapes(arrays: Mapping[str, np.ndarray]) -> Shapes:
    return tuple(sorted((name, array.shape[1:]) for name, array in arrays.items()))


def _leaves(part: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value and every `Program` in a model's definition, however it got there."""
    if isinstance(part, Program | str | int | float | np.generic | None):
        yield place, part
        return
    if dataclasses.is_dataclass(part):
        names = [f.name for f in dataclasses.fields(part) if f.compare and f.name != "about"]
        part = {name: getattr(part, name) for name in names}
    elif isinstance(part, list | tuple):
        part = dict(enumerate(part))
    for key in sorted(part, key=str) if isinstance(part, Mapping) else ():
        yield from _leaves(part[key], f"{place}.{key}")


def _traced(model: Observer, set_size: int, shapes: Shapes, stimulus_shapes: Shapes) -> str:
    """The model as the compiler sees it: all that it calls, and every value that it reads."""
    world, mind = model.definition.setup.world, model.definition.setup.mind
    arguments, stimuli = ({n: np.zeros(s) for n, s in each} for each in (shapes, stimulus_shapes))
    sources = world.sources({**arguments, "set_size": set_size})
    # Sensing and deciding run these. The others, such as motor noise, take plain numbers.
    run = (world.program, mind.marginal.program, mind.rule, mind.criteria)
    programs = [v for _, v in _leaves(model.definition) if isinstance(v, Program) and v not in run]

    def trial(arguments: Any, stimuli: Any, normals: Any, numbers: Any) -> Any:
        arguments = {**arguments, "set_size": set_size}
        seen = world.sense(arguments, stimuli, normals)
        others = [program({**numbers, **arguments}) for program in programs]
        return seen, mind.variable(arguments, seen), mind.thresholds(arguments), others

    normals = {site.name: np.zeros(site.shape) for site in sources}
    numbers = {n: np.zeros(()) for p in programs for n, needed in p.arguments.items() if needed}
    return fingerprint(trial, arguments, stimuli, normals, numbers)
