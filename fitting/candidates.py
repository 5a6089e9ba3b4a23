"""Rival accounts of the same trials: a model with its formulas and priors, and factorial sets."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..models import Model, columns
from .regression.derived import Derived
from .regression.formulas import by_parameter

FREE = "free"
MOST_CANDIDATES = 512


@dataclass(frozen=True)
class Candidate:
    """A model with all that `fit` needs besides the trials."""

    model: Model
    formulas: Sequence[str] | str = ()
    priors: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    factors: Mapping[str, str] = field(default_factory=dict)
    """Its level of each factor, if it is one of a factorial set."""
    derived: Derived = field(default_factory=dict)
    """Further quantities to report, as for `Fit.derive`."""

    @classmethod
    def of(cls, model: Model | Candidate) -> Candidate:
        if not isinstance(model, Model | Candidate):
            raise TypeError(f"{model!r} is not a model. Wrap a program in models.Observer.")
        return model if isinstance(model, Candidate) else cls(model)

    @property
    def terms(self) -> dict[str, str]:
        """Each formula's right side, the model's own formulas included."""
        usual = by_parameter(self.model.formulas)
        return {n: t for n, t in usual.items() if n not in self.fixed} | by_parameter(self.formulas)


Candidates = Model | Candidate | Mapping[str, Model | Candidate] | Sequence[Model | Candidate]


def named(candidates: Candidates) -> dict[str, Candidate]:
    """Candidates by name. Those that come without one take their model's."""
    if isinstance(candidates, Mapping):
        found = {str(name): Candidate.of(one) for name, one in candidates.items()}
    else:
        listed = candidates if isinstance(candidates, Sequence) else [candidates]
        found = {one.model.name: one for one in map(Candidate.of, listed)}
        if len(found) < len(listed):
            raise ValueError("Two models have one name. Pass a dictionary from names to models.")
    if not 0 < len(found) <= MOST_CANDIDATES:
        raise ValueError(f"There are {len(found)} models. Give 1 to {MOST_CANDIDATES}.")
    return found


def settings_among(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `given` that make the model. The rest can only be its parameters."""
    # `criterion` and `decision_noise` name both an option and the parameter that it adds.
    numeric = {n for n in ("criterion", "decision_noise") if type(given.get(n)) in (int, float)}
    settings = {name: given[name] for name in given if name in model.setting_names - numeric}
    return settings | {"decision_noise": True} if "decision_noise" in numeric else settings


def parameters_among(settings: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {n: value for n, value in given.items() if n not in settings or settings[n] is not value}


def factorial(
    model: Model | Candidate, /, **factors: Sequence[Any] | Mapping[str, Any]
) -> dict[str, Candidate]:
    """Every combination of the factors' levels, under names like "rule=max, lapse=0".

    A factor is a setting of the model, with its values; or a parameter, whose levels are a number
    to hold it at, "free", or a formula's right side such as "~ log(set_size)". A dictionary gives
    levels names. A formula, prior or fixed value of `model` applies wherever its parameter exists.

    Examples
    --------
    >>> factorial(models.VisualSearch(), rule=["optimal", "max"], lapse=[0, "free"])
    """
    base, levels, count = Candidate.of(model), {}, 1
    for name, values in factors.items():
        if isinstance(values, str) or not isinstance(values, Sequence | Mapping):
            raise ValueError(f"The factor {name} needs a list of levels, not {values!r}.")
        levels[name] = values if isinstance(values, Mapping) else {_label(v): v for v in values}
        if not values or len(levels[name]) < len(values):
            raise ValueError(
                f"The levels of {name} need distinct names. Give them as a dictionary."
            )
        count *= len(values)
    if count > MOST_CANDIDATES:
        raise ValueError(f"The factors make {count:,} models; the limit is {MOST_CANDIDATES}.")
    found, used = {}, set[str]()
    for labels in itertools.product(*levels.values()):
        cell = dict(zip(levels, labels, strict=True))
        one = _varied(base, {name: levels[name][label] for name, label in cell.items()})
        name = ", ".join(f"{factor}={label}" for factor, label in cell.items()) or base.model.name
        found[name] = replace(one, factors={**base.factors, **{f: str(v) for f, v in cell.items()}})
        used |= one.model.parameters.keys()
    known = used | base.model.setting_names
    for key in [*factors, *base.fixed, *base.priors, *by_parameter(base.formulas)]:
        if (name := key.split(":")[0]) not in known:
            problem = f"No model of the set has a setting or parameter '{name}'."
            raise ValueError(f"{problem} {columns.suggest(name, sorted(known))}")
    return found


def _label(value: Any) -> str:
    return getattr(value, "__name__", str(value))


def _varied(base: Candidate, changes: Mapping[str, Any]) -> Candidate:
    settings = settings_among(base.model, changes)
    model = base.model.with_settings(**settings) if settings else base.model
    terms, fixed = by_parameter(base.formulas), dict(base.fixed)
    for name, level in parameters_among(settings, changes).items():
        fixed.pop(name, None)
        if not isinstance(level, str):
            fixed[name] = level
        elif level.lstrip().startswith("~"):
            terms[name] = level.lstrip()[1:].strip()
        elif level != FREE and name in model.parameters:
            raise ValueError(f"A level of {name} is a number, 'free' or '~ terms', not {level!r}.")
    free = model.parameters.keys() - (changes.keys() & fixed.keys())
    return Candidate(
        model,
        [f"{name} ~ {text}" for name, text in terms.items() if name in free],
        {
            key: prior
            for key, prior in base.priors.items()
            if key.split(":")[0] in (free - changes.keys() if ":" in key else free)
        },
        {name: value for name, value in fixed.items() if name in model.parameters},
        derived=base.derived,
    )
