"""Refuse stimuli whose units cannot be the model's, for a fit of them would look plausible."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import columns
from .definition import Definition

if TYPE_CHECKING:
    from .observer import Observer

_MOST_TURNS = 4.5
_LEAST_STIMULI = 20
_MOST_SDS, _MOST_RULED_OUT = 4, 0.2


def check_turns(definition: Definition, trials: pd.DataFrame) -> None:
    """Degrees on a circle in radians wrap round it many times; the reverse fill a sliver of it."""
    world = definition.setup.world
    sites = world.program.sites(definition.example())
    if (period := sites[world.measurement[0]].period) is None:
        return
    for name in (n for n in world.stimulus if columns.has(trials, n)):
        values = columns.per_trial_or_item(trials, name)
        span = np.ptp(values := np.unique(values[~np.isnan(values)]))
        if span > _MOST_TURNS * period or (period >= 90 and _in_radians(values)):
            convert = "degrees" if period >= 90 else "radians"
            raise ValueError(
                f"'{name}' spans {span:.4g}, but the model's circle is {period:.4g} long."
                " Check the units: period=180 means orientation in degrees, and 3.14159 in radians."
                f" To convert the table's, add --derive '{name}={convert}({name})'."
            )


def _in_radians(values: np.ndarray) -> bool:
    """Whether distinct values just fill π or 2π, or are whole degrees only once converted."""
    if len(set(np.abs(values)) - {0}) < 5 or np.abs(values).max() > 2 * np.pi + 1e-3:
        return False
    fill, degrees = np.ptp(values) / np.pi, np.degrees(values)
    full = len(values) >= 50 and (0.97 < fill < 1.001 or 1.94 < fill < 2.001)
    return bool(full or np.abs(degrees - degrees.round()).max() < 0.04 and fill > 0.05)


def check_beliefs(
    model: "Observer", stimuli: np.ndarray, means: Any, sds: Any, remedy: str
) -> None:
    """Refuse stimuli that a belief fixed at this mixture of Gaussians all but rules out."""
    if not model.definition.setup.mind.derived or callable(model.arguments.get("beliefs")):
        return
    stimuli = stimuli[~np.isnan(stimuli)]
    far = (np.abs(stimuli[:, None] - np.atleast_1d(means)) > _MOST_SDS * np.asarray(sds)).all(1)
    if far.mean() > _MOST_RULED_OUT:
        raise ValueError(
            f"{far.mean():.0%} of the stimuli, such as {np.sort(stimuli[far])[far.sum() // 2]:.4g},"
            f" lie over {_MOST_SDS} SDs from where this observer believes that stimuli are. A fit"
            f" would report biases that are not there. {remedy}"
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
