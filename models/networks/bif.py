"""Discrete networks in the Bayesian Interchange Format, as the nodes that `Network` takes."""

import re
from typing import Any

import numpy as np

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/|\bproperty\s(?:"[^"]*"|[^;])*;', re.DOTALL)
_VARIABLE = re.compile(
    r'\bvariable\s+("[^"]+"|[^\s{]+)\s*\{\s*type\s+discrete\s*\[[\s\d]*\]\s*\{([^}]*)\}'
)
_BLOCK = re.compile(r"\bprobability\s*\(([^)]*)\)\s*\{([^}]*)\}")
_ENTRY = re.compile(r"\s*(?:(table|default)\b|\((.*)\))(.*)", re.DOTALL)
_MOST_ENTRIES = 10_000_000


def nodes(text: str) -> dict[str, dict[str, Any]]:
    text = _COMMENT.sub(r"\1", text)
    values = {name.strip('"'): _words(states) for name, states in _VARIABLE.findall(text)}
    found: dict[str, dict[str, Any]] = {}
    for head, body in _BLOCK.findall(text):
        name, *parents = _words(head.replace("|", " ")) or [""]
        for unknown in {name, *parents} - values.keys():
            raise ValueError(f"The BIF file declares no discrete variable '{unknown}'. Add it.")
        if name in found:
            raise ValueError(f"The BIF file has two tables for '{name}'. Remove one.")
        try:
            table = _table(body, [values[parent] for parent in parents], len(values[name]))
        except ValueError as error:
            raise ValueError(f"The probabilities of '{name}' cannot be read: {error}.") from None
        found[name] = {"values": values[name], "parents": parents, "probabilities": table}
    if not found or len(found) < len(values):
        lacking = ", ".join(values.keys() - found.keys()) or "any variable"
        raise ValueError(f"The BIF file has no probabilities for {lacking}. Add them.")
    return found


def _words(text: str) -> list[str]:
    return [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s,"]+', text)]


def _table(body: str, parents: list[list[str]], count: int) -> np.ndarray:
    """[value of each parent…, own value]"""
    shape = tuple(map(len, parents))
    if count * np.prod(shape, dtype=float) > _MOST_ENTRIES:
        raise ValueError(f"they have more than {_MOST_ENTRIES:,} entries")
    table, default = np.full((*shape, count), np.nan), np.full(count, np.nan)
    for line in filter(str.strip, body.split(";")):
        if not (entry := _ENTRY.fullmatch(line)):
            raise ValueError(f"'{line.strip()[:40]}' is no row of a table")
        numbers = np.array(_words(entry[3]), float)
        if entry[1] == "table":
            # The variable's own value changes most slowly.
            table = np.moveaxis(numbers.reshape(count, *shape), 0, -1)
        elif entry[1]:
            default = numbers.reshape(count)
        else:
            row = tuple(s.index(w) for s, w in zip(parents, _words(entry[2]), strict=True))
            table[row] = numbers.reshape(count)
    table = np.where(np.isnan(table), default, table)
    if np.isnan(table).any():
        raise ValueError("some values of its parents have no row")
    return table
