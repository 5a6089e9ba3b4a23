"""What is fitted on one table of trials: each parameter's layout and priors, or its fixed value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist

from ..models import Observer, binding
from ..models.design import Varying
from ..models.parameters import Domain, Scale, bounds, describe, draw, scaled
from ..models.table import Displays
from .formulas import starred
from .layouts import Layout, lay_out
from .sizes import check_unknowns
from .unknowns import Block, Free, Unknowns

_SLOPE, _SPREAD = 1.5, 1.0
"""The default priors' SDs for a coefficient and for a group's spread, on a log or logit scale."""


@dataclass(frozen=True)
class Specification:
    unknowns: Unknowns
    layouts: dict[str, Layout]
    index: dict[str, np.ndarray]
    priors: dict[str, str]
    """Every prior in use, as one would type it."""


def specify(
    model: Observer,
    displays: Displays,
    formulas: Mapping[str, str],
    priors: Mapping[str, Any],
    fixed: Mapping[str, Any],
) -> Specification:
    """Lay out each parameter as fixed, as one unknown, or as its formula says."""
    binding.unknown(model, [*formulas, *fixed, *(key.split(":")[0] for key in priors)])
    for name in fixed.keys() & {*formulas, *priors}:
        raise ValueError(f"{name} is fixed, and also has a formula or a prior. Remove one of them.")
    if fixed.keys() == model.parameters.keys():
        raise ValueError("Every parameter is fixed. Free one, or ask for predictions instead.")
    held, layouts = hold(model, displays, fixed), lay_out(model, displays, formulas, fixed)
    given = {_plain(key): prior for key, prior in priors.items()}
    scale, free, chosen = model.scale(displays), {}, dict[str, dist.Distribution]()
    for name, layout in layouts.items():
        given.setdefault(name, model.parameters[name].prior)
        own = _priors(name, layout, given, scale)
        first, *rest = own.values()
        blocks, count = [Block.of(prior) for prior in rest], len(layout.shared.coefficients)
        baseline = Block.of(first, len(layout.shared.baselines), logit=bool(layout.effects))
        members = tuple(len(effect.members) for effect in layout.effects)
        groupings = tuple(effect.grouping for effect in layout.effects)
        free[name] = Free(
            layout.predictor, baseline, blocks[:count], blocks[count:], members, groupings
        )
        chosen |= own
    for key in given.keys() - set(map(_plain, chosen)):
        raise ValueError(f"No formula has the coefficient '{key}'. There are: {', '.join(chosen)}.")
    unknowns = Unknowns(free, {name: value.levels for name, value in held.items()})  # type: ignore[misc]
    check_unknowns(unknowns.size, "These formulas make")
    index = {name: (layouts.get(name) or held[name]).index for name in model.parameters}
    return Specification(unknowns, layouts, index, {k: describe(p) for k, p in chosen.items()})


def hold(model: Observer, displays: Displays, fixed: Mapping[str, Any]) -> dict[str, Varying]:
    """Fixed parameters over the trials."""
    return {
        name: Varying.of(displays.arrange(name, model.parameters[name].checked(name, value)))
        for name, value in fixed.items()
    }


def _plain(key: str) -> str:
    """A prior's key, however its spaces and powers are written."""
    return starred(key).replace(" ", "")


def _priors(
    name: str, layout: Layout, given: Mapping[str, Any], scale: Scale
) -> dict[str, dist.Distribution]:
    """The priors of the baselines, of each coefficient, and of each effect's spread."""
    domain, prior = layout.predictor.domain, scaled(name, given[name], scale)
    _check_support(name, prior, domain)
    slope, spread, found = _SLOPE, _SPREAD, {name: prior}
    if domain == "real":
        slope = spread = float(f"{np.std(draw(prior, np.random.default_rng(0), 4000)):.2g}")

    def choose(key: str, default: dist.Distribution) -> None:
        found[key] = scaled(key, given.get(_plain(key), default), scale)

    for term, column in zip(layout.shared.coefficients, layout.predictor.slope.T, strict=True):
        choose(f"{name}:{term}", dist.Normal(0.0, slope / (2 * column.std())))
    for effect in layout.effects:
        choose(key := f"{name}:sd({effect.name})", dist.HalfNormal(spread / effect.size))
        _check_support(key, found[key], "positive")
    return found


def _check_support(name: str, prior: dist.Distribution, domain: Domain) -> None:
    low, high = bounds(prior)
    if domain != "real" and (low < 0 or (domain == "probability" and high > 1)):
        remedy = "dist.Beta(2, 2)" if domain == "probability" else "dist.LogNormal(1, 1)"
        raise ValueError(
            f"The prior of {name} allows values from {low:g} to {high:g}, which {name} cannot all"
            f" take. Use one like {remedy}."
        )
