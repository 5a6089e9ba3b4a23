"""How a parameter varies over trials: its conditions, and its value in each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...models import Likelihood, compiling, parameters
from . import formulas
from .conditions import Reading, distinct
from .sizes import check_unknowns
from .terms import Effect, Shared, size_of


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


@compiling.pytree
class Predictor:
    """link(value) = link(baseline) + slope · coefficients + Σ covariate × the member's offset."""

    base: Any
    """[typical condition]: one of the shared terms' conditions."""
    slope: Any
    typical: Any
    """[condition]"""
    effects: list[tuple[Any, Any]]
    """Member and covariate: two of [condition]."""
    domain: parameters.Domain = compiling.static()

    def levels(self, parts: Parts, xp: Any = np) -> Any:
        """The parameter in each condition."""
        value = self.of_the_group(parts, xp)
        if not self.effects:
            return value
        linked = parameters.link(self.domain, value, xp)[..., self.typical]
        for (member, covariate), offsets in zip(self.effects, parts.offsets, strict=True):
            linked = linked + covariate * offsets[..., member]
        return parameters.unlink(self.domain, linked, xp)

    def of_the_group(self, parts: Parts, xp: Any = np) -> Any:
        """The parameter of a member with no offsets: [typical condition]."""
        value = parts.baseline[..., self.base]
        if not self.slope.shape[1]:
            return value
        linked = parameters.link(self.domain, value, xp) + parts.coefficients @ self.slope.T
        return parameters.unlink(self.domain, linked, xp)


@dataclass(frozen=True)
class Coding:
    """A parameter's formula, coded on the fitted trials."""

    name: str
    terms: str
    shared: Shared
    effects: tuple[Effect, ...] = ()
    variables: tuple[str, ...] = ()
    reading: Reading = Reading()

    @classmethod
    def of(cls, name: str, terms: str, likelihood: Likelihood) -> Coding:
        if terms == "1":
            return cls(name, terms, Shared())
        with _explained(name, terms):
            return cls(name, terms, *_coded(name, terms, likelihood))

    def on(self, likelihood: Likelihood) -> Layout:
        tasks = likelihood.using(self.name)
        with _explained(self.name, self.terms):
            table, per_item = self.reading.table(self.variables, tasks)
            conditions, index = distinct(table)
            typical, which = distinct(conditions[self.shared.variables])
            rows = [effect.rows(conditions) for effect in self.effects]
            domain = likelihood.parameters[self.name].domain
            predictor = Predictor(*self.shared.rows(typical), which, rows, domain)
        each = []
        for task, itemwise in zip(tasks, per_item, strict=True):
            shown = task.displays.shown if itemwise else np.ones(len(task.rows), bool)
            each.append(np.zeros(shown.shape, int))
            each[-1][shown], index = np.split(index, [shown.sum()])
        return Layout(self, conditions, typical, likelihood.scattered(self.name, each), predictor)


@dataclass(frozen=True)
class Layout:
    """One parameter on one table of trials."""

    coding: Coding
    conditions: pd.DataFrame
    """One row per condition, with the values of the formula's columns."""
    typical: pd.DataFrame
    """The same for the shared terms alone."""
    index: np.ndarray
    """[trial] or [trial, column]: the condition."""
    predictor: Predictor


def _coded(
    name: str, terms: str, likelihood: Likelihood
) -> tuple[Shared, tuple[Effect, ...], tuple[str, ...], Reading]:
    text, groups = formulas.split(terms)
    formula, own = formulas.parse(text)
    parsed, tasks = [formulas.parse(group.terms) for group in groups], likelihood.using(name)
    groupings = [column for group in groups for column in group.grouping]
    variables = tuple(dict.fromkeys(groupings + own + [n for _, each in parsed for n in each]))
    reading = Reading.of(variables, groupings, re.findall(r"C\(\s*(\w+)\s*[,)]", terms), tasks)
    table, _ = reading.table(variables, tasks)
    conditions = distinct(table[own])[0]
    size = size_of(formula, table, len(conditions))
    sizes = [size_of(inner, table, len(distinct(table[each])[0])) for inner, each in parsed]
    members = [reading.members(group.grouping, tasks, likelihood.tasks) for group in groups]
    offsets = sum(len(each) * one.unknowns for each, one in zip(members, sizes, strict=True))
    check_unknowns(size.unknowns + offsets, "it makes at least")
    shared, effects = Shared.of(formula, table, conditions, size) if own else Shared(), []
    for number, (group, (inner, _)) in enumerate(zip(groups, parsed, strict=True)):
        tie = f"{name} {number}" if group.tie is None else group.tie
        effects += Effect.each(inner, table, sizes[number], members[number], tie)
    if len({effect.name for effect in effects}) < len(effects):
        raise ValueError("two group terms hold the same effect. Start the second with '0 +'")
    return shared, tuple(effects), variables, reading


@contextmanager
def _explained(name: str, terms: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from formulaic.errors import FormulaicError

        if not isinstance(error, FormulaicError | SyntaxError | ValueError):
            raise
        cause = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"In the formula '{name} ~ {terms}': {cause}.") from None
