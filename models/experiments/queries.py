"""Step 2 for measurements that the user gives."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import special

from ..behaviour.route import FINEST, blockwise
from ..generative.densities import OUTSIDE
from ..generative.noises import wrap
from ..generative.parameters import check_known
from ..generative.world import Values
from ..inference.decision import Decision
from ..inference.independence import check_items
from ..numerics.compiling import jit_for, make_room
from ..trials import columns
from ..trials.displays import MOST_ITEMS
from .definition import Definition
from .fingerprints import check_unchanged
from .posterior_check import IMPOSSIBLE, UNRESOLVED, Posteriors
from .settling import remember, settle

_CHEAP_TERMS, _MOST_TERMS = 1e5, 1e8
"""For one measurement."""
_SETTLED, _UNSETTLED = 3e-4, 1e-2
"""Changes in a log probability, or in an estimate over the posterior's SD."""
_PASSED: dict[Any, int] = {}
"""The level at which each model and shape of query has matched the reference."""


def query(
    definition: Definition,
    quantity: str,
    seen: Any,
    given_arguments: Mapping[str, Any],
    of: str | None = None,
    given: Mapping[str, int] | None = None,
) -> np.ndarray:
    """A method of `Decision`, applied over the leading axes of the measurements."""
    check_unchanged(definition)
    make_room()
    world, decision = definition.integrand.world, definition.integrand.decision
    told = {**dict(decision.given), **(given or {})}
    told.pop(of or "", None)
    decision = replace(decision, infer=of or decision.infer, given=tuple(told.items()), rule=None)
    _check_question(
        decision.marginal.program.sites(definition.example()), quantity, decision.infer, told
    )
    seen = seen if isinstance(seen, Mapping) else {world.measurement[0]: seen}
    if set(seen) != set(world.seen):
        raise ValueError(f"Give a mapping with values for the sites {', '.join(world.seen)}.")
    seen = {name: np.asarray(seen[name], float) for name in world.seen}
    if not all(np.isfinite(x).all() for x in seen.values()):
        raise ValueError("Measurements must be finite numbers. Query each set size by itself.")

    values = _arguments(definition, decision.marginal.program.arguments, given_arguments)
    set_size, batch, arguments, seen = _rows(definition, values, seen)
    if 0 in batch:
        raise ValueError("Give at least one measurement.")
    result = _settled(decision, quantity, set_size, arguments, seen)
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
    definition: Definition, read: Mapping[str, bool], given: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    check_known(definition.parameters, given.keys() - definition.columns.keys())
    found = {}
    for name, required in read.items():
        parameter = definition.parameters.get(name)
        default = parameter.default if parameter else definition.defaults.get(name)
        if (value := given.get(name, default)) is not None:
            found[name] = parameter.checked(name, value) if parameter else np.asarray(value, float)
        elif required and name != "set_size":
            raise ValueError(f"Give a value for '{name}'.")
    return found


def _rows(
    definition: Definition, values: Values, seen: Values
) -> tuple[int, tuple[int, ...], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The set size, the shape of the query, and its arguments and measurements as [row, ...]."""
    program = definition.integrand.decision.marginal.program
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


def _settled(
    decision: Decision, quantity: str, set_size: int, arguments: Values, seen: Values
) -> Any:
    """Refine each row until it stops changing. The first query of a kind is checked too."""
    one = {**jax.tree.map(lambda a: a[0], arguments), "set_size": set_size}
    if quantity == "d" and len(decision.site(one).values or ()) != 2:
        raise ValueError(
            f"d compares two values, and '{decision.infer}' has more. Ask for its posterior."
        )
    sizes = tuple((a.shape[1:], np.frexp(np.median(a))[1]) for a in arguments.values())
    key, posteriors = (decision, set_size, sizes), None
    if key not in _PASSED:
        check_items(decision, set_size, arguments, seen)
        posteriors = Posteriors(decision, set_size, arguments, seen)

    fixed = decision.fixed(seen)
    costs = [
        decision.refined(resolution=resolution).marginal.cost(one, fixed)
        for resolution in range(FINEST + 1)
    ]
    searched = quantity == "estimate" and decision.readout == "map"
    exact = decision.marginal.is_exact(one, fixed) and not searched
    usual = 2 if not exact and costs[2] <= _CHEAP_TERMS else int(costs[2] <= _MOST_TERMS / 10)
    resolution = max(usual, _PASSED.get(key, 0))
    finest = (
        resolution
        if exact
        else max(n for n, cost in enumerate(costs) if cost <= _MOST_TERMS or not n)
    )

    def answer(resolution: int, rows: np.ndarray) -> dict[str, np.ndarray]:
        some = jax.tree.map(lambda a: a[rows], (arguments, seen))
        run = _answer(costs[resolution] * set_size * len(rows))
        return jax.tree.map(
            np.array, run(decision.refined(resolution=resolution), quantity, set_size, *some)
        )

    def matches() -> bool:
        return posteriors is None or posteriors.match(_named(found))

    def step(resolution: int, rows: np.ndarray, old: Values) -> tuple[Any, Any, Any]:
        change = _change(decision, quantity, old[quantity], finer := answer(resolution, rows))
        return finer, change, ~(change < _SETTLED)

    found = answer(resolution, np.arange(len(next(iter(seen.values())))))
    if np.any(found.get("log_evidence", 0) < OUTSIDE):
        raise ValueError(IMPOSSIBLE)
    _, change, resolution = settle(found, step, resolution, finest)
    while resolution < finest and not matches():
        _, change, resolution = settle(found, step, resolution, finest)
    if np.isnan(found[quantity]).any():
        raise ValueError("The posterior is not a number. Check the program's arguments.")
    if not (np.all(change < _UNSETTLED) and matches()):
        raise ValueError(UNRESOLVED)
    remember(_PASSED, key, _PASSED.get(key, resolution - 1))
    return found[quantity]


def _named(found: Values) -> Values:
    """What `Posteriors` compares."""
    if "d" in found:
        return {"log_posterior": special.log_expit(found["d"][:, None] * np.array([-1, 1]))}
    return {name: found[name] for name in found.keys() & {"log_posterior", "estimate"}}


def _change(decision: Decision, quantity: str, old: np.ndarray, finer: Values) -> np.ndarray:
    gap = finer[quantity] - old
    if quantity == "estimate":
        gap = gap if (period := decision.marginal.joint.period) is None else wrap(gap, period)
        return np.abs(gap) / (finer["estimate_sd"] + 1e-9 * np.abs(old) + 1e-300)
    # Odds of a million to one need not be as exact as even ones.
    weight = np.exp(-np.maximum(np.minimum(np.abs(old), np.abs(finer[quantity])) - 7, 0))
    return (np.abs(gap) * weight).reshape(len(old), -1).max(1)


@partial(jit_for, static_argnums=(0, 1, 2))
def _answer(
    decision: Decision, quantity: str, set_size: int, arguments: Any, seen: Any
) -> dict[str, Array]:
    shapes = {**jax.tree.map(lambda a: np.zeros(a.shape[1:]), arguments), "set_size": set_size}
    wanted = [quantity, *["estimate_sd"] * (quantity == "estimate")]
    wanted += ["log_evidence"] * decision.may_be_impossible(shapes, seen)

    def one(row: Any) -> dict[str, Array]:
        return {
            name: getattr(decision, name)({**row[0], "set_size": set_size}, row[1])
            for name in wanted
        }

    return blockwise(
        one, (arguments, seen), set_size * decision.marginal.cost(shapes, decision.fixed(seen))
    )
