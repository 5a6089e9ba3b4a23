"""Trials out of stored variables: a matrix, vectors side by side, or structs and cells of them."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .. import cells, limits, people
from . import headers, records
from .variables import Several, plain

Place = tuple[str, ...]
_RESPONSE = re.compile(r"(?i)resp(onses?)?|answers?|choices?|keys?|reports?")
_OF_ONE_PERSON = re.compile(r"(?i)(block|session|run|condition|phase)s?")
_FEWEST_TRIALS = 10


def table(variables: Any, part: str | None) -> pd.DataFrame:
    """`part` names a variable, or a field such as "data.block" or "subjects.3". `*` stacks."""
    content, steps = plain(variables), part.split(".") if part else []
    return _picked(content, steps, ())


def matching(names: Iterable[str], pattern: str) -> list[str]:
    names = list(names)
    return [pattern] if pattern in names else fnmatch.filter(names, pattern)


def stacked(tables: Mapping[str, pd.DataFrame], container: str) -> pd.DataFrame:
    """One below another, with a column that says which each came from."""
    limits.check_shape(sum(map(len, tables.values())), len(set().union(*tables.values())))
    flat = not any(map(_in_grid, tables))
    of_people = flat and (people.is_plural(container) or all(map(people.is_label, tables)))
    own = _OF_ONE_PERSON.fullmatch(container)
    name = people.NUMBER if of_people else own[1].lower() if own else people.PART
    numbered = {n[:-2] for one in tables.values() for n in map(str, one) if n.endswith("_1")}
    parts = []
    for key, one in tables.items():
        one = one.rename(columns={n: f"{n}_1" for n in numbered if f"{n}_1" not in one})
        if name in (people.PART, people.NUMBER) and name in one:
            one = one.assign(**{name: f"{key}." + one[name]})
        if one.index.name:
            one = one.set_axis(pd.Index([f"{n} of {key}" for n in one.index], name=one.index.name))
        parts.append((one if name in one else one.assign(**{name: key})).assign(**_in_grid(key)))
    return pd.concat(parts)


def _in_grid(key: str) -> dict[str, int]:
    """Where an element of a two-dimensional array stands."""
    place = re.fullmatch(r"(\d+),(\d+)", key)
    return {"array_row": int(place[1]), "array_column": int(place[2])} if place else {}


def _picked(content: Any, steps: list[str], place: Place) -> pd.DataFrame:
    if not steps:
        return _table(content, place)
    step, rest = steps[0], steps[1:]
    if isinstance(content, Several) and not matching(content, step):
        # A field of every element.
        filled = {n: one for n, one in content.items() if isinstance(one, dict) and step in one}
        if filled:
            parts = {n: _picked(one, steps, (*place, n)) for n, one in filled.items()}
            return stacked(parts, place[-1] if place else "")
    found = matching(content, step) if isinstance(content, dict) else []
    if not found:
        known = f" There are: {', '.join(list(content)[:20])}." if isinstance(content, dict) else ""
        raise ValueError(f"it has no part '{step}'.{known}")
    if found == [step]:
        return _picked(content[step], rest, (*place, step))
    parts = {
        n: _picked(content[n], rest, (*place, n)) for n in found if not np.isscalar(content[n])
    }
    return stacked(parts, place[-1] if place else "")


def _table(content: Any, place: Place) -> pd.DataFrame:
    if isinstance(content, pd.DataFrame):
        return content
    if isinstance(content, Several):
        return _of_several(content, place)
    if not isinstance(content, dict):
        content = {"column": content}
    leaves = dict(_leaves((), content))
    whole = {name: value for name, value in leaves.items() if _is_whole(value)}
    arrays = {n: v for n, v in leaves.items() if n not in whole and not np.isscalar(v)}
    scalars = {name: value for name, value in leaves.items() if np.isscalar(value)}
    if not whole and len(arrays) == 1 and len(_shape(matrix := next(iter(arrays.values())))) == 2:
        if matrix.dtype == object:
            rows = {n: list(cells.as_text(pd.Series(row))) for n, row in enumerate(matrix, 1)}
            return headers.table(rows, ()).rename_axis("row")
        return _columns(scalars | {("column",): matrix}, len(matrix))
    if not whole and not arrays:
        raise ValueError("it holds no arrays, tables or structs of trials. Save them as a table.")
    tables = {name: _table(value, (*place, *name)) for name, value in whole.items()}
    arrays = _by_trial(arrays)
    lengths = {name: max(_shape(value)) for name, value in arrays.items()}
    count = _trial_count(lengths | {n: len(t) for n, t in tables.items()}, arrays, tables, place)
    found = _columns(scalars | arrays, count)
    for own in (one for one in tables.values() if len(one) == count):
        own = own.reset_index(drop=True)
        found = pd.concat([own, found.drop(columns=own.columns, errors="ignore")], axis=1)
    return found


def _is_whole(value: Any) -> bool:
    """Whether it is a table by itself, and not one column of a table."""
    if isinstance(value, Several):
        return any(isinstance(v, dict | pd.DataFrame) or np.ndim(v) > 1 for v in value.values())
    return isinstance(value, pd.DataFrame)


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, Several) else value.shape


def _leaves(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict) and not isinstance(value, Several):
        for name, inner in value.items():
            yield from _leaves((*place, name), inner)
    elif value is not None:
        yield place, value


def _by_trial(arrays: dict[Place, Any]) -> dict[Place, Any]:
    """Where the responses are a matrix or a cell of vectors, each field is stacked like them."""
    response = next((v for name, v in arrays.items() if _RESPONSE.fullmatch(name[-1])), None)
    if isinstance(response, Several):
        sizes = [np.size(one) for one in response.values()]
        if np.median(sizes) >= _FEWEST_TRIALS:
            alike = {n: v for n, v in arrays.items() if _shape(v) == (len(sizes),)}
            rows = [
                _columns(
                    {
                        n: list(v.values())[i] if isinstance(v, Several) else v[i]
                        for n, v in alike.items()
                    },
                    size,
                )
                for i, size in enumerate(sizes)
            ]
            joined = stacked(dict(zip(response, rows, strict=True)), "")
            return {(str(name),): column.to_numpy() for name, column in joined.items()}
    elif response is not None and response.ndim == 2 and min(response.shape) > 2:
        axis, shape = int(np.argmin(response.shape)), response.shape
        alike = {n: v for n, v in arrays.items() if _shape(v)[:2] == shape}
        alike[(people.PART,)] = np.indices(shape)[axis] + 1
        # Beside a vector that long, the columns are more likely parts of one trial's response.
        if len(alike) > 2 and (max(shape),) not in map(_shape, arrays.values()):
            return {n: np.concatenate(np.moveaxis(v, axis, 0)) for n, v in alike.items()}
    return arrays


def _columns(leaves: Mapping[Place, Any], count: int) -> pd.DataFrame:
    """The values that there is one of, or one for each of `count` trials."""
    ends, found = Counter(name[-1:] for name in leaves), dict[str, Any]()
    for place, value in leaves.items():
        name = "_".join(place if ends[place[-1:]] > 1 else place[-1:])
        if isinstance(value, Several):
            value = pd.Series(list(value.values()), dtype=object).to_numpy()
        if isinstance(value, str) and _is_letter_per_trial(name, value, count):
            value = np.array(list(value))
        if np.ndim(value) == 0 or value.shape == (count,):
            found[name] = value
        elif value.ndim == 2 and count in value.shape:
            wide = value.T if len(value) == count else value
            limits.check_shape(count, len(found) + len(wide))
            found |= {f"{name}_{number}": column for number, column in enumerate(wide, 1)}
    return pd.DataFrame(found, range(count))


def _is_letter_per_trial(name: str, text: str, count: int) -> bool:
    few = len(set(text)) <= count / 2 or bool(_RESPONSE.fullmatch(name))
    return len(text) == count and few and not people.may_name(name)


def _trial_count(
    lengths: Mapping[Place, int],
    arrays: Mapping[Place, Any],
    tables: Mapping[Place, pd.DataFrame],
    place: Place,
) -> int:
    """The length that most columns share, if no other length could be another table's."""
    widths = {n: t.shape[1] for n, t in tables.items()} | dict.fromkeys(arrays, 1)
    weights = Counter[int]()
    for name, length in lengths.items():
        weights[length] += widths[name]
    best = max(weights, key=lambda n: n * weights[n] ** 2)
    own = [name for name in lengths if lengths[name] == best]
    # Two long tables, such as practice and test trials, or two subjects.
    rivals = [n for n in weights if n != best and n >= _FEWEST_TRIALS]
    fields = Counter(name[-1] for name in arrays)
    shapes = {name: _shape(array) for name, array in arrays.items()}
    of_items = any(len(shapes.get(n, ())) != 2 or n[-1].lower().startswith("stim") for n in own)
    if (
        any(2 * weights[n] > weights[best] for n in rivals)
        or len(tables.keys() & own) > 1
        or any(set(a) == set(b) for a, b in combinations(tables.values(), 2))
        # Blocks, as structs with the same fields, or as bare matrices of one width.
        or min(fields[name[-1]] for name in own) > 1
        or (not of_items and sum(s[1:] == shapes[own[0]][1:] for s in shapes.values()) > 1)
        or any(_RESPONSE.fullmatch(n[-1]) and best not in shapes[n] for n in arrays)
    ):
        sizes = {n: t.shape for n, t in tables.items()} | shapes
        listed = [f"{'.'.join(place + n)} {'×'.join(map(str, s))}" for n, s in sizes.items()]
        depth = next(d for d in range(99) if len({name[: d + 1] for name in sizes}) > 1)
        every = ".".join([*place, *next(iter(sizes))[:depth], "*"])
        raise ValueError(
            "it holds several tables, or columns of unequal length. Name the variable with the"
            f" trials (part=, or --part), or stack them all with --part '{every}'. It has:"
            f" {', '.join(listed[:12])}."
        )
    return best


