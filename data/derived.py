"""Columns worked out from others, such as "stimulus = degrees(angle) / 2". Nothing else can run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from . import cells, recoding

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs, "sign": np.sign, "round": np.round, "sqrt": np.sqrt, "exp": np.exp,
    "log": np.log, "log2": np.log2, "log10": np.log10, "sin": np.sin, "cos": np.cos,
    "degrees": np.degrees, "radians": np.radians,
}  # fmt: skip
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power, ast.USub: np.negative,
    ast.UAdd: np.positive, ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal,
}  # fmt: skip


def added(table: pd.DataFrame, name: str, expression: str) -> pd.DataFrame:
    """The table with the column `name`. From numbered columns it makes numbered columns."""
    read, widths = dict[str, list[str]](), set[int]()

    def stand_in(spelling: str) -> str:
        if series := recoding.series(table, spelling):
            widths.add(len(series))
        read[key := f"_{len(read)}"] = series or [recoding.find(table, spelling)]
        return key

    try:
        text = recoding.respelled(expression.replace("^", "**").strip(), stand_in)
        tree = ast.parse(text, mode="eval").body
        if len(widths) > 1:
            raise ValueError("its numbered columns differ in number.")
        width, found = max(widths, default=1), {}
        for item in range(width):
            values = {key: _values(table[names[item % len(names)]]) for key, names in read.items()}
            with np.errstate(all="ignore"):
                column = np.broadcast_to(evaluate(tree, values), len(table))
            found[f"{name}_{item + 1}" if widths else name] = column
    except SyntaxError, RecursionError:
        raise ValueError(f"derive '{name} = {expression}': {_allowed()}") from None
    except ValueError as error:
        raise ValueError(f"derive '{name} = {expression}': {error}") from None
    stale = [n for n in table if re.fullmatch(rf"{re.escape(name)}(_\d+)?", n) and n not in found]
    parsed = {n: cells.parse(n, pd.Series(v, table.index), None) for n, v in found.items()}
    return table.drop(columns=stale).assign(**parsed)


def _allowed() -> str:
    return (
        "it may use only columns, numbers, text in quotes, arithmetic, comparisons, and, or, not,"
        f" where(condition, a, b), {', '.join(_FUNCTIONS)}."
        " Put a name with other signs in `backticks`."
    )


def _values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(float)
    lower = column.astype(str).str.lower().where(column.notna())
    if lower.dropna().isin(["true", "false"]).all():
        return lower.map(cells.WORDS).to_numpy(float)
    return lower.to_numpy(object)


def evaluate(node: ast.AST, values: Mapping[str, np.ndarray]) -> Any:
    def each(*nodes: ast.AST) -> list[Any]:
        return [evaluate(one, values) for one in nodes]

    match node:
        case ast.Name(id=key) if key in values:
            return values[key]
        case ast.Constant(value=str(text)):
            return np.array(text.lower(), object)
        case ast.Constant(value=int(number) | float(number)):
            return np.float64(number)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return _apply(_OPERATORS[type(op)], *each(left, right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], *each(operand))
        case ast.BoolOp(op, operands):
            return reduce(lambda a, b: _apply(_OPERATORS[type(op)], a, b), each(*operands))
        case ast.Call(ast.Name("where"), [test, yes, no], []):
            condition, first, second = each(test, yes, no)
            condition = _apply(np.sign, condition)
            return np.where(np.isnan(condition), np.nan, np.where(condition, first, second))
        case ast.Call(ast.Name(function), [argument], []) if function in _FUNCTIONS:
            return _apply(_FUNCTIONS[function], *each(argument))
    raise ValueError(_allowed())


def _apply(function: Callable[..., Any], *operands: Any) -> np.ndarray:
    """A blank gives a blank, even in a comparison, so that a missed trial gets no response."""
    texts = [np.asarray(one) for one in operands if np.asarray(one).dtype == object]
    if texts and (function not in (operator.eq, operator.ne) or len(texts) == 1):
        words = [cell for cell in texts[0].ravel() if isinstance(cell, str)]
        word = next((w for w in words if np.isnan(pd.to_numeric(w, errors="coerce"))), "")
        raise ValueError(f"'{word}' is text where a number is needed. Give its column a coding.")
    blank = reduce(np.logical_or, map(pd.isna, operands))
    return np.where(blank, np.nan, np.asarray(function(*operands), float))
