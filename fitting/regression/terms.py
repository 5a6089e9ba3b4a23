"""A formula's terms as design matrices, coded on the fitted trials and reused on any others."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .formulas import is_code
from .sizes import Size

BLANK = "none"
"""The condition of a task that leaves a column blank."""
_CONTEXT = {"sqrt": np.sqrt, "abs": np.abs}
_OF_ALL_ROWS = re.compile(r"\b(center|scale|poly)\(")
_OF_WHOLE_NUMBERS = (ast.BitXor, ast.BitAnd, ast.BitOr, ast.LShift, ast.RShift, ast.Invert)


def label(conditions: pd.DataFrame) -> list[str]:
    """Each condition as "column=value, column=value"."""
    rows = conditions.astype(object).itertuples(index=False)
    pairs = (zip(conditions, row, strict=True) for row in rows)
    return [", ".join(f"{n}={BLANK if pd.isna(v) else v}" for n, v in row) for row in pairs]


def size_of(formula: Any, table: pd.DataFrame, conditions: int) -> Size:
    """`conditions` is the number of distinct rows in the formula's columns of `table`."""
    from formulaic.transforms import TRANSFORMS

    def poly(x: Any, degree: int = 1, raw: bool = False) -> np.ndarray:
        return np.broadcast_to(0.0, (1, degree))

    columns = {str(name): column for name, column in _for_arithmetic(formula, table).items()}
    names = {**TRANSFORMS, **_CONTEXT, "C": pd.Categorical, "poly": poly, **columns}

    def values(factor: Any) -> Any:
        try:
            # `formulas.parse` has let through only columns, arithmetic and a few functions.
            with np.errstate(all="ignore"):
                found = eval(factor.expr, names) if is_code(factor) else columns.get(factor.expr, 1)
        except Exception as error:
            raise ValueError(f"'{factor.expr}' cannot be worked out: {error}") from None
        numeric = np.dtype(float) if np.isscalar(found) else found.dtype
        return found if numeric.kind in "biuf" else pd.Categorical(found)

    terms = [{f.expr: values(f) for f in term.factors if f.expr != "1"} for term in formula]
    return Size.of(terms, conditions)


