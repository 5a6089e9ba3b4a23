"""Find out from a program which route of Step 3 applies.

Nothing is declared. Each shortcut is an identity, tested on displays from the user's own trials
with parameters spread over their priors, and used only if it holds to rounding error.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp

from ..compiling import jit_once
from ..design import Design, Levels
from ..noises import Circular
from ..program import Arguments, ancestors
from ..world import Values, size
from .conjugacy import with_integrals
from .crossings import Crossings
from .estimates import Estimates
from .evidence import offset
from .items import Items
from .linear import Linear
from .plane import Plane
from .probes import TOLERANCE, Probes, gap_between, make_probes
from .route import Route, Setup, example
from .sobol import Sobol

_NOISES = (dist.Normal, dist.VonMises, Circular)


def choose(
    setup: Setup, design: Design, levels: Levels, spread: Levels
) -> tuple[type[Route], Setup]:
    """The best route for these trials. `spread` has `PROBES` plausible values of each parameter."""
    arguments = example(design)
    set_size, sources = arguments["set_size"], setup.world.sources(arguments)
    probes = make_probes(design, levels, spread, sources)
    setup = with_integrals(setup, arguments, probes)

    world, mind = setup.world, setup.mind
    sites = world.program.sites(arguments)
    measurements = [sites[name] for name in world.measurement]
    hidden = [site for site in sources if site.name not in world.measurement]
    parents = world.program.parents(arguments)
    separate = not ancestors(parents, world.measurement, world.stimulus) & set(world.measurement)
    periods = {site.period for site in measurements}
    plain = separate and len(periods) == 1 and all(s.family in _NOISES for s in measurements)
    if not plain or set(world.known) & set(world.stimulus):
        return Sobol, setup
    setup = replace(setup, period=periods.pop())
    count, exact_noise = size(measurements), not hidden and not world.known
    gamma = (
        [(site.name, site.family) for site in hidden] == [(n, dist.Gamma) for n in world.known]
        and len(hidden) == 1
        and size(hidden) == count
    )
    single = count == 1 and set_size == 1
    itemwise = (
        len(world.stimulus) == len(measurements) == 1
        and (exact_noise or gamma)
        and (single or ("set_size" in world.program.arguments and count == set_size))
        and sites[world.stimulus[0]].shape == measurements[0].shape
    )

    asked = []
    if exact_noise and setup.period is None and mind.report in ("choice", "estimate"):
        asked.append("linear")
    if itemwise and not single and mind.report == "choice":
        asked += ["sum", "max"]
    plated = all(sites[name].shape == (set_size,) for name in world.seen)
    if (
        not itemwise
        and plated
        and mind.report == "choice"
        and "set_size" in world.program.arguments
    ):
        asked.append("summed")
    if itemwise and mind.report == "item" and len(mind.given) == 1:
        asked.append("argmax")
    if itemwise and gamma and mind.report in ("choice", "item"):
        asked.append("shift")
    gaps, typical = jax.device_get(_gaps(setup, set_size, tuple(asked), probes))
    if np.isnan(typical).all():
        raise ValueError(
            "The decision variable is not a number. Check that the program's distributions get"
            " valid arguments (a positive scale, a probability in 0 to 1) under the priors."
        )
    holds = {name for name, gap in gaps.items() if np.all(gap < TOLERANCE)}

    if "linear" in holds:
        return Linear, setup
    pooling = next((name for name in ("max", "sum", "argmax") if name in holds), None)
    noisy = "decision_noise" in arguments
    if pooling or (single and itemwise and mind.report == "choice"):
        pooled = replace(setup, pooling=pooling, unit=_unit(setup, typical) if gamma else 1.0)
        if exact_noise and pooling in (None, "max") and not noisy:
            return Crossings, pooled
        if exact_noise or "shift" in holds:
            return Items, pooled
    if exact_noise and mind.report == "estimate":
        return Estimates if single and itemwise and setup.period is None else Sobol, setup
    if exact_noise and count <= 2 and not noisy:
        return Crossings if single else Plane, setup
    return Sobol, replace(setup, summed="summed" in holds)


def _unit(setup: Setup, typical: np.ndarray) -> float:
    """The size of an item's variable. Items of no precision make a log ratio look far smaller."""
    rule = setup.mind.rule
    if rule is None or rule.arguments.keys() & {"d", "local_d", "log_posterior"}:
        return 1.0
    return float(2 ** np.round(np.log2(np.nanquantile(typical, 0.25))))


