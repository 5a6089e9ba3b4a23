"""Refuse stimuli whose units cannot be the model's, for a fit of them would look plausible."""

import numpy as np
import pandas as pd

from . import columns
from .definition import Definition

_MOST_TURNS = 4.5
_LEAST_STIMULI = 20


def check_turns(definition: Definition, trials: pd.DataFrame) -> None:
    """Degrees on a circle measured in radians would wrap round it many times."""
    world = definition.setup.world
    sites = world.program.sites(definition.example())
    period = next((sites[name].period for name in world.measurement), None)
    for name in (n for n in world.stimulus if period and columns.has(trials, n)):
        values = columns.per_trial_or_item(trials, name)
        if period and (span := np.nanmax(values) - np.nanmin(values)) > _MOST_TURNS * period:
            raise ValueError(
                f"'{name}' spans {span:.4g}, but the model's circle is only {period:.4g} long."
                " Check the units: period=180 means orientation in degrees, and 3.14159 in radians."
            )


def check_spread(offsets: np.ndarray, expected: float, what: str, remedy: str) -> None:
    """`offsets` from their centre should have an RMS within a factor of 8 of `expected`."""
    offsets = offsets[~np.isnan(offsets)]
    if (
        len(offsets) >= _LEAST_STIMULI
        and not 1 / 8 < (found := np.sqrt(np.mean(offsets**2))) / expected < 8
    ):
        raise ValueError(
            f"The model puts stimuli about {expected:.3g} from {what}, but these lie about"
            f" {found:.3g} from it. Set {remedy}, in the table's units (degrees or radians?)."
        )
