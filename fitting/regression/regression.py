"""The experimenter's model as formulas give it: each parameter's layout and priors."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from ...models import Likelihood, parameters
from . import reported
from .experimenter import Experimenter
from .formulas import starred
from .layouts import Coding, Layout, Parts
from .sizes import check_unknowns
from .terms import Effect
from .unknowns import Block, Correlated, Free, Unknowns
from .variables import Variable, labelled_draws

CORRELATION = "group_correlation"
_SLOPE, _SPREAD = 1.5, 1.0
"""The default priors' SDs for a coefficient and for a group's spread, on a log or logit scale."""
_CONCENTRATION = 2.0
"""Of the default LKJ prior."""


class Regression(Experimenter):
    """Each parameter is fixed, is one unknown, or follows its formula."""

    def __init__(
        self,
        likelihood: Likelihood,
        formulas: Mapping[str, str],
        priors: Mapping[str, Any],
        fixed: Mapping[str, Any],
    ) -> None:
        model, named = likelihood.model, [*formulas, *fixed, *(key.split(":")[0] for key in priors)]
        parameters.check_known(model.parameters, named)
        for name in fixed.keys() & {*formulas, *priors}:
            raise ValueError(
                f"{name} is fixed, and also has a formula or a prior. Remove one of them."
            )
        if fixed.keys() >= likelihood.parameters.keys():
            raise ValueError("Every parameter is fixed. Free one, or ask for predictions instead.")
        held, self.layouts = likelihood.held(fixed), lay_out(likelihood, formulas, fixed)
        given = {_plain(key): p for key, p in priors.items() if key.split(":")[0] in self.layouts}
        free, self.priors = {}, {}
        for name, layout in self.layouts.items():
            given.setdefault(name, model.parameters[name].prior)
            own = _priors(name, layout, given, likelihood.using(name)[0].scale)
            self.priors |= {key: parameters.describe(prior) for key, prior in own.items()}
            free[name] = _free(layout, *own.values())
        self.unknowns = Unknowns(free, self._correlated(given))
        for key in given.keys() - set(map(_plain, self.priors)):
            known = ", ".join(self.priors)
            raise ValueError(f"No formula has the coefficient '{key}'. There are: {known}.")
        check_unknowns(self.unknowns.size, "These formulas make")
        self.fixed = {name: value.levels for name, value in held.items()}
        self.index = {n: (self.layouts.get(n) or held[n]).index for n in likelihood.parameters}
        self.conditions = list(
            dict.fromkeys(n for one in self.layouts.values() for n in one.conditions)
        )

    def _correlated(self, given: Mapping[str, Any]) -> list[Correlated]:
        effects, tied, found = _effects(self.layouts), defaultdict(list), list[Correlated]()
        for place, (_, effect) in enumerate(effects):
            tied[effect.grouping, effect.tie or place].append(place)
        self._pairs = []
        for (grouping, _), places in (pair for pair in tied.items() if len(pair[1]) > 1):
            keys = [f"{effects[place][0]}:cor({':'.join(grouping)})" for place in places]
            key = next((key for key in keys if key in given), keys[0])
            if not isinstance(prior := given.get(key), dist.LKJ | dist.LKJCholesky | None):
                raise ValueError(f"The prior of {key} must be an LKJ, such as dist.LKJ(2, 4).")
            concentration = _CONCENTRATION if prior is None else float(prior.concentration)
            self.priors[key] = f"LKJ({len(places)}, {concentration:g})"
            found.append(Correlated.of(f"{CORRELATION}_{len(found)}", tuple(places), concentration))
            self._pairs += [
                _pair(effects[a], effects[b]) for a, b in itertools.combinations(places, 2)
            ]
        return found

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        parts, _ = self.constrain(y).parts
        return {name: layout.predictor.levels(parts[name]) for name, layout in self.layouts.items()}

    def variables(self, y: np.ndarray) -> dict[str, Variable]:
        (parts, correlations), found = self.constrain(y).parts, dict[str, Variable]()
        for name, layout in self.layouts.items():
            found |= reported.variables(name, layout, parts[name])
        if correlations:
            pairs = {f"{CORRELATION}_pair": self._pairs}
            found[CORRELATION] = Variable(np.concatenate(correlations, axis=-1), pairs)
        return found


def lay_out(
    likelihood: Likelihood, terms: Mapping[str, str], fixed: Mapping[str, Any]
) -> dict[str, Layout]:
    """Each free parameter's layout."""
    free = [name for name in likelihood.parameters if name not in fixed]
    return {name: Coding.of(name, terms.get(name, "1"), likelihood).on(likelihood) for name in free}


