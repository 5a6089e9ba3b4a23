"""From a lab's table to ours: its column names, its codes, and the rows that count."""

import difflib
import operator
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import cells

OURS = re.compile(r"subject|response|confidence|set_size|target(_present)?|stimulus(_\d+)?")
_MISSED = {*cells.BLANKS, "missed", "none"}
_CONDITION = re.compile(r"\s*(.+?)\s*(?:(!=|<=|>=|==?|<|>)\s*(.*?))?\s*")
_COMMA = re.compile(r',(?=(?:[^"]*"[^"]*")*[^"]*$)')
"""One that is not inside double quotes."""
_CODE = r'(?:\s*"[^"]+"\s*|[^=,]+)'
_NAME = re.compile(r"""`([^`]+)`|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d][\w.]*+(?: +\w[\w.]*+)*+)""")
_KEYWORDS = re.compile(r"\b(and|or|not|True|False)\b")
_MOST_LISTED = 40
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Coding = str | Mapping[Any, Any] | Iterable[str]


def plain(name: Any) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def headers(names: Iterable[Any]) -> list[str]:
    """Lower case with underscores. Names that would then clash stay as written, or are numbered."""
    written = [str(name) for name in names]
    same, seen, found = Counter(map(plain, written)), Counter[str](), []
    alike = Counter(written)
    for name in written:
        seen[name] += 1
        clash = name if alike[name] == 1 else f"{name} ({seen[name]})"
        found.append(plain(name) if same[plain(name)] == 1 else clash)
    return found


def find(table: pd.DataFrame | Collection[str], name: str) -> str:
    """The column that the user means by `name`."""
    for spelling in (name, plain(name)):
        if spelling in table:
            return spelling
    raise ValueError(f"there is no column '{name}'. {suggest(plain(name), table)}")


