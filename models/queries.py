"""Step 2 for measurements that the user gives."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array
from scipy import special

from . import binding, columns
from .behaviour.route import FINEST, blockwise
from .compiling import jit_for, make_room
from .definition import Definition
from .fingerprints import check_unchanged
from .inference.densities import OUTSIDE
from .inference.independence import check_items
from .inference.mind import Mind
from .noises import wrap
from .posterior_check import IMPOSSIBLE, UNRESOLVED, Posteriors
from .table import MOST_ITEMS
from .world import Values

if TYPE_CHECKING:
    from .observer import Observer

_CHEAP_TERMS, _MOST_TERMS = 1e5, 1e8
"""For one measurement."""
_SETTLED, _UNSETTLED = 3e-4, 1e-2
"""Changes in a log probability, or in an estimate over the posterior's SD."""
_MOST_REMEMBERED = 1024
_PASSED: dict[Any, int] = {}
"""The level at which each model and shape of query has matched the reference."""


def query(
    model: "Observer",
    quantity: str,
    seen: Any,
    given_arguments: Mapping[str, Any],
    of: str | None = None,
    given: Mapping[str, int] | None = None,
) -> np.ndarray:
    """A method of `Mind`, applied over the leading axes of the measurements."""
    definition = model.definition
    check_unchanged(definition)
    make_room()
    world, mind = definition.setup.world, definition.setup.mind
    told = {**dict(mind.given), **(given or {})}
    told.pop(of or "", None)
    mind = replace(mind, infer=of or mind.infer, given=tuple(told.items()), rule=None)
    _check_question(mind.marginal.program.sites(definition.example()), quantity, mind.infer, told)
    seen = seen if isinstance(seen, Mapping) else {world.measurement[0]: seen}
    if set(seen) != set(world.seen):
        raise ValueError(f"Give a mapping with values for the sites {', '.join(world.seen)}.")
    seen = {name: np.asarray(seen[name], float) for name in world.seen}
    if not all(np.isfinite(x).all() for x in seen.values()):
        raise ValueError("Measurements must be finite numbers. Query each set size by itself.")

    values = _arguments(model, mind.marginal.program.arguments, given_arguments)
    set_size, batch, arguments, seen = _rows(definition, values, seen)
    if 0 in batch:
        raise ValueError("Give at least one measurement.")
    result = _settled(mind, quantity, set_size, arguments, seen)
    return result.reshape(batch + result.shape[1:])


def _check_question(sites: Mapping[str, Any], quantity: str, infer: str, told: Mapping) -> None:
    for name in (infer, *told):
        if name not in sites or sites[name].family is None or sites[name].shape:
            latent = [n for n, site in sites.items() if site.family and not site.shape]
            raise ValueError(f"'{name}' is no single latent site. {columns.suggest(name, latent)}")
    values = sites[infer].values
    if quantity == "estimate" and values:
        raise ValueError(f"Site '{infer}' is discrete. Ask for its posterior instead.")
    if quantity != "estimate" and not values:
        raise ValueError(f"Site '{infer}' is continuous. Ask for its estimate instead.")


