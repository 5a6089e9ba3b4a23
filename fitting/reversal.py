"""Catch a reversed response coding, which would otherwise be fitted as a subject at chance."""

import numpy as np

from ..models.design import distinct_rows
from .problem import Evaluator, Problem

_AGAINST = -3.5
"""Standard errors. A subject who guesses gets this far once in 4,000 fits."""
_DRAWS = 12


def check(problem: Problem, exact: Evaluator, subjects: np.ndarray) -> None:
    """Refuse choices that run against the stimuli for every plausible observer.

    `subjects` holds each trial's subject.
    """
    design = problem.experiment.design
    if problem.experiment.setup.mind.report != "choice":
        return
    labels, subject = np.unique(subjects, return_inverse=True)
    conditions = [i for n, i in design.index.items() if i.ndim == 1 and n in problem.reference]
    cell = distinct_rows([subject, design.set_size, *conditions])[1]
    if np.bincount(cell).mean() < 5:
        cell = distinct_rows([subject, design.set_size])[1]

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(cell, values) / np.bincount(cell))[cell]

    def agreement(y: np.ndarray) -> np.ndarray:
        """Within conditions, the covariance of expected and given responses over its SE."""
        chances = exact.pointwise(problem.quantities.each(y[None])[0]).check
        expected = centred(chances @ np.arange(chances.shape[1]))
        given = centred(1.0 * problem.response)
        variance = (np.bincount(cell, given**2) / np.maximum(np.bincount(cell) - 1, 1))[cell]
        error = np.sqrt(np.bincount(subject, variance * expected**2))
        return np.nan_to_num(np.bincount(subject, expected * given) / (error + 1e-6))

    draws = problem.unknowns.draw(np.random.default_rng(0), 200)
    reversed_ = agreement(np.median(draws, axis=0)) < _AGAINST
    if reversed_.any():
        # A program may leave the direction to a parameter.
        reversed_ &= np.max([agreement(y) for y in draws[:_DRAWS]], axis=0) < 2
    if reversed_.any():
        whose = f" of subject {', '.join(labels[reversed_])}" * bool(labels[0])
        raise ValueError(
            f"The responses{whose} run against the stimuli, far below chance, so their coding looks"
            " reversed. Swap the two responses (coding='0=1,1=0' in read_trials, or --coding"
            " 0=1,1=0), or check the order of the model's classes."
        )
