"""Simulate the examples in `data/simulated` from their true parameters."""

import itertools
import re

import numpy as np
import pandas as pd

from observerzoo import data, models


def design(example: data.Example, rng: np.random.Generator) -> pd.DataFrame:
    """Cross the design's columns. A name ending in `_*` is drawn afresh for every item."""
    crossed = {name: values for name, values in example.design.items() if not name.endswith("*")}
    rows = list(itertools.product(*crossed.values())) * example.repeats
    trials = pd.DataFrame(rows, columns=list(crossed))
    trials = trials.dropna(how="all") if crossed else trials
    trials = trials.sample(frac=1, random_state=rng, ignore_index=True)
    for name in sorted(example.design.keys() - crossed.keys()):
        for item in range(1, trials["set_size"].max() + 1):
            drawn = pd.Series(rng.choice(example.design[name], len(trials)))
            trials[name.replace("*", str(item))] = drawn.where(item <= trials["set_size"])
    return trials


def parameters(example: data.Example, trials: pd.DataFrame) -> dict[str, np.ndarray | float]:
    """Spread values labelled like "sigma[reliability=low]" over the trials."""
    found: dict[str, np.ndarray | float] = {}
    for label, value in example.truth.items():
        if match := re.fullmatch(r"(\w+)\[(\w+)=(.*)\]", label):
            name, column, condition = match.groups()
            where = (
                trials.filter(regex=rf"^{column}(_\d+)?$").astype(str).squeeze(axis=1) == condition
            )
            if column == "item":
                where = np.arange(trials.filter(like="stimulus_").shape[1])[None] + 1 == int(
                    condition
                )
            found[name] = np.where(where, value, found.get(name, np.nan))
        else:
            found[label] = value
    return found


def simulate(example: data.Example) -> pd.DataFrame:
    trials = design(example, np.random.default_rng(1))
    model = models.ZOO[example.name](**example.settings)
    return model.simulate(trials, seed=1, **parameters(example, trials)).round(3)


if __name__ == "__main__":
    for one in data.examples().values():
        simulate(one).to_csv(one.path, index=False, float_format="%g", lineterminator="\n")
