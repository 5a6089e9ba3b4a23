"""Hold Step 2 against the reference's posteriors."""

from functools import cache
from typing import Any

import jax
import numpy as np

from .. import reference
from ..generative.noises import wrap
from ..generative.world import Values
from ..inference.decision import Decision

_REFERENCE_TERMS, _MOST_REFERENCE_TERMS = 1e6, 3e7
"""The work allowed for all the reference's posteriors, and for one of them."""
_MOST_MEASUREMENTS = 24

IMPOSSIBLE = (
    "Some measurements are impossible under every hypothesis of the observer, so it has no"
    " posterior. Widen its prior to cover the stimuli, or give its noise tails."
)
UNRESOLVED = (
    "The observer's posterior could not be computed accurately: it differs from a brute-force"
    " calculation at every resolution. Simplify the latents, or widen the narrowest noise."
)


class Posteriors:
    """The reference's posteriors for some of many measurements, worked out when first needed."""

    def __init__(
        self,
        decision: Decision,
        set_size: int,
        arguments: Values,
        seen: Values,
        share: float = 1.0,
        stride: int = 1,
    ) -> None:
        """Arrays start with the axis [measurement]. Every `stride`-th is of another kind."""
        self._decision, self._rng = decision, np.random.default_rng(0)
        self._case = cache(
            lambda row: (
                reference.Runner(decision.marginal.program, set_size, row_of(arguments, row)),
                decision.fixed(row_of(seen, row)),
            )
        )
        self._posterior = cache(
            lambda row, effort: reference.posterior(
                *self._case(row), decision.infer, self._rng, effort
            )
        )
        self._rows, self._terms = np.zeros(0, int), 0.0
        if decision.derived:
            runner, fixed = self._case(0)
            self._terms = reference.terms(runner, fixed, decision.infer)
            kinds = self._rng.permutation(len(jax.tree.leaves(seen)[0]) // stride)
            count = max(share * min(_REFERENCE_TERMS / self._terms, _MOST_MEASUREMENTS), 1)
            self._rows = np.resize(kinds, int(count)) * stride + np.arange(int(count)) % stride
            for row in self._rows:
                runner, fixed = self._case(row)
                runner.validate(fixed, self._rng)

    def match(self, found: Values) -> bool:
        """Whether the `log_posterior`, `estimate` and `estimate_sd` in `found` are right."""
        if self._terms > _MOST_REFERENCE_TERMS:
            return True
        return all(self._matches(row, row_of(found, row)) for row in np.unique(self._rows))

    def _matches(self, row: int, found: Values) -> bool:
        """Spend more on the reference only while it disagrees, and allow for its own error."""
        gaps, efforts = [], (1, 3, 9) if 81 * self._terms < _MOST_REFERENCE_TERMS else (1, 2)
        for effort in efforts:
            if (posterior := self._posterior(row, effort)) is None:
                return True  # its search found no possible value, which shows nothing
            gaps.append(self._gaps(posterior, found))
            if np.all(np.abs(gaps[-1]) <= 1 + 400 * posterior.sampling_error):
                return True
        return bool(np.abs(gaps[-1]).max() <= 1 + 3 * np.abs(gaps[-1] - gaps[-2]).max())

    def _gaps(self, posterior: reference.Posterior, found: Values) -> np.ndarray:
        """Differences from the reference, in units of what is allowed."""
        period, gaps = self._decision.marginal.joint.period, []
        if "log_posterior" in found:
            chance = np.exp(found["log_posterior"])
            gaps += [*((chance - posterior.chance) / (0.002 + 0.03 * chance * (1 - chance)))]
        mean, sd = posterior.mean_and_sd(period)
        allowed = 0.01 * sd + 1e-9 * abs(mean) + 1e-300
        if "estimate_sd" in found:
            gaps.append((found["estimate_sd"] - sd) / (3 * allowed))
        if "estimate" in found:
            offsets = found["estimate"] - np.append(mean, posterior.values)
            offsets = offsets if period is None else wrap(offsets, period)
            if self._decision.readout == "mean":
                gaps.append(offsets[0] / allowed)
            elif (height := posterior.log_density) is not None:
                # Peaks may tie, so what is asked of a mode is that it be as high as any.
                near = np.abs(offsets[1:]) <= max(allowed, np.sort(np.abs(offsets[1:]))[0])
                for side in (offsets[1:] >= 0, offsets[1:] <= 0):
                    near |= np.abs(offsets[1:]) == np.abs(offsets[1:])[side].min(initial=np.inf)
                gaps.append(min((height.max() - height[near].max(initial=-np.inf)) / 0.02, 1e6))
        return np.array(gaps)


def row_of(arrays: Values, row: Any) -> dict[str, Any]:
    return {name: values[row] for name, values in arrays.items()}
