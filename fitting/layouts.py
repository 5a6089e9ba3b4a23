"""How a parameter varies over trials: its conditions, and its value in each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..models import Observer, columns
from ..models.behaviour.route import pytree, static
from ..models.design import distinct_rows
from ..models.parameters import Domain, link, unlink
from ..models.table import Displays
from . import formulas
from .sizes import check_unknowns
from .terms import Effect, Shared, natural_order, size_of


class Parts(NamedTuple):
    """What sets one parameter. Leading axes, such as draws, are allowed."""

    baseline: Any
    """[baseline], in natural units."""
    coefficients: Any
    """[coefficient], on the link's scale like the rest."""
    spreads: Any
    """[effect]"""
    offsets: list[Any]
    """[effect][member]"""


@pytree
class Predictor:
    """link(value) = link(baseline) + slope · coefficients + Σ covariate × the member's offset."""

    base: Any
    """[typical condition]: one of the shared terms' conditions."""
    slope: Any
    typical: Any
    """[condition]"""
    effects: list[tuple[Any, Any]]
    """Member and covariate: two of [condition]."""
    domain: Domain = static()

    def levels(self, parts: Parts, xp: Any = np) -> Any:
        """The parameter in each condition."""
        value = self.of_the_group(parts, xp)
        if not self.effects:
            return value
        linked = link(self.domain, value, xp)[..., self.typical]
        for (member, covariate), offsets in zip(self.effects, parts.offsets, strict=True):
            linked = linked + covariate * offsets[..., member]
        return unlink(self.domain, linked, xp)

    def of_the_group(self, parts: Parts, xp: Any = np) -> Any:
        """The parameter of a member with no offsets: [typical condition]."""
        value = parts.baseline[..., self.base]
        if not self.slope.shape[1]:
            return value
        linked = link(self.domain, value, xp) + parts.coefficients @ self.slope.T
        return unlink(self.domain, linked, xp)


@dataclass(frozen=True)
class Layout:
    """One parameter on one table of trials."""

    formula: str
    variables: list[str]
    shared: Shared
    effects: list[Effect]
    conditions: pd.DataFrame
    """One row per condition, with the values of the formula's columns."""
    typical: pd.DataFrame
    """The same for the shared terms alone."""
    index: np.ndarray
    """[trial] or [trial, item]: the condition."""
    predictor: Predictor

    @classmethod
    def of(cls, name: str, terms: str, domain: Domain, displays: Displays) -> "Layout":
        formula, shared, effects, variables = (
            f"{name} ~ {terms}",
            Shared(),
            list[Effect](),
            list[str](),
        )
        if terms != "1":
            with _explained(formula):
                shared, effects, variables = _code(terms, displays)
        return cls._placed(formula, variables, shared, effects, domain, displays)

    def on(self, displays: Displays) -> "Layout":
        """The same coding on other trials."""
        coding = self.formula, self.variables, self.shared, self.effects
        return self._placed(*coding, self.predictor.domain, displays)

    @classmethod
    def _placed(
        cls,
        formula: str,
        variables: list[str],
        shared: Shared,
        effects: list[Effect],
        domain: Domain,
        displays: Displays,
    ) -> "Layout":
        groupings = {name for effect in effects for name in effect.grouping}
        with _explained(formula):
            table, per_item = _long_table(variables, groupings, displays)
            conditions, index = _distinct(table)
            typical, which = _distinct(conditions[shared.variables])
            rows = [effect.rows(conditions) for effect in effects]
            predictor = Predictor(*shared.rows(typical), which, rows, domain)
        if per_item:
            padded = np.zeros(displays.slot.shape, int)
            padded[displays.shown] = index
            index = padded
        return cls(formula, variables, shared, effects, conditions, typical, index, predictor)


def lay_out(
    model: Observer, displays: Displays, terms: Mapping[str, str], fixed: Mapping[str, Any]
) -> dict[str, Layout]:
    """Each free parameter's layout."""
    return {
        name: Layout.of(name, terms.get(name, "1"), parameter.domain, displays)
        for name, parameter in model.parameters.items()
        if name not in fixed
    }


def _code(terms: str, displays: Displays) -> tuple[Shared, list[Effect], list[str]]:
    text, groups = formulas.split(terms)
    formula, own = formulas.parse(text)
    parsed = [formulas.parse(group.terms) for group in groups]
    groupings = [name for group in groups for name in group.grouping]
    variables = list(dict.fromkeys(groupings + own + [n for _, names in parsed for n in names]))
    table, _ = _long_table(variables, set(groupings), displays)
    conditions = _distinct(table[own])[0]
    size = size_of(formula, table, len(conditions))
    sizes = [size_of(inner, table, len(_distinct(table[names])[0])) for inner, names in parsed]
    members = [len(_distinct(table[list(group.grouping)])[0]) for group in groups]
    offsets = sum(count * one.unknowns for count, one in zip(members, sizes, strict=True))
    check_unknowns(size.unknowns + offsets, "it makes at least")
    shared = Shared.of(formula, table, conditions, size) if own else Shared()
    effects = [
        effect
        for group, (inner, _), one in zip(groups, parsed, sizes, strict=True)
        for effect in Effect.each(inner, group.grouping, table, one)
    ]
    if len({effect.name for effect in effects}) < len(effects):
        raise ValueError("two group terms hold the same effect. Start the second with '0 +'")
    return shared, effects, variables


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from formulaic.errors import FormulaicError

        if not isinstance(error, FormulaicError | SyntaxError | ValueError):
            raise
        cause = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"In the formula '{formula}': {cause}.") from None


def _distinct(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """A table's distinct rows in order, and which one each row is."""
    codes = [pd.factorize(table[name], sort=True)[0] for name in table]
    first, index = distinct_rows([np.zeros(len(table), int), *codes])
    return table.iloc[first].reset_index(drop=True), index


def _long_table(
    variables: list[str], groupings: set[str], displays: Displays
) -> tuple[pd.DataFrame, bool]:
    """The variables with one row per trial, or per item if any of them varies between items."""
    values = {name: displays.labels(name) for name in variables}
    per_item = any(v.ndim > 1 for v in values.values())
    if per_item:
        shape = displays.slot.shape
        values = {
            name: np.broadcast_to(v.reshape(shape[0], -1), shape)[displays.shown]
            for name, v in values.items()
        }
    rows = range(displays.shown.sum() if per_item else len(displays.trials))
    table = pd.DataFrame(values, rows).infer_objects()
    for name in table.select_dtypes("float"):
        if (table[name] % 1 == 0).all():
            table[name] = table[name].astype(int)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].astype(str)
        if name in groupings:
            table[name] = pd.Categorical(text, sorted(text.unique(), key=natural_order))
            continue
        if 0.9 < pd.to_numeric(table[name], errors="coerce").notna().mean() < 1:
            columns.per_trial_or_item(displays.trials, name)  # names the stray text's row
        counts = text.value_counts()
        plain = counts.index.str.normalize("NFKC").str.casefold().str.strip(" .")
        for rare in plain[counts < counts.groupby(plain).transform("max") / 10]:
            spellings = " and ".join(map(repr, counts.index[plain == rare]))
            raise ValueError(f"'{name}' has the conditions {spellings}. Spell them alike")
        table[name] = text.astype("category")
    return table, per_item