def at_draws(
    fitted: dict[str, Layout],
    group: Any,
    rows: np.ndarray,
    likelihood: Likelihood,
    names: list[str],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """On any trials, the index and the levels [row, level] at some `rows` of a stored group.

    Someone who was not fitted is a fresh draw from the group.
    """
    layouts = {name: fitted[name].coding.on(likelihood) for name in names}
    members = [member for one in layouts.values() for member, _ in one.predictor.effects]
    effects, most = _effects(fitted), max(map(np.max, members), default=0) + 1
    root = np.linalg.cholesky(_correlations(effects, group, rows))
    fresh = root @ np.random.default_rng(0).normal(size=(len(rows), len(effects), most))
    drawn = {}
    for name, layout in layouts.items():
        parts: Parts = jax.tree.map(lambda a: a[rows], reported.parts_of(name, fitted[name], group))
        for number, place in enumerate(p for p, (own, _) in enumerate(effects) if own == name):
            new = parts.spreads[:, [number]] * fresh[:, place]
            parts.offsets[number] = np.hstack([parts.offsets[number], new])
        drawn[name] = layout.predictor.levels(parts)
    return {name: layout.index for name, layout in layouts.items()}, drawn


def _correlations(effects: list[tuple[str, Effect]], group: Any, rows: np.ndarray) -> np.ndarray:
    """[row, effect, effect]. Those that a fit does not hold were 0 in it."""
    found, stored = np.tile(np.eye(len(effects)), (len(rows), 1, 1)), labelled_draws(group, "group")
    for a, b in itertools.combinations(range(len(effects)), 2):
        if (label := f"{CORRELATION}[{_pair(effects[a], effects[b])}]") in stored:
            found[:, a, b] = found[:, b, a] = stored[label].ravel()[rows]
    return found


def _effects(layouts: Mapping[str, Layout]) -> list[tuple[str, Effect]]:
    """Every effect with its parameter, in the order of the unknowns."""
    return [(name, effect) for name in sorted(layouts) for effect in layouts[name].coding.effects]


def _pair(first: tuple[str, Effect], second: tuple[str, Effect]) -> str:
    """Such as "prior:1, sigma:1|subject"; two groupings make a label that no fit has."""
    grouping = "|" + ":".join(second[1].grouping)
    return f"{first[0]}:{first[1].name.removesuffix(grouping)}, {second[0]}:{second[1].name}"


def _free(layout: Layout, prior: dist.Distribution, *others: dist.Distribution) -> Free:
    shared, effects = layout.coding.shared, layout.coding.effects
    baseline = Block.of(prior, len(shared.baselines), logit=bool(effects))
    blocks, count = [Block.of(other) for other in others], len(shared.coefficients)
    members, groupings = tuple(len(e.members) for e in effects), tuple(e.grouping for e in effects)
    return Free(layout.predictor, baseline, blocks[:count], blocks[count:], members, groupings)


def _plain(key: str) -> str:
    """A prior's key, however its spaces and powers are written."""
    return starred(key).replace(" ", "")


def _priors(
    name: str, layout: Layout, given: Mapping[str, Any], scale: parameters.Scale
) -> dict[str, dist.Distribution]:
    """The priors of the baselines, of each coefficient, and of each effect's spread."""
    domain, prior = layout.predictor.domain, parameters.scaled(name, given[name], scale)
    _check_support(name, prior, domain)
    slope, spread, found = _SLOPE, _SPREAD, {name: prior}
    if domain == "real":
        slope = spread = float(
            f"{np.std(parameters.draw(prior, np.random.default_rng(0), 4000)):.2g}"
        )

    def choose(key: str, default: dist.Distribution) -> None:
        found[key] = parameters.scaled(key, given.get(_plain(key), default), scale)

    for term, column in zip(
        layout.coding.shared.coefficients, layout.predictor.slope.T, strict=True
    ):
        choose(f"{name}:{term}", dist.Normal(0.0, slope / (2 * column.std())))
    for effect in layout.coding.effects:
        choose(key := f"{name}:sd({effect.name})", dist.HalfNormal(spread / effect.size))
        _check_support(key, found[key], "positive")
    return found


def _check_support(name: str, prior: dist.Distribution, domain: parameters.Domain) -> None:
    low, high = parameters.bounds(prior)
    if domain != "real" and (low < 0 or (domain == "probability" and high > 1)):
        remedy = "dist.Beta(2, 2)" if domain == "probability" else "dist.LogNormal(1, 1)"
        raise ValueError(
            f"The prior of {name} allows values from {low:g} to {high:g}, which {name} cannot all"
            f" take. Use one like {remedy}."
        )
