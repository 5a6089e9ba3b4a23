"""Step 2 for measurements that the user gives."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from . import binding, columns
from .behaviour.conjugacy import with_integrals
from .behaviour.probes import make_probes
from .behaviour.route import FINEST, Setup, blockwise, example
from .compiling import jit
from .design import Design, Varying
from .table import MOST_ITEMS

if TYPE_CHECKING:
    from .observer import Observer

_AFFORDABLE_TERMS = 200_000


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
    world, mind = definition.setup.world, definition.setup.mind
    told = {**dict(mind.given), **(given or {})}
    told.pop(of or "", None)
    mind = replace(mind, infer=of or mind.infer, given=tuple(told.items()))
    seen = seen if isinstance(seen, Mapping) else {world.measurement[0]: seen}
    if set(seen) != set(world.seen):
        raise ValueError(f"Give a mapping with values for the sites {', '.join(world.seen)}.")
    seen = {name: np.asarray(seen[name], float) for name in world.seen}
    if not all(np.isfinite(x).all() for x in seen.values()):
        raise ValueError("Measurements must be finite numbers. Query each set size by itself.")

    sites = mind.marginal.program.sites(definition.example())
    _check_question(sites, quantity, mind.infer, told)
    plated = [x for name, x in seen.items() if sites[name].shape]
    set_size = np.atleast_1d(plated[0]).shape[-1] if plated else 1
    if set_size > MOST_ITEMS:
        raise ValueError(f"The last axis holds the items, at most {MOST_ITEMS}, not {set_size}.")
    items = (set_size,) * bool(plated)
    batch = np.broadcast_shapes(*(x.shape[: x.ndim - len(sites[n].shape)] for n, x in seen.items()))

    def rows(values: np.ndarray, per_item: bool) -> np.ndarray:
        trailing = items * per_item
        return np.broadcast_to(values, batch + trailing).reshape(-1, *trailing)

    arguments = {}
    for name, value in _arguments(model, mind.marginal.program.arguments, given_arguments).items():
        arguments[name] = rows(value, value.ndim > 0 or name in definition.per_item)
    seen = {name: rows(x, bool(sites[name].shape)) for name, x in seen.items()}

    # Conjugacy is tested on displays drawn from the program itself.
    varying = {name: Varying.of(values) for name, values in arguments.items()}
    count = int(np.prod(batch))
    design = Design(np.full(count, set_size), {}, {n: v.index for n, v in varying.items()})
    setup = Setup(replace(world, program=mind.marginal.program, stimulus=()), mind)
    levels = {name: v.levels for name, v in varying.items()}
    probes = make_probes(design, levels, {}, setup.world.sources(example(design)))
    setup = with_integrals(setup, example(design), probes)
    levels_of_detail = [setup.at(level) for level in range(FINEST + 1)]
    affordable = [s for s in levels_of_detail if s.cost(example(design)) <= _AFFORDABLE_TERMS]
    setup = affordable[-1] if affordable else setup
    result = np.asarray(_answer(setup, quantity, set_size, arguments, seen))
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
    if quantity == "d" and len(values) != 2:
        raise ValueError(f"d compares two values, and '{infer}' has more. Ask for its posterior.")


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


@partial(jit, static_argnums=(0, 1, 2))
def _answer(setup: Setup, quantity: str, set_size: int, arguments: Any, seen: Any) -> Array:
    def one(row: Any) -> Array:
        return getattr(setup.mind, quantity)({**row[0], "set_size": set_size}, row[1])

    shapes = {**jax.tree.map(lambda a: np.zeros(a.shape[1:]), arguments), "set_size": set_size}
    return blockwise(one, (arguments, seen), setup.cost(shapes))
