"""A digest of all that decides a fit's result, so that a run knows what it need not redo."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from ...models import compiling
from ..jobs import Job
from ..storage import notes, record


def digest(job: Job, *more: Any) -> str:
    """Row labels, unused columns and comments in a program do not count."""
    return digests([job], *more)[job]


@compiling.in_double
def digests(jobs: Iterable[Job], *more: Any) -> dict[Job, str]:
    """Each job's digest. Subjects with displays of the same shapes share the tracing."""
    traced: dict[Any, str] = {}
    return {job: _digest(job, traced, more) for job in jobs}


def _digest(job: Job, traced: dict[Any, str], more: tuple[Any, ...]) -> str:
    model, experimenter = job.model, job.experimenter
    used = job.trials[sorted(record.used_columns(model, job.trials, experimenter.conditions))]
    described = [model.name, notes.settings(model), job.terms, experimenter.priors, job.missed]
    parts = [json.dumps([*described, *more], sort_keys=True, default=str)]
    parts += [used.to_csv(index=False, float_format="%.17g"), notes.versions()["observerzoo"]]
    # Draws stand for the priors, whose arrays come in no fixed order, and for derived quantities.
    arrays = [
        experimenter.unknowns.draw(np.random.default_rng(0), 4),
        experimenter.fixed,
        job.derived_example,
    ]
    tasks = [
        task.fingerprint(task.share(experimenter.index)[0], traced) for task in job.likelihood.tasks
    ]
    found = hashlib.sha256()
    for part in jax.tree.leaves([parts, arrays, list(job.derived), tasks]):
        found.update(
            f"{part}\0".encode() if isinstance(part, str) else np.asarray(part, float).tobytes()
        )
    return found.hexdigest()[:16]
