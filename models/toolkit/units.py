"""Refuse stimuli whose units cannot be the model's, for a fit of them would look plausible."""

from typing import Any

import numpy as np

from ..observer import Observer

_LEAST_STIMULI = 20
_MOST_SDS, _MOST_RULED_OUT = 4, 0.2


def check_beliefs(model: Observer, stimuli: np.ndarray, means: Any, sds: Any, remedy: str) -> None:
    """Refuse stimuli that a belief fixed at this mixture of Gaussians all but rules out."""
    if not model.is_bayesian:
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
