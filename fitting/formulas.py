"""Formulas as text: which parameter, which terms, which columns, and nothing that could run."""

import ast
import re
from typing import Any, NamedTuple

_FUNCTIONS = {"C", "I", "log", "log2", "log10", "exp", "sqrt", "abs", "center", "scale", "poly"}
_SYNTAX = (ast.Expression, ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator,
           ast.unaryop, ast.Compare, ast.cmpop, ast.Call)  # fmt: skip
_GROUP_TERM = re.compile(r"\(([^|]+)\|\|?\s*(\w+(?:\s*[:/]\s*\w+)*)\s*\)")


class GroupTerm(NamedTuple):
    """`(terms | grouping)`: effects that differ between a grouping's members."""

    terms: str
    grouping: tuple[str, ...]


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


def split(terms: str) -> tuple[str, list[GroupTerm]]:
    """The terms that everyone shares, and the group terms. `a/b` stands for `a` and `a:b`."""
    summands, depth = [""], 0
    for character in terms:
        depth += (character == "(") - (character == ")")
        if character == "+" and depth == 0:
            summands.append("")
        else:
            summands[-1] += character
    groups = []
    for summand in (summand.strip() for summand in summands if "|" in summand):
        if (match := _GROUP_TERM.fullmatch(summand)) is None:
            raise ValueError(f"'{summand}' is not a group term. Write it like (1 | subject).")
        levels = match[2].split("/")
        groups += [
            GroupTerm(match[1].strip(), tuple(re.findall(r"\w+", ":".join(levels[: depth + 1]))))
            for depth in range(len(levels))
        ]
    return "+".join(summand for summand in summands if "|" not in summand).strip() or "1", groups


def pools_subjects(formulas: dict[str, str]) -> bool:
    """Whether a group term ties the subjects together, so that they are fitted as one."""
    terms = [term for text in formulas.values() for term in split(text)[1]]
    return any("subject" in term.grouping for term in terms)


def parse(terms: str) -> tuple[Any, list[str]]:
    """The formula and the columns that it reads. Formulas are saved, so they may not hold code."""
    from formulaic import Formula  # only fits with formulas pay for the import

    formula: Any = Formula(terms, _ordering="none")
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
    return formula, list(found)
