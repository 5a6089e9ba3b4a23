"""How a parameter varies over trials: its conditions, and its value in each."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...models import Likelihood, columns, compiling, design, parameters
from . import formulas
from .sizes import check_unknowns
from .terms import BLANK, Effect, Shared, natural_order, size_of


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
    labels: frozenset[str] = frozenset()
    """The numeric columns that count as text, since they are conditions that some task lacks."""

    @classmethod
    def of(cls, name: str, terms: str, likelihood: Likelihood) -> "Coding":
        if terms == "1":
            return cls(name, terms, Shared())
        with _explained(name, terms):
            text, groups = formulas.split(terms)
            formula, own = formulas.parse(text)
            parsed = [formulas.parse(group.terms) for group in groups]
            groupings = [column for group in groups for column in group.grouping]
            variables = tuple(
                dict.fromkeys(groupings + own + [n for _, each in parsed for n in each])
            )
            tasks, categories = likelihood.using(name), re.findall(r"C\(\s*(\w+)\s*[,)]", terms)
            labels = frozenset(
                n for n in (*categories, *groupings) if any(_lacks(t, n) for t in tasks)
            )
            table, _ = _long_table(variables, tasks, labels, groupings)
            conditions = _distinct(table[own])[0]
            size = size_of(formula, table, len(conditions))
            sizes = [
                size_of(inner, table, len(_distinct(table[each])[0])) for inner, each in parsed
            ]
            everyone = [_everyone(group.grouping, likelihood, labels) for group in groups]
            offsets = sum(
                len(all_) * one.unknowns for all_, one in zip(everyone, sizes, strict=True)
            )
            check_unknowns(size.unknowns + offsets, "it makes at least")
            effects = []
            for number, (group, (inner, _)) in enumerate(zip(groups, parsed, strict=True)):
                tie = f"{name} {number}" if group.tie is None else group.tie
                effects += Effect.each(inner, table, sizes[number], everyone[number], tie)
            if len({effect.name for effect in effects}) < len(effects):
                raise ValueError(
                    "two group terms hold the same effect. Start the second with '0 +'"
                )
            shared = Shared.of(formula, table, conditions, size) if own else Shared()
        return cls(name, terms, shared, tuple(effects), variables, labels)

    def on(self, likelihood: Likelihood) -> "Layout":
        tasks, groupings = (
            likelihood.using(self.name),
            [n for e in self.effects for n in e.grouping],
        )
        with _explained(self.name, self.terms):
            table, per_item = _long_table(
                self.variables, tasks, self.labels, groupings, lenient=True
            )
            conditions, index = _distinct(table)
            typical, which = _distinct(conditions[self.shared.variables])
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


def _distinct(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """A table's distinct rows in order, and which one each row is."""
    codes = [pd.factorize(table[name], sort=True)[0] for name in table]
    first, index = design.distinct_rows([np.zeros(len(table), int), *codes])
    return table.iloc[first].reset_index(drop=True), index


def _lacks(task: Any, name: str) -> bool:
    """Whether it is one task among several, and leaves this column blank."""
    made_up = name in ("set_size", "item")
    return bool(task.name) and not made_up and not columns.has(task.displays.trials, name)


def _everyone(
    grouping: tuple[str, ...], likelihood: Likelihood, labels: frozenset[str]
) -> pd.DataFrame:
    """A grouping's members in all tasks, so that every parameter has the same."""
    tasks = [t for t in likelihood.tasks if not any(_lacks(t, n) for n in set(grouping) - labels)]
    return _long_table(grouping, tasks, labels, grouping)[0].drop_duplicates()


def _long_table(
    variables: Sequence[str],
    tasks: list[Any],
    labels: frozenset[str],
    groupings: Sequence[str],
    lenient: bool = False,
) -> tuple[pd.DataFrame, list[bool]]:
    """The variables with a row per trial; or per item, in a task where any varies between items.

    Unless `lenient`, some task must have each column.
    """
    parts, per_item = [], []
    for task in tasks:
        blank = [
            n
            for n in variables
            if _lacks(task, n) and (lenient or not all(_lacks(t, n) for t in tasks))
        ]
        values = {name: task.displays.labels(name) for name in variables if name not in blank}
        shown = task.displays.shown
        per_item.append(any(v.ndim > 1 for v in values.values()))
        if per_item[-1]:
            values = {
                n: np.broadcast_to(v.reshape(len(shown), -1), shown.shape)[shown]
                for n, v in values.items()
            }
        part = pd.DataFrame(
            values, range(shown.sum() if per_item[-1] else len(shown))
        ).infer_objects()
        whole = [name for name in part.select_dtypes("float") if (part[name] % 1 == 0).all()]
        parts.append(
            part.astype(dict.fromkeys(whole, int)).astype(dict.fromkeys(labels & set(part), str))
        )
    table = pd.concat(parts, ignore_index=True).reindex(columns=variables)
    for name in labels.intersection(table).union(table.select_dtypes(exclude=["number", "bool"])):
        text = table[name].astype(str).where(table[name].notna(), BLANK)
        if name in groupings or name in labels:
            table[name] = pd.Categorical(text, sorted(text.unique(), key=natural_order))
            continue
        if 0.9 < pd.to_numeric(table[name], errors="coerce").notna().mean() < 1:
            for task in (task for task in tasks if not _lacks(task, name)):
                columns.per_trial_or_item(task.displays.trials, name)  # names the stray text's row
        counts = text.value_counts()
        plain = counts.index.str.normalize("NFKC").str.casefold().str.strip(" .")
        for rare in plain[counts < counts.groupby(plain).transform("max") / 10]:
            spellings = " and ".join(map(repr, counts.index[plain == rare]))
            raise ValueError(f"'{name}' has the conditions {spellings}. Spell them alike")
        table[name] = text.astype("category")
    return table, per_item
