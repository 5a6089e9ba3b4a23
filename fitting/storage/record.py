"""What is kept of a fit: ArviZ's groups, the model and the trials."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...models import Likelihood, Model, columns
from .notes import Notes

if TYPE_CHECKING:
    import xarray as xr

OBSERVER = {"posterior": "observer_posterior", "prior": "observer_prior"}
"""For a NumPyro model of the user's: the groups with draws of the observer's own parameters."""
INDEX = "constant_data"
"""And the group that says which of their levels each trial has."""


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """All that a saved fit holds. `Fit` adds what can be asked of it."""

    idata: xr.DataTree
    """ArviZ's groups. The coordinate `trial` holds the row labels of `trials`."""
    model: Model
    trials: pd.DataFrame
    """The trials that were fitted: all but those without a response."""

    @cached_property
    def notes(self) -> Notes:
        """How the fit was made: settings, priors, seed, numerical error and library versions."""
        return Notes.read(self.idata)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.trials)


def used_columns(model: Model, trials: pd.DataFrame, conditions: list[str]) -> list[str]:
    """Other columns stay out of the file, for they may identify a person."""
    wanted = {*model.uses, *conditions, "subject"}
    return [name for name in trials.columns if name in wanted or columns.stem(name) in wanted]


def trial_labels(index: pd.Index) -> np.ndarray:
    """The rows' labels, or their positions if the labels would not do as a coordinate."""
    usable = index.is_unique and index.nlevels == 1 and index.inferred_type in ("integer", "string")
    return np.array(index.tolist()) if usable else np.arange(len(index))