def suggest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = [str(n) for n in known]
    close = difflib.get_close_matches(name, names, 1, 0.75)
    listed = ", ".join(n[:60] for n in names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
    return f"Did you mean '{close[0]}'?" if close else f"There are: {listed or 'none'}."


def series(table: pd.DataFrame, stem: str) -> list[str]:
    """The numbered columns that a name stands for, as ori does for ori1, ori2 …"""
    if stem in table or plain(stem) in table:
        return []
    pattern = re.compile(rf"{re.escape(plain(stem))}[_.]?(\d+)")
    numbered = [(int(m[1]), m[0]) for name in table if (m := pattern.fullmatch(name))]
    return [name for _, name in sorted(numbered)]


def _several(table: pd.DataFrame, theirs: str | Sequence[str]) -> list[str]:
    """The columns in a list, "a,b,c", a range, "a..c", or a series. None if it is one column."""
    if not isinstance(theirs, list | tuple):
        if (theirs := str(theirs)) in table or plain(theirs) in table:
            return []
        if "," not in theirs and ".." not in theirs:
            return series(table, theirs)
        theirs = theirs.split(",")
    found, names = [], list(table)
    for one in theirs:
        first, *rest = (names.index(find(table, end.strip())) for end in str(one).split("..", 1))
        if rest and rest[0] < first:
            raise ValueError(f"the range '{one}' runs backwards. Exchange its ends.")
        found += names[first : max([first, *rest]) + 1]
    return found


def respelled(expression: str, rename: Callable[[str], str]) -> str:
    """An expression with each column's name put through `rename`.

    A name may hold dots and spaces, or anything between backticks. Functions and quoted text stay.
    """

    def one(match: re.Match[str]) -> str:
        if match[1] or not match[2]:
            return rename(match[1]) if match[1] else match[0]
        parts = _KEYWORDS.split(match[2])
        last = len(parts) - expression[match.end() :].lstrip().startswith("(")
        for i in (i for i in range(0, last, 2) if parts[i].strip()[:1].isidentifier()):
            parts[i] = parts[i].replace(parts[i].strip(), rename(parts[i].strip()))
        return "".join(parts)

    return _NAME.sub(one, expression)


def renamed(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Copy their columns to our names. Several columns become numbered ones."""
    added: dict[str, pd.Series] = {}
    for ours, theirs in ((plain(ours), theirs) for ours, theirs in columns.items()):
        if several := _several(table, theirs):
            added |= {f"{ours}_{n}": table[name] for n, name in enumerate(several, 1)}
        else:
            added[ours] = table[find(table, str(theirs))]
    # Whatever had our name before is not what the user means by it.
    stale = re.compile("|".join(rf"{re.escape(plain(ours))}(_\d+)?" for ours in columns) or "$^")
    table = table.drop(
        columns=[name for name in table if stale.fullmatch(name) and name not in added]
    )
    bases = Counter(plain(re.sub(r" \(\d+\)$", "", name)) for name in table)
    for name, count in bases.items():
        if count > 1 and OURS.fullmatch(name) and name not in added:
            raise ValueError(
                f"{count} columns are named '{name}'. Rename or remove all but one, or pick one"
                " (columns=, or --column)."
            )
    return table.assign(**added)


def column_of(condition: str) -> str | None:
    return plain(match[1]) if (match := _CONDITION.fullmatch(condition)) else None


def selected(table: pd.DataFrame, condition: str, separator: str | None) -> np.ndarray:
    """Which rows meet a condition like "phase=test", "block>1" or (not blank) "phase"."""
    match = _CONDITION.fullmatch(condition)
    if match is None or re.search(r"\s(and|or)\s.*[=<>]|&.*[=<>]", match[3] or ""):
        raise ValueError(f"'{condition}' is not one condition. Give each by itself, like block>1.")
    name, relation, wanted = find(table, match[1]), match[2], match[3]
    values = (
        cells.labels(table[name])
        if name == "subject"
        else cells.parse(name, table[name], separator)
    )
    if relation is None:
        return values.notna().to_numpy()
    if relation in _ORDER:
        numbers = pd.to_numeric(values, errors="coerce")
        if np.isnan(limit := float(pd.to_numeric(wanted, errors="coerce"))) or numbers.isna().all():
            raise ValueError(f"'{condition}' must compare numbers. For words, use = or !=.")
        return _ORDER[relation](numbers, limit).to_numpy()
    keys = _keys(values, name, separator)
    listed = [one.strip(" '\"") for one in _COMMA.split(wanted)]
    options = _keys(pd.Series(listed), name, separator)
    hits = keys.isin(options).to_numpy()
    return ~hits if relation == "!=" else hits


def unmatched(table: pd.DataFrame, condition: str, separator: str | None) -> set[str]:
    """The values that a condition names and no row has."""
    match = _CONDITION.fullmatch(condition)
    if match is None or match[2] not in ("=", "==", "!="):
        return set()
    listed = _COMMA.split(match[3])
    return {v for v in listed if not selected(table, f"{match[1]}={v}", separator).any()}


def swapped(trials: pd.DataFrame, conditions: list[str]) -> pd.DataFrame:
    """The trials with their two responses exchanged on a row, once for each condition it meets."""
    rows = np.zeros(len(trials), bool)
    for condition in conditions:
        for value in sorted(unmatched(trials, condition, None)):
            raise ValueError(f"no row has '{value}', as in '{condition}'. Check its spelling.")
        rows ^= selected(trials, condition, None)
    response = trials[find(trials, "response")]
    # In a table of several tasks, the other rows may hold estimates.
    among = response[rows] if response.dtype.kind == "f" and (response % 1).any() else response
    if len(both := among.dropna().unique()) != 2:
        raise ValueError(f"there are {len(both)} different responses, not two. Give them a coding.")
    other = response.map(dict(zip(both, both[::-1], strict=True)))
    return trials.assign(response=response.mask(rows, other.to_numpy()))


def _keys(column: pd.Series, name: str, separator: str | None) -> pd.Series:
    """Cells in a form that ignores letter case and how a number is written."""
    text = cells.as_text(column)
    if name == "subject":
        return text
    distinct = pd.Series(text.unique())
    lower = distinct.str.lower()
    numbers = pd.to_numeric(
        lower.str.replace(",", ".") if separator == ";" else lower, errors="coerce"
    )
    numbers = numbers.fillna(lower.map({"true": 1, "false": 0}))
    if name in cells.BINARY:
        numbers = numbers.fillna(lower.map(cells.WORDS))
    return text.map(
        dict(zip(distinct, cells.as_text(numbers).where(numbers.notna(), lower), strict=True))
    )


def codings(coding: Coding | None) -> dict[str, dict[str, Any]]:
    """Each column's codes, from "f=absent,j=present", "side:left=-1,right=1" or dictionaries."""
    if isinstance(coding, Mapping):
        nested = all(isinstance(value, Mapping) for value in coding.values())
        return (
            {str(n): dict(codes) for n, codes in coding.items()}
            if nested
            else {"response": dict(coding)}
        )
    found: dict[str, dict[str, Any]] = {}
    for text in [coding] if isinstance(coding, str) else coding or ():
        match = re.fullmatch(rf'(?:([^=,:"]+):)?({_CODE}=[^=,]*(?:,{_CODE}=[^=,]*)*)', text)
        if match is None:
            raise ValueError(f"'{text}' is not a coding. Write it like f=absent,j=present.")
        codes = found.setdefault((match[1] or "response").strip(), {})
        for code, meaning in re.findall(rf"({_CODE})=([^=,]*),?", match[2]):
            code, meaning = re.sub(r'^"(.+)"$', r"\1", code.strip()), meaning.strip()
            if codes.setdefault(code, meaning) != meaning:
                raise ValueError(f"'{text}' gives '{code}' two meanings. Remove one.")
    return found


def blanked(column: pd.Series, values: list[Any], separator: str | None) -> pd.Series:
    padding = _keys(pd.Series(values, dtype=object), "", separator)
    hits = _keys(column, "", separator).isin(padding).to_numpy()
    return column.astype(object).mask(hits) if hits.any() else column


def recoded(column: pd.Series, codes: Mapping[Any, Any], separator: str | None) -> pd.Series:
    """Every value needs a code. One that means "missed" becomes blank."""
    name, text = str(column.name), cells.as_text(column)
    meanings = cells.as_text(pd.Series(list(codes.values()), dtype=object))
    meanings = meanings.mask(meanings.str.lower().isin(_MISSED), "")
    keys = _keys(pd.Series(list(codes), dtype=object), name, separator)
    if keys.duplicated().any():
        raise ValueError(f"the coding of '{name}' names one value twice; letter case is ignored.")
    known = dict.fromkeys(_MISSED, "") | dict(zip(keys, meanings, strict=True))
    found = _keys(text, name, separator).map(known)
    if found.isna().any():
        values = [value[:60] for value in text[found.isna().to_numpy()].unique()[:8]]
        shown = ", ".join(values)
        example = f"{name}:" * (name != "response") + ",".join(
            f"{quoted(v)}=missed" for v in values
        )
        raise ValueError(
            f"{column.index.name or 'row'} {found.isna().idxmax()}: '{name}' holds {shown},"
            " which the coding does not name. Give each a meaning, or leave those trials out by"
            f" adding --coding {shlex.quote(example)}."
        )
    return found


def quoted(value: str) -> str:
    """A value as a coding or a condition takes it."""
    return f'"{value}"' if re.search("[=,:]", value) else value