def _of_several(elements: Several, place: Place) -> pd.DataFrame:
    """Each element is one trial, or else a table of them."""
    filled = {n: one for n, one in elements.items() if one is not None and not np.isscalar(one)}
    container = next((name for name in reversed(place) if not name[0].isdecimal()), "")
    if not all(type(one) is dict for one in filled.values()):
        return stacked({n: _table(one, (*place, n)) for n, one in filled.items()}, container)
    rows = {n: dict(_leaves((), one)) for n, one in filled.items()}
    # Elements that were made in advance and never used.
    rows = {
        n: r
        for n, r in rows.items()
        if any(not (np.isscalar(v) and pd.isna(v)) for v in r.values())
    }
    if not _are_trials(list(rows.values()), container):
        return stacked({n: _table(filled[n], (*place, n)) for n in rows}, container)
    ends = Counter(name[-1] for name in set().union(*rows.values()))
    found = records.table(
        [
            {"_".join(n if ends[n[-1]] > 1 else n[-1:]): v for n, v in r.items()}
            for r in rows.values()
        ]
    )
    places = pd.DataFrame(map(_in_grid, rows))
    if people.is_plural(container) and not places.empty:
        places[people.NUMBER] = places[places.max().idxmin()]
    return found.join(places)


def _are_trials(rows: list[dict[Place, Any]], container: str) -> bool:
    """Whether each struct is a trial, whose vectors are then its items."""
    sizes = pd.DataFrame(
        [
            {
                ".".join(n): np.inf if _is_whole(v) else 1 if np.isscalar(v) else max(_shape(v))
                for n, v in row.items()
            }
            for row in rows
        ]
    ).median()
    responses = [name for name in sizes.index if _RESPONSE.fullmatch(name.split(".")[-1])]
    if responses and sizes[responses].max() > 1:
        return False
    if np.isinf(sizes).any() or people.is_plural(container) or _OF_ONE_PERSON.fullmatch(container):
        return bool(sizes.max() == 1)
    return (
        bool(responses)
        or "trial" in container.lower()
        or sizes.max() <= min(len(rows), cells.MOST_ITEMS)
    )
