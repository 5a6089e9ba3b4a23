"""Simulated experiments that ship with the package, each with the truth behind it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from .reader import read_trials

FOLDER = Path(__file__).parent / "simulated"


@dataclass(frozen=True)
class Example:
    """A simulated subject. `scripts/make_examples.py` makes the trials from the other fields."""

    name: str
    about: str
    settings: dict[str, Any]
    """The model's arguments."""
    formulas: list[str]
    design: dict[str, list[Any]]
    """Columns whose values are crossed."""
    repeats: int
    truth: dict[str, float]
    """The true parameters, labelled as in a fit's summary."""

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.csv"

    @property
    def trials(self) -> pd.DataFrame:
        return read_trials(self.path)


def examples() -> dict[str, Example]:
    described = tomllib.loads((FOLDER / "examples.toml").read_text(encoding="utf-8"))
    return {name: Example(name, **fields) for name, fields in described.items()}


def example(name: str = "visual-search") -> Example:
    """The simulated example of the model with this command-line name."""
    known = examples()
    if name not in known:
        raise ValueError(f"There is no example '{name}'. There are: {', '.join(known)}.")
    return known[name]