def _for_arithmetic(formula: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers overflow without a word, and refuse negative powers, so they become floats."""
    raised, whole = set[str](), set[str]()
    for factor in (factor for term in formula for factor in term.factors if is_code(factor)):
        nodes = list(ast.walk(ast.parse(factor.expr, mode="eval")))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        if "C" in names or any(isinstance(node, _OF_WHOLE_NUMBERS) for node in nodes):
            whole |= names
        elif any(isinstance(node, ast.Pow | ast.Mult) for node in nodes):
            raised |= names
    return table.astype({n: float for n in table.select_dtypes("integer") if n in raised - whole})


def _specification(formula: Any, table: pd.DataFrame, size: Size) -> Any:
    rows = table if _OF_ALL_ROWS.search(str(formula)) else table.drop_duplicates()
    size.check_matrix(len(rows))
    rows = _for_arithmetic(formula, rows)
    with np.errstate(all="ignore"):
        return formula.get_model_matrix(rows, context=_CONTEXT, na_action="ignore").model_spec


def _matrix(specification: Any, conditions: pd.DataFrame) -> np.ndarray:
    """[condition, column], with NaN where a term reads a column that a task leaves blank."""
    from formulaic.errors import DataMismatchWarning

    rows = _for_arithmetic(specification.formula, conditions)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            x = specification.get_model_matrix(rows, context=_CONTEXT).to_numpy(float)
        except DataMismatchWarning:
            raise ValueError("a condition was not among those fitted. Leave it out") from None
    if blank := [name for name in conditions if conditions[name].hasnans]:
        # Only a blank may give a NaN, so every term must have a value once those are filled in.
        _matrix(specification, conditions.fillna(conditions[blank].max().fillna(1)))
    elif (wrong := ~np.isfinite(x).all(1)).any():
        raise ValueError(f"it is not a finite number where {label(conditions[wrong])[0]}")
    return x


@dataclass(frozen=True)
class Shared:
    """The terms that everyone shares: baselines, which take the parameter's prior, and slopes."""

    variables: list[str] = field(default_factory=list)
    baselines: list[str] = field(default_factory=lambda: [""])
    coefficients: list[str] = field(default_factory=list)
    specification: Any = None
    """formulaic's; None if each condition is its own baseline."""
    own: list[int] = field(default_factory=list)
    """The design matrix's columns that pick the baseline."""
    rest: list[int] = field(default_factory=list)
    centre: Any = 0.0
    """Of the `rest`, so that a baseline is the value at average covariates."""

    @classmethod
    def of(cls, formula: Any, table: pd.DataFrame, conditions: pd.DataFrame, size: Size) -> Shared:
        """`conditions` are the distinct rows of `table`."""
        variables = list(conditions)
        if size.saturated:
            return cls(variables, label(conditions))
        specification = _specification(formula, table[variables], size)
        x, names = _matrix(specification, conditions), list(specification.column_names)
        x = np.where(np.isnan(x), np.ma.masked_invalid(x).mean(0).filled(0), x)
        used, indicator = np.count_nonzero(x, 0) > 0, np.count_nonzero(x * (1 - x), 0) == 0
        if indicator.all() and np.linalg.matrix_rank(x) == len(x):
            # Every condition is free, however the formula codes them, so each gets the same prior.
            return cls(variables, label(conditions))
        if np.linalg.matrix_rank(x / np.abs(x + ~used).max(0)) < used.sum():
            raise ValueError("these trials cannot tell its terms apart. Remove a term")
        for term in specification.term_indices.values():
            own = [column for column in term if used[column]]
            if indicator[own].all() and (x[:, own].sum(1) == 1).all():
                rest = [int(column) for column in np.flatnonzero(used) if column not in own]
                baselines = [names[column] for column in own] if len(own) > 1 else [""]
                coefficients, centre = [names[column] for column in rest], x[:, rest].mean(0)
                return cls(variables, baselines, coefficients, specification, own, rest, centre)
        raise ValueError(
            "it has no baseline. Remove the '0 +', or wrap a column of conditions in C()"
        )

    def rows(self, conditions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each condition's baseline, [condition], and its slopes, [condition, coefficient]."""
        if not self.variables:
            return np.zeros(1, int), np.zeros((1, 0))
        if self.specification is None:
            base = pd.Index(self.baselines).get_indexer(pd.Index(label(conditions)))
            slope, new = np.zeros((len(base), 0)), base < 0
        else:
            x = _matrix(self.specification, conditions)
            base, slope = x[:, self.own].argmax(1), np.nan_to_num(x[:, self.rest] - self.centre)
            new = np.nan_to_num(np.delete(x, self.own + self.rest, axis=1)).any(1)
        if new.any():
            raise ValueError(f"{label(conditions[new])[0]} was not fitted. Leave those trials out")
        return base, slope


@dataclass(frozen=True)
class Effect:
    """One column of a group term. Each member's offset is Normal(0, the effect's SD)."""

    name: str
    """Such as "1|subject"."""
    grouping: tuple[str, ...]
    members: list[str]
    specification: Any
    column: int
    centre: float
    size: float
    """The change in the column that an offset is typically multiplied by."""
    tie: str
    """Effects of one grouping with the same tie are correlated, unless it is empty."""

    @classmethod
    def each(
        cls, formula: Any, table: pd.DataFrame, size: Size, everyone: pd.DataFrame, tie: str
    ) -> list[Effect]:
        """`everyone` has the grouping's columns for all trials, those of other tasks included."""
        grouping = tuple(everyone)
        specification = _specification(formula, table, size)
        members = sorted(set(cls._members(grouping, everyone.drop_duplicates())), key=natural_order)
        if len(members) < 2:
            raise ValueError(f"there is only one {':'.join(grouping)}. Remove the group term")
        x = np.unique(_matrix(specification, table.drop_duplicates()), axis=0)
        x = x[~np.isnan(x).any(1)]
        names, found = list(specification.column_names), []
        for column in map(int, np.flatnonzero(x.any(0))):
            name, values = names[column], x[:, column]
            centre = values.mean() * ("Intercept" in names and name != "Intercept")
            step = 1.0 if np.isin(values, (0, 1)).all() else 2 * values.std() or abs(values[0])
            name = f"{'1' if name == 'Intercept' else name}|{':'.join(grouping)}"
            found.append(cls(name, grouping, members, specification, column, centre, step, tie))
        return found

    @staticmethod
    def _members(grouping: tuple[str, ...], table: pd.DataFrame) -> list[str]:
        return [":".join(row) for row in table[list(grouping)].astype(str).to_numpy()]

    def rows(self, conditions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each condition's member, with new ones numbered after the known, and its covariate."""
        labels = np.array(self.members + self._members(self.grouping, conditions), object)
        covariate = _matrix(self.specification, conditions)[:, self.column] - self.centre
        return pd.factorize(labels)[0][len(self.members) :], np.nan_to_num(covariate)


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts S2 before S10."""
    return [(int(p) if p.isdecimal() else -1, p) for p in re.split(r"(\d+)", text)]
