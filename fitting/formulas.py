"""Formulas: how a parameter depends on the columns of the trials."""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..models import columns
from ..models.design import distinct_rows
from ..models.table import Displays

_FUNCTIONS = {"C", "I", "log", "log2", "log10", "exp", "sqrt", "abs", "center", "scale", "poly"}
_SYNTAX = (ast.Expression, ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator,
           ast.unaryop, ast.Compare, ast.cmpop, ast.Call)  # fmt: skip


@dataclass(frozen=True)
class Layout:
    """A parameter's conditions: link(value) = base @ link(baselines) + slope @ coefficients."""

    conditions: pd.DataFrame
    """One row per condition, with the values of the formula's columns."""
    index: np.ndarray
    """[trial] or [trial, item]: the condition."""
    base: np.ndarray
    """[condition]: which baseline applies."""
    baselines: list[str]
    slope: np.ndarray
    """[condition, coefficient], centred so that a baseline is the value at average covariates."""
    coefficients: list[str]

    @classmethod
    def constant(cls, trials: int) -> "Layout":
        zero = np.zeros(1, int)
        return cls(pd.DataFrame(index=[0]), zero.repeat(trials), zero, [""], np.zeros((1, 0)), [])


def by_parameter(formulas: Any) -> dict[str, str]:
    """Each formula's right side, under the name on its left."""
    found: dict[str, str] = {}
    for formula in [formulas] if isinstance(formulas, str) else formulas or ():
        match = re.fullmatch(r"\s*(\w+)\s*~([^~]*\S[^~]*)", formula)
        if match is None:
            raise ValueError(
                f"'{formula}' is not a formula. Write it like sigma ~ 0 + C(set_size)."
            )
        if match[1] in found:
            raise ValueError(f"There are two formulas for {match[1]}. Join their terms with +.")
        found[match[1]] = match[2].strip()
    return found


def lay_out(name: str, terms: str, displays: Displays) -> Layout:
    """The conditions and design matrix of `name ~ terms` on these trials."""
    from formulaic import Formula  # only fits with formulas pay for the import
    from formulaic.errors import FormulaicError

    try:
        if "|" in terms:
            raise ValueError("group terms are not supported, and subjects are fitted one by one")
        formula: Any = Formula(terms, _ordering="none")
        variables = _variables(formula)
        if not variables:
            return Layout.constant(len(displays.trials))
        table, per_item = _long_table(variables, displays)
        with np.errstate(all="ignore"):
            context = {"sqrt": np.sqrt, "abs": np.abs}
            matrix = formula.get_model_matrix(table, context=context, na_action="ignore")
        codes = [pd.factorize(table[variable], sort=True)[0] for variable in variables]
        first, index = distinct_rows(codes)
        conditions = table.iloc[first].reset_index(drop=True)
        parts = _split(matrix.iloc[first].astype(float), matrix.model_spec.term_indices, conditions)
    except (FormulaicError, SyntaxError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"In the formula '{name} ~ {terms}': {cause}.") from None
    if per_item:
        padded = np.zeros(displays.slot.shape, int)
        padded[displays.shown] = index
        index = padded
    return Layout(conditions, index, *parts)


def _variables(formula: Any) -> list[str]:
    """The columns that a formula reads. Formulas are saved with fits, so they may not hold code."""
    found: dict[str, None] = {}
    for factor in (factor for term in formula for factor in term.factors):
        if factor.eval_method.value == "lookup":
            found[factor.expr] = None
            continue
        for node in ast.walk(ast.parse(factor.expr, mode="eval")):
            called = isinstance(node, ast.Call) and getattr(node.func, "id", "") not in _FUNCTIONS
            if called or not isinstance(node, _SYNTAX):
                allowed = ", ".join(sorted(_FUNCTIONS))
                raise ValueError(f"'{factor.expr}' may use only columns, arithmetic and {allowed}")
            if isinstance(node, ast.Name) and node.id not in _FUNCTIONS:
                found[node.id] = None
    return list(found)


def _long_table(variables: list[str], displays: Displays) -> tuple[pd.DataFrame, bool]:
    """The variables with one row per trial, or per item if any of them varies between items."""
    values = {name: displays.labels(name) for name in variables}
    per_item = any(v.ndim > 1 for v in values.values())
    if per_item:
        shape = displays.slot.shape
        values = {
            name: np.broadcast_to(v.reshape(shape[0], -1), shape)[displays.shown]
            for name, v in values.items()
        }
    table = pd.DataFrame(values).infer_objects()
    for name in table.select_dtypes("float"):
        if (table[name] % 1 == 0).all():
            table[name] = table[name].astype(int)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        numeric = pd.to_numeric(table[name], errors="coerce").notna()
        if 0.9 < numeric.mean() < 1:
            columns.per_trial_or_item(displays.trials, name)  # names the stray text's row
        table[name] = table[name].astype(str).astype("category")
    return table, per_item


def label(conditions: pd.DataFrame) -> list[str]:
    """Each condition as "column=value, column=value"."""
    rows = conditions.astype(object).itertuples(index=False)
    return [", ".join(f"{n}={v}" for n, v in zip(conditions, row, strict=True)) for row in rows]


def _split(
    matrix: pd.DataFrame, terms: Any, conditions: pd.DataFrame
) -> tuple[np.ndarray, list[str], np.ndarray, list[str]]:
    """Part the design matrix into baselines, which take the parameter's prior, and slopes."""
    x, names = matrix.to_numpy(), list(matrix.columns)
    if (wrong := ~np.isfinite(x).all(1)).any():
        raise ValueError(f"it is not a finite number where {label(conditions[wrong])[0]}")
    used = x.any(0)
    indicator = np.all(np.isin(x, (0, 1)), axis=0, keepdims=True)[0]
    if indicator.all() and np.linalg.matrix_rank(x) == len(x):
        # Every condition is free, however the formula codes them, so each gets the same prior.
        return np.arange(len(x)), label(conditions), x[:, :0], []
    if np.linalg.matrix_rank(x / np.abs(x + ~used).max(0)) < used.sum():
        raise ValueError("these trials cannot tell its terms apart. Remove a term")
    for term in terms.values():
        own = [column for column in term if used[column]]
        if indicator[own].all() and (x[:, own].sum(1) == 1).all():
            rest = [column for column in np.flatnonzero(used) if column not in own]
            baselines = [names[column] for column in own] if len(own) > 1 else [""]
            slope = x[:, rest] - x[:, rest].mean(0)
            return x[:, own].argmax(1), baselines, slope, [names[column] for column in rest]
    raise ValueError("it has no baseline. Remove the '0 +', or wrap a column of conditions in C()")
