"""Time a fit of 2,000 simulated trials for each kind of model, each as a whole process.

Usage: python scripts/benchmarks/zoo.py [ROW ...]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from timing import OBSERVERZOO, measure

from observerzoo import models

TRIALS = 2000
MIXTURE = {"means": (-4, 5), "sds": (1, 2), "response_range": (-15, 15)}
GAUSSIAN = {"prior_mean": 0.8, "prior_sd": 0.15, "motor_noise": 0.05}
ROWS: dict[str, tuple[str, dict[str, Any], dict[str, float], int]] = {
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


def typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def main(*chosen: str) -> None:
    for row in chosen or ROWS:
        name, settings, parameters, set_size = ROWS[row]
        model = models.ZOO[name](**settings)
        design = pd.DataFrame({"set_size": [set_size] * TRIALS})
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "trials.csv"
            model.simulate(design, seed=7, lapse=0.03, **parameters).to_csv(file, index=False)
            sets = [f"--set={key}={typed(value)}" for key, value in settings.items()]
            seconds, megabytes = measure(
                OBSERVERZOO, "fit", name, file, *sets, "--no-report", "--out", scratch
            )
        print(f"{row:20}{seconds:6.1f} s{megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
