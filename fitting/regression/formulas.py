"""Formulas as text: which parameter, which terms, which columns, and nothing that could run."""

import ast
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from ...data import recoding

_FUNCTIONS = {"C", "I", "log", "log2", "log10", "exp", "sqrt", "abs", "center", "scale", "poly"}
_SYNTAX = (ast.Expression, ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator,
           ast.unaryop, ast.Compare, ast.cmpop, ast.Call)  # fmt: skip
_GROUP_TERM = re.compile(r"\(([^|]+)\|(?:\s*(\w*)\s*\|)?\s*(\w+(?:\s*[:/]\s*\w+)*)\s*\)")
_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_OPERAND = r"(?:[\w.]*\(_*\)|\{_*\}|[\w.]+)"
_POWER = re.compile(rf"({_OPERAND})((?:\s*\*\*\s*[-+]?\s*{_OPERAND})*)")


class Stored(str):
    """A formula out of a saved fit, whose operators already mean what they do to formulaic."""


class GroupTerm(NamedTuple):
    """`(terms | grouping)`: effects that differ between a grouping's members."""

    terms: str
    grouping: tuple[str, ...]
    tie: str | None
    """None if its effects are correlated with each other, empty for `||` if they are not, and the
    name in `|name|` if they are correlated with those of every term that has that name."""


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
        terms = match[2].strip()
        found[match[1]] = terms if isinstance(formula, Stored) else _with_powers(terms)
    return found


def as_in_table(terms: str, trials: pd.DataFrame) -> str:
    """Terms with each column under the table's name for it, however the file spelt it.

    A name that formulaic could not read, such as trials.thisN, becomes its `alias`.
    """
    names = set(map(str, trials.columns))
    known = names | {re.sub(r"_\d+$", "", name) for name in names} | {"set_size", "item"}

    def rename(name: str) -> str:
        own = name if name in known else recoding.plain(name)
        if own in known and (own.isidentifier() or alias(own) not in names):
            return alias(own)
        return name if name.isidentifier() else f"`{own if own in known else name}`"

    return recoding.respelled(terms, rename)


def alias(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", name)


def names_in(formulas: Iterable[str]) -> set[str]:
    """Every word of these formulas, and so every column that they read."""
    return set(re.findall(r"\w+", " ".join(formulas)))


def with_aliases(trials: pd.DataFrame, names: set[str]) -> pd.DataFrame:
    """The trials with a copy of each column whose `alias` is among `names`."""
    lacking = names - set(trials.columns)
    wanted = [name for name in map(str, trials.columns) if alias(name) in lacking]
    return trials.assign(**{alias(name): trials[name] for name in wanted}) if wanted else trials


def starred(text: str) -> str:
    """`**` for each `^` outside quotes. As text, so that it takes the precedence of a power."""
    return re.sub(rf"{_QUOTED}|\^", lambda match: "**" if match[0] == "^" else match[0], text)


def _with_powers(terms: str) -> str:
    """Each power in the form that formulaic takes for one, `I(x**2)`.

    It reads `I(x^2)` as exclusive-or, and a bare `x^2` as x crossed with itself, which is x.
    """
    text = starred(terms)
    for match in reversed(list(_POWER.finditer(_outline(text)))):
        base, exponent = (text[slice(*match.span(part))] for part in (1, 2))
        if exponent and not _is_crossing(base, exponent):
            inner = f"({base[1:-1]})" if base.startswith("{") else base
            base, exponent = f"I({inner}{exponent})", ""
        elif base.startswith("("):
            base = f"({_with_powers(base[1:-1])})"
        text = text[: match.start()] + base + exponent + text[match.end() :]
    return text


def _is_crossing(base: str, exponent: str) -> bool:
    """Whether it is like `(a + b + c)^2`: those terms, and their interactions up to that order."""
    inner = _outline(base[1:-1]) if base.startswith("(") else ""
    arithmetic = re.search(r"(?:^|[-+/]|(?<!\*)\*)\s*[\d.]", inner)
    of_terms = base.startswith("C(") or ("+" in inner and not arithmetic)
    return of_terms and exponent.strip("* ").isdecimal()


def _outline(text: str) -> str:
    """The text with `_` for each character that is in quotes or inside brackets."""
    found, depth = [], 0
    for character in re.sub(_QUOTED, lambda match: "_" * len(match[0]), text):
        depth -= character in ")}"
        found.append("_" if depth > 0 else character)
        depth += character in "({"
    return "".join(found)


def has_false_power(terms: str) -> bool:
    """Whether a `Stored` formula has what looks like a power, and is not one."""
    if _with_powers(terms) == terms:
        return False
    shared, groups = split(terms)
    parts = [parse(text)[0] for text in (shared, *(group.terms for group in groups))]
    codes = [f.expr for part in parts for term in part for f in term.factors if is_code(f)]
    return _with_powers(terms) != starred(terms) or any(starred(code) != code for code in codes)


def is_code(factor: Any) -> bool:
    """Whether one of formulaic's factors is an expression, and not a column or a number."""
    return factor.eval_method.value == "python"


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
        levels = match[3].split("/")
        groups += [
            GroupTerm(
                match[1].strip(), tuple(re.findall(r"\w+", ":".join(levels[: depth + 1]))), match[2]
            )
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
