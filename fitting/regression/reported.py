"""What is reported of a parameter with a formula: each condition's value, in natural units."""

from typing import Any

import numpy as np
import pandas as pd

from .layouts import Layout, Parts
from .terms import label
from .variables import Variable

MOST_CONDITIONS = 200
"""A parameter with coefficients and more conditions than this is reported by its coefficients."""


def variables(name: str, layout: Layout, parts: Parts) -> dict[str, Variable]:
    shared, predictor, found = layout.coding.shared, layout.predictor, {}
    if not shared.coefficients or len(layout.typical) <= MOST_CONDITIONS:
        found[name] = _by_condition(predictor.of_the_group(parts), layout.typical)
    if shared.coefficients:
        found[f"{name}_baseline"] = (
            Variable(parts.baseline[..., 0])
            if len(shared.baselines) == 1
            else Variable(parts.baseline, {f"{name}_group": shared.baselines})
        )
        found[f"{name}_coefficient"] = Variable(
            parts.coefficients, {f"{name}_term": shared.coefficients}
        )
    if effects := layout.coding.effects:
        found[f"{name}_sd"] = Variable(parts.spreads, {f"{name}_effect": [e.name for e in effects]})
        groupings = list(dict.fromkeys(column for e in effects for column in e.grouping))
        if layout.conditions.groupby(groupings, observed=True).size().max() <= MOST_CONDITIONS:
            own = _by_condition(predictor.levels(parts), layout.conditions)
            found["_".join([name, *groupings])] = own._replace(level="member")
        members = [f"{e.name}={member}" for e in effects for member in e.members]
        offsets = np.concatenate(parts.offsets, axis=-1)
        found[f"{name}_offset"] = Variable(offsets, {f"{name}_member": members}, "offset")
    return found


def parts_of(name: str, layout: Layout, group: Any) -> Parts:
    """The inverse of `variables`: a parameter's parts [draw, ...] in a posterior or prior group."""

    def draws(suffix: str, stored: Any = True) -> np.ndarray:
        count = group.sizes["chain"] * group.sizes["draw"]
        return (
            group[name + suffix].to_numpy().reshape(count, -1) if stored else np.zeros((count, 0))
        )

    if layout.coding.shared.coefficients:
        baseline = draws("_baseline")
    else:
        baseline = draws("")[:, np.unique(layout.predictor.base, return_index=True)[1]]
    ends = np.cumsum([len(effect.members) for effect in layout.coding.effects], dtype=int)
    return Parts(
        baseline,
        draws("_coefficient", layout.coding.shared.coefficients),
        draws("_sd", layout.coding.effects),
        np.split(draws("_offset", layout.coding.effects), ends, axis=1)[:-1],
    )


def _by_condition(levels: np.ndarray, conditions: pd.DataFrame) -> Variable:
    names = list(conditions)
    if not names:
        return Variable(levels[..., 0])
    if len(names) > 1 or names[0] in ("chain", "draw", "trial") or conditions[names[0]].hasnans:
        return Variable(levels, {"_".join(names) + "_condition": label(conditions)})
    return Variable(levels, {names[0]: conditions[names[0]].tolist()})
