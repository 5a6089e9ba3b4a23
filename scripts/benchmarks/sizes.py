"""Simulated inputs: every kind of model, small and large sizes, and whole workflows."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from timing import OBSERVERZOO, measure

from observerzoo import models


class Row(NamedTuple):
    """One simulated data set, and the model that is timed on it."""

    model: str
    settings: dict[str, Any]
    truth: dict[str, float]
    items: int = 1
    trials: int = 2000
    subjects: int = 1
    formulas: tuple[str, ...] = ()


MIXTURE = {"means": (-4, 5), "sds": (1, 2), "response_range": (-15, 15)}
UNIFORM = {"distractor": "uniform", "period": 180}
GAUSSIAN = {"prior_mean": 0.8, "prior_sd": 0.15, "motor_noise": 0.05}
_ZOO: dict[str, tuple[Any, ...]] = {
    "discrimination": ("discrimination", {}, {"sigma": 1.2}, 1),
    "classes-mean": ("classification", {}, {"sigma": 3}, 1),
    "classes-spread": ("classification", {"means": (0, 0), "sds": (3, 12)}, {"sigma": 3}, 1),
    "classes-three": ("classification", {"means": (-6, 0, 4), "sds": (2, 9, 3)}, {"sigma": 2}, 1),
    "classes-ratings": (
        "classification",
        {"confidence": 3},
        {"sigma": 3, "step_2": 0.5, "step_3": 0.8},
        1,
    ),
    "classes-decision-noise": (
        "classification",
        {"means": (0, 0), "sds": (3, 12), "decision_noise": True},
        {"sigma": 3, "decision_noise": 0.7},
        1,
    ),
    "discounting": ("discounting", {}, {"sigma": 0.12}, 1),
    "estimation": ("estimation", {}, {"sigma": 0.1, **GAUSSIAN}, 1),
    "estimation-weber": (
        "estimation",
        {"noise": "weber", "motor": "weber"},
        {"sigma": 0.12, **GAUSSIAN},
        1,
    ),
    "estimation-mixture": ("estimation", MIXTURE, {"sigma": 2.5, "motor_noise": 0.7}, 1),
    "estimation-map": (
        "estimation",
        MIXTURE | {"readout": "map"},
        {"sigma": 2.5, "motor_noise": 0.7},
        1,
    ),
    "cue-combination": ("cue-combination", {}, {"sigma": 3, "motor_noise": 1}, 2),
    "search": ("visual-search", UNIFORM, {"sigma": 6}, 8),
    "search-location": ("visual-search", UNIFORM | {"report": "location"}, {"sigma": 6}, 8),
    "causal-inference": ("causal-inference", {}, {"sigma": 4}, 2),
    "sameness": ("sameness", {}, {"sigma": 6}, 8),
    "shared-distractor": (
        "visual-search",
        {"distractor": 0, "spread": 12, "shared": True},
        {"sigma": 3},
        8,
    ),
    "change-detection": ("change-detection", {}, {"sigma": 8}, 8),
}
ROWS = {f"zoo/{name}": Row(*row) for name, row in _ZOO.items()}
_CLASSES, _SEARCH = ROWS["zoo/classes-mean"], ROWS["zoo/search"]
_GROUP = ("sigma ~ (1 | subject)", "prior ~ (1 | subject)")
ROWS |= {f"size/{n}-trials": _CLASSES._replace(trials=n) for n in (200, 20_000, 200_000)}
ROWS |= {f"size/{n}-items": _SEARCH._replace(items=n, trials=1000) for n in (1, 32)}
for count in (10, 100):
    ROWS[f"size/{count}-subjects"] = apart = _CLASSES._replace(trials=500, subjects=count)
    ROWS[f"size/{count}-subjects-hierarchical"] = apart._replace(formulas=_GROUP)

WORKFLOWS = {
    "help": "--help",
    "models": "models",
    "wrong-option": "fit classifcation FILE --out OUT",
    "wrong-file": "fit classification FILE --column response=key --out OUT",
    "inspect": "inspect FILE",
    "predict": "predict SAVED FILE",
    "report": "report SAVED",
    "compare": "compare classification FILE --factor lapse=0.02,free --out OUT",
    "recover": "recover classification FILE --datasets 200 --out OUT",
}


def typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def written(row: Row, file: Path) -> list[Any]:
    """Simulate the row's trials into `file`, and give the arguments that fit them."""
    subject = np.arange(row.subjects).repeat(row.trials)
    own = np.exp(np.random.default_rng(7).normal(0, 0.3 * (row.subjects > 1), row.subjects))
    truth = {**row.truth, "sigma": row.truth["sigma"] * own[subject], "lapse": 0.03}
    design = pd.DataFrame({"subject": subject, "set_size": row.items})
    models.ZOO[row.model](**row.settings).simulate(design, 7, **truth).to_csv(file, index=False)
    sets = [f"--set={key}={typed(value)}" for key, value in row.settings.items()]
    return [row.model, file, *sets, *(f"--formula={formula}" for formula in row.formulas)]


def workflow(name: str, file: Path) -> list[Any]:
    """A command on 500 classification trials from each of six subjects, or one if it is saved."""
    saved, command = file.with_name("saved"), WORKFLOWS[name].split()
    arguments = written(
        _CLASSES._replace(trials=500, subjects=1 if "SAVED" in command else 6), file
    )
    if "SAVED" in command:
        measure(file.parent, OBSERVERZOO, "fit", *arguments, "--no-report", "--out", saved)
    return [{"FILE": file, "SAVED": saved}.get(part, part) for part in command]