def _arguments(
    model: "Observer", read: Mapping[str, bool], given: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    binding.unknown(model, given.keys() - model.definition.columns.keys())
    found = {}
    for name, required in read.items():
        parameter = model.parameters.get(name)
        default = parameter.default if parameter else model.definition.defaults.get(name)
        if (value := given.get(name, default)) is not None:
            found[name] = parameter.checked(name, value) if parameter else np.asarray(value, float)
        elif required and name != "set_size":
            raise ValueError(f"Give a value for '{name}'.")
    return found


def _rows(
    definition: Definition, values: Values, seen: Values
) -> tuple[int, tuple[int, ...], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The set size, the shape of the query, and its arguments and measurements as [row, ...]."""
    program = definition.setup.mind.marginal.program
    small, large = (program.sites(definition.example(size)) for size in (3, 4))
    axes = [
        (name, axis - len(small[name].shape), a != b)
        for name in seen
        for axis, (a, b) in enumerate(zip(small[name].shape, large[name].shape, strict=True))
    ]
    # The items lie along an axis that grows with the set size, or else along the last.
    name, axis, _ = max(axes, key=lambda a: (a[2], a[1]), default=("", 0, False))
    set_size = (1, 1, *np.shape(seen[name]))[axis] if axes else 1
    if set_size > MOST_ITEMS:
        raise ValueError(f"The last axis holds the items, at most {MOST_ITEMS}, not {set_size}.")
    plain = definition.example(set_size)
    sites = program.sites(plain)
    shapes = {name: sites[name].shape for name in seen}
    for name, x in seen.items():
        ending = x.shape[max(x.ndim - len(shapes[name]), 0) :]
        if any(a not in (1, b) for a, b in zip(ending[::-1], shapes[name][::-1], strict=False)):
            raise ValueError(f"Site '{name}' has the shape {shapes[name]}, not {ending}.")

    arrays, depth = {**seen}, max(map(len, shapes.values()))
    for name, value in values.items():
        shapes[name] = ()
        if axes and value.ndim and value.shape[-1] in (1, set_size):
            own = (value != value[..., :1]).any()
            if own and program.sites({**plain, name: np.zeros(set_size)}) != sites:
                raise ValueError(
                    f"'{name}' cannot vary between items. To give each measurement its own value,"
                    " add a last axis of length 1."
                )
            value = value[(..., *[0] * min(depth - 1, value.ndim - 1), slice(None))]
            value, shapes[name] = (value, (set_size,)) if own else (value[..., 0], ())
        if name in definition.per_item and not shapes[name]:
            value, shapes[name] = value[..., None], (set_size,)
        arrays[name] = value
    leading = {n: a.shape[: max(a.ndim - len(shapes[n]), 0)] for n, a in arrays.items()}
    try:
        batch = np.broadcast_shapes(*leading.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in leading.items() if shape)
        raise ValueError(f"These give different numbers of measurements: {listed}.") from None
    rows = {
        n: np.broadcast_to(a, batch + shapes[n]).reshape(-1, *shapes[n]) for n, a in arrays.items()
    }
    return set_size, batch, {name: rows[name] for name in values}, {n: rows[n] for n in seen}


def _settled(mind: Mind, quantity: str, set_size: int, arguments: Values, seen: Values) -> Any:
    """Refine each row until it stops changing. The first query of a kind is checked too."""
    one = {**jax.tree.map(lambda a: a[0], arguments), "set_size": set_size}
    if quantity == "d" and len(mind.site(one).values or ()) != 2:
        raise ValueError(
            f"d compares two values, and '{mind.infer}' has more. Ask for its posterior."
        )
    sizes = tuple((a.shape[1:], np.frexp(np.median(a))[1]) for a in arguments.values())
    key, posteriors = (mind, set_size, sizes), None
    if key not in _PASSED:
        check_items(mind, set_size, arguments, seen)
        posteriors = Posteriors(mind, set_size, arguments, seen)

    fixed = mind.fixed(seen)
    costs = [mind.refined(level=level).marginal.cost(one, fixed) for level in range(FINEST + 1)]
    searched = quantity == "estimate" and mind.readout == "map"
    exact = mind.marginal.is_exact(one, fixed) and not searched
    usual = 2 if not exact and costs[2] <= _CHEAP_TERMS else int(costs[2] <= _MOST_TERMS / 10)
    level = max(usual, _PASSED.get(key, 0))
    finest = (
        level if exact else max(n for n, cost in enumerate(costs) if cost <= _MOST_TERMS or not n)
    )

    def answer(level: int, rows: np.ndarray) -> dict[str, np.ndarray]:
        some = jax.tree.map(lambda a: a[rows], (arguments, seen))
        run = _answer(costs[level] * set_size * len(rows))
        return jax.tree.map(np.array, run(mind.refined(level=level), quantity, set_size, *some))

    def matches() -> bool:
        return posteriors is None or posteriors.match(_named(found))

    rows = every = np.arange(len(next(iter(seen.values()))))
    found, change = answer(level, rows), np.zeros(0)
    if np.any(found.get("log_evidence", 0) < OUTSIDE):
        raise ValueError(IMPOSSIBLE)
    while level < finest and (len(rows) or not matches()):
        level, rows = level + 1, rows if len(rows) else every
        finer = answer(level, rows)
        change = _change(mind, quantity, found[quantity][rows], finer)
        for name, values in finer.items():
            found[name][rows] = values
        rows = rows[~(change < _SETTLED)]
    if np.isnan(found[quantity]).any():
        raise ValueError("The posterior is not a number. Check the program's arguments.")
    if not (np.all(change < _UNSETTLED) and matches()):
        raise ValueError(UNRESOLVED)
    if len(_PASSED) >= _MOST_REMEMBERED:
        _PASSED.clear()
    _PASSED.setdefault(key, level - 1)
    return found[quantity]


def _named(found: Values) -> Values:
    """What `Posteriors` compares."""
    if "d" in found:
        return {"log_posterior": special.log_expit(found["d"][:, None] * np.array([-1, 1]))}
    return {name: found[name] for name in found.keys() & {"log_posterior", "estimate"}}


def _change(mind: Mind, quantity: str, old: np.ndarray, finer: Values) -> np.ndarray:
    gap = finer[quantity] - old
    if quantity == "estimate":
        gap = gap if (period := mind.marginal.joint.period) is None else wrap(gap, period)
        return np.abs(gap) / (finer["estimate_sd"] + 1e-9 * np.abs(old) + 1e-300)
    # Odds of a million to one need not be as exact as even ones.
    weight = np.exp(-np.maximum(np.minimum(np.abs(old), np.abs(finer[quantity])) - 7, 0))
    return (np.abs(gap) * weight).reshape(len(old), -1).max(1)


@partial(jit_for, static_argnums=(0, 1, 2))
def _answer(
    mind: Mind, quantity: str, set_size: int, arguments: Any, seen: Any
) -> dict[str, Array]:
    shapes = {**jax.tree.map(lambda a: np.zeros(a.shape[1:]), arguments), "set_size": set_size}
    wanted = [quantity, *["estimate_sd"] * (quantity == "estimate")]
    wanted += ["log_evidence"] * mind.may_be_impossible(shapes, seen)

    def one(row: Any) -> dict[str, Array]:
        return {
            name: getattr(mind, name)({**row[0], "set_size": set_size}, row[1]) for name in wanted
        }

    return blockwise(
        one, (arguments, seen), set_size * mind.marginal.cost(shapes, mind.fixed(seen))
    )
