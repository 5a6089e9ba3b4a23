"""The fits that peers run too, on the same trials and priors."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from timing import HERE


class Match(NamedTuple):
    """One fit, with the peers that are timed on it."""

    trials: Callable[[Path], pd.DataFrame]
    """From the folder of public data."""
    arguments: list[str]
    """Ours: the model, then options."""
    peers: dict[str, tuple[Any, ...]]
    """Whether it has a cache to warm, its script, and any more arguments."""


def _table(name: str, rows: str) -> Callable[[Path], pd.DataFrame]:
    return lambda folder: pd.read_csv(folder / name / "trials.csv").query(rows)


def _adler(rows: str) -> Callable[[Path], pd.DataFrame]:
    return lambda folder: _table("adler2018_expt1", rows)(folder).eval("response = response - 1")


def _vestibular(folder: Path) -> pd.DataFrame:
    trials = _table("acerbi2018_heading", "task == 'vestibular_only'")(folder)
    return trials.assign(stimulus=trials["stimulus_vestibular"])[
        ["subject", "stimulus", "response"]
    ]


def _own(_: Path) -> pd.DataFrame:
    from own_model import model

    return model.simulate(1000, seed=11, sigma=4.0, prior=0.5, lapse=0.03)


_SEARCH = ["--set=distractor=uniform", "--set=period=180", "--set=precision=variable"]
_BY_DIFFICULTY = "--formula=sigma ~ 0 + C(difficulty)"
_BY_HAND = {"NumPyro": (True, "by_numpyro.py"), "PyMC with nutpie": (True, "by_pymc.py")}

MATCHES = {
    "search": Match(
        _table("mazyar2013_search_uniform", "subject == 's04'"),
        ["visual-search", *_SEARCH, "--formula=sigma ~ 0 + C(set_size)"],
        {
            "PyVBMC": (False, "simulation.py", "search"),
            "PyBADS": (False, "simulation.py", "search", "bads"),
        },
    ),
    "classification": Match(
        _adler("task == 'A' and subject == 's01'"), ["classification", _BY_DIFFICULTY], _BY_HAND
    ),
    "hierarchical": Match(
        _adler("task == 'A'"),
        ["classification", f"{_BY_DIFFICULTY} + (1 | subject)", "--formula=prior ~ (1 | subject)"],
        _BY_HAND,
    ),
    "hierarchical-search": Match(
        _table("mazyar2013_search_uniform", "set_size > 0"),
        ["visual-search", *_SEARCH, "--formula=sigma ~ 0 + C(set_size) + (1 | subject)"]
        + [f"--formula={name} ~ (1 | subject)" for name in ("tau", "prior")],
        {},
    ),
    "psychometric": Match(
        _vestibular,
        ["discrimination", "--set=stimuli=-10,10", "--set=criterion=fixed"],
        {"psignifit": (False, "by_psignifit.py")},
    ),
    "own-model": Match(
        _own, [f"{HERE / 'own_model.py'}:model"], {"PyVBMC": (False, "simulation.py", "sameness")}
    ),
}

STUDY = """
[data]
files = "trials.csv"

[models.visual-search]
set = { distractor = "uniform", period = 180 }
formulas = ["sigma ~ 0 + C(set_size)"]
factors = { precision = ["equal", "variable"], rule = ["optimal", "max"] }
"""