@partial(jit_once, static_argnums=(0, 1, 2))
def _gaps(
    setup: Setup, set_size: int, asked: tuple[str, ...], probes: Probes
) -> tuple[dict[str, Array], Array]:
    """How far each asked identity is from holding, and the size of the variable: all [probe]."""

    def one(probe: Probes) -> tuple[dict[str, Array], Array]:
        arguments = {**probe.arguments, "set_size": set_size}
        seen = setup.world.sense(arguments, probe.stimuli, probe.normals)
        variable = setup.mind.variable(arguments, seen)
        gaps, typical = {}, variable
        if "linear" in asked:
            gaps["linear"] = _linear_gap(setup, arguments, probe, variable)
        if "summed" in asked:
            gaps["summed"] = gap_between(variable, setup.mind.summed(arguments, seen))
        if set(asked) - {"linear", "summed"}:
            itemwise, typical = _itemwise_gaps(setup, arguments, probe, seen, variable, asked)
            gaps |= itemwise
        return gaps, jnp.abs(typical).ravel()[0]

    return jax.vmap(one)(probes)


def _linear_gap(setup: Setup, arguments: Arguments, probe: Probes, variable: Array) -> Array:
    """Extrapolate from another display's stimuli, so that one line must serve them all."""
    centre, width = setup.world.noise(arguments, probe.elsewhere)
    seen = setup.world.sense(arguments, probe.stimuli, probe.normals)
    z = (jnp.concatenate([seen[name].ravel() for name in setup.world.measurement]) - centre) / width
    points = centre + width * jnp.eye(len(centre) + 1, len(centre), -1)
    values = jax.vmap(lambda x: setup.variable_at(arguments, x))(points)
    slopes = values[1:] - values[0]
    size = (jnp.abs(slopes).sum() + 1e-3 * jnp.abs(values[0]) + 1e-6) * (1 + jnp.abs(z).sum())
    gap = jnp.abs(values[0] + slopes @ z - variable) / (10 * size)
    if setup.mind.report == "estimate":
        motor = setup.motor_noise(arguments, values)
        gap += jnp.ptp(motor) / (motor.max() + 1e-100)
    return gap


def _itemwise_gaps(
    setup: Setup,
    arguments: Arguments,
    probe: Probes,
    seen: Values,
    variable: Array,
    asked: tuple[str, ...],
) -> tuple[dict[str, Array], Array]:
    """Compare the display with its items shown alone, and those with other parameters."""
    world, set_size = setup.world, arguments["set_size"]
    alone = replace(setup, pooling="argmax" if "argmax" in asked else None)

    def item(own: Any, stimuli: Any, seen: Any, normals: Any) -> tuple[Array, Array, Array]:
        own = {**own, "set_size": 1}
        known = {name: seen[name][None] for name in world.known}
        value = alone.variable_at(own, seen[world.measurement[0]], known)
        noise = jnp.concatenate(world.noise(own, {**stimuli, **known}))
        drawn = [world.sense(own, stimuli, normals)[name].reshape(()) for name in world.known]
        return value, noise, jnp.append(setup.mind.thresholds(own), jnp.log(jnp.array(drawn)))

    def each(values: Any) -> Any:
        return jax.tree.map(lambda a: jnp.broadcast_to(a, (set_size,)), values)

    both = jax.tree.map(lambda *a: jnp.stack(a), each(probe.arguments), each(probe.other))
    rest = each((probe.stimuli, seen, probe.normals))
    values, noises, extras = jax.vmap(jax.vmap(item), (0, None, None, None))(both, *rest)

    known = {name: seen[name] for name in world.known}
    noise = jnp.stack(world.noise(arguments, {**probe.stimuli, **known}), axis=1)
    thresholds = jnp.tile(setup.mind.thresholds(arguments), (set_size, 1))
    whole = jnp.column_stack([thresholds, *(jnp.log(each(value)) for value in known.values())])
    same = gap_between(noises[0], noise) + gap_between(extras[0], whole)
    shift = values[1] - values[0]
    gaps = {
        "sum": lambda: same + gap_between(variable, logsumexp(values[0]) - np.log(set_size)),
        "max": lambda: same + gap_between(variable, values[0].max()),
        "argmax": lambda: same + gap_between(variable - variable[0], values[0] - values[0, 0]),
        "shift": lambda: (
            gap_between(noises[0], noises[1]) + _shift_gap(alone, both, shift, values[0])
        ),
    }
    return {name: gaps[name]() for name in asked if name in gaps}, values[0]


def _shift_gap(setup: Setup, both: Values, shift: Array, value: Array) -> Array:
    """Whether other arguments move the variable by the same amount whatever is seen."""
    offsets = jax.vmap(jax.vmap(lambda own: offset(setup, {**own, "set_size": 1})))(both)
    return gap_between(value + shift, value + offsets[1] - offsets[0])
