"""Find out from a program which route of Step 3 applies.

Nothing is declared. What the traced program can show is proved. Every other shortcut is an
identity, tested on each kind of the user's trials, at the parameter values in use and at others
from their priors, and used only if it holds to rounding error.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp

from ..generative.noises import Circular
from ..generative.program import Arguments, Site, ancestors
from ..generative.world import Values, size
from ..numerics.compiling import in_batches, jit_once
from ..trials.design import Design, Levels
from . import symmetries
from .counts import Counts
from .crossings import Crossings
from .estimates import Estimates, TabulatedEstimates
from .evidence import offset
from .items import Items
from .lattice import Lattice
from .linear import Linear
from .plane import Plane
from .probes import PROBES, TOLERANCE, Probes, gap_between, make_probes
from .route import Integrand, Route, example
from .sobol import Sobol
from .symmetries import Symmetry

_NOISES = (dist.Normal, dist.VonMises, Circular)
_QUADRATURE_TOLERANCE = 5e-5
_MOST_WIDTHS = 400
"""How many noise widths the stimuli may span, for their trials to share one grid."""


class _Findings(NamedTuple):
    """What the probes showed. Every array starts with the axis [probe]."""

    gaps: dict[str, Any]
    """How far each identity is from holding."""
    variable: Any
    thresholds: Any
    typical: Any
    """The size of the variable, or of one item's."""
    noise: Any
    """The first measurement's centre and width."""


def choose(
    integrand: Integrand, design: Design, columns: Levels, in_use: Levels, spread: Levels
) -> tuple[type[Route], Integrand, Symmetry]:
    """The best route for these trials.

    `in_use` has the values of the parameters that are known, and `spread` plausible ones of all.
    """
    arguments, world, decision = example(design), integrand.world, integrand.decision
    set_size, sources = arguments["set_size"], world.sources(arguments)
    sites = world.program.sites(arguments)
    measurements = [sites[name] for name in world.measurement]
    hidden = [site for site in sources if site.name not in world.measurement]
    parents = world.program.parents(arguments)
    separate = not ancestors(parents, world.measurement, world.stimulus) & set(world.measurement)
    periods = {site.period for site in measurements}
    plain = separate and len(periods) == 1 and all(s.family in _NOISES for s in measurements)
    plain &= not set(world.known) & set(world.stimulus)
    general = _for_any_noise(integrand, arguments, sources)
    plated = all(sites[name].shape == (set_size,) for name in world.seen)
    summable = plated and "set_size" in world.program.arguments and decision.response.by_criteria
    if not plain and not (summable and decision.derived and general is Sobol):
        return general, integrand, Symmetry()
    integrand = replace(integrand, period=periods.pop() if plain else None)
    count, exact_noise = size(measurements), plain and not hidden and not world.known
    gamma = (
        plain
        and [(site.name, site.family) for site in hidden] == [(n, dist.Gamma) for n in world.known]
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
    if exact_noise and integrand.period is None and not decision.response.by_scores:
        seen = {site.name: np.zeros(site.shape) for site in measurements}
        asked += ["linear"] * decision.is_polynomial(arguments, seen)
    if itemwise and not single and decision.response.by_criteria:
        asked += ["sum", "max"]
    if summable and not itemwise:
        asked.append("summed")
    if itemwise and decision.response.names_an_item and len(decision.given) == 1:
        asked.append("argmax")
    if itemwise and gamma and (decision.response.by_criteria or decision.response.names_an_item):
        asked.append("shift")

    probes = make_probes(design, {**columns, **in_use}, spread, sources)
    ask = partial(in_batches, partial(_findings, integrand, set_size, tuple(asked)), size=PROBES)
    found = ask(probes)
    if np.isnan(found.variable).all():
        raise ValueError(
            "The decision variable is not a number. Check that the program's distributions get"
            " valid arguments (a positive scale, a probability in 0 to 1) under the priors."
        )
    tolerance = _QUADRATURE_TOLERANCE if integrand.has_quadrature(arguments) else TOLERANCE
    if "linear" in asked and np.all(found.gaps["linear"] < tolerance):
        return Linear, integrand, Symmetry()
    unit = _unit(integrand, found.typical)

    def unchanged(moved: Probes) -> bool:
        after = ask(moved)
        pairs = (after.variable, found.variable), (after.thresholds, found.thresholds)
        return all(np.allclose(a, b, 10 * tolerance, 10 * tolerance * unit) for a, b in pairs)

    symmetry = Symmetry()
    if set_size > 1 and not decision.response.continuous:
        symmetry = symmetries.find(world, design, columns, integrand.period, probes, unchanged)
        if symmetry.moved or symmetry.mirrored:
            found = ask(symmetry.on_probes(probes, world))

    holds = {name for name, gap in found.gaps.items() if np.all(gap < tolerance)}

    if unit < 1e-2:
        # Any average of very small numbers is also the log of their mean exponential.
        holds -= {"sum", "summed"}
    if (
        exact_noise
        and decision.response.by_criteria
        and np.any(found.variable == found.thresholds.T)
    ):
        # Pooling would toss a coin for each item, where the observer tosses one.
        holds -= {"sum", "max"}

    pooling = next((name for name in ("max", "sum", "argmax") if name in holds), None)
    noisy = "decision_noise" in arguments
    alone = single and itemwise and decision.response.by_criteria
    shared_grid = (
        not (single and plain) or len(in_use) < len(spread) or _widths(found.noise) < _MOST_WIDTHS
    )
    if (pooling or alone) and shared_grid:
        pooled = replace(integrand, pooling=pooling)
        if exact_noise and pooling in (None, "max") and not noisy:
            return Crossings, pooled, symmetry
        if exact_noise or "shift" in holds:
            return Items, replace(pooled, unit=1.0 if pooling == "sum" else unit), symmetry
    if exact_noise and single and shared_grid:
        if decision.response.continuous and itemwise and integrand.period is None:
            return TabulatedEstimates, integrand, symmetry
        if not decision.response.continuous and not noisy:
            return Crossings, integrand, symmetry
    # A posterior mean, or a log posterior ratio, has no jump if the noise is Gaussian.
    smooth = (
        decision.rule is None and decision.readout == "mean" and not decision.response.by_scores
    )
    on_line = integrand.period is None and decision.period is None
    on_lattice = smooth and on_line and exact_noise and count == 2 and Lattice.suits(design)
    return general, replace(integrand, summed="summed" in holds, on_lattice=on_lattice), symmetry


def _for_any_noise(integrand: Integrand, arguments: Arguments, sources: list[Site]) -> type[Route]:
    """Routes that take each trial by itself, and need only the noise's quantiles."""
    if Counts.suits(sources):
        return Counts
    if any(site.discrete or site.components or site.multivariate for site in sources):
        return Sobol
    if integrand.decision.response.continuous:
        return Estimates if size(sources) == 1 else Sobol
    # Quadrature across lines needs many of them where the noise has corners, too many to afford
    # with quadrature in Step 2 as well.
    cheap = not integrand.has_quadrature(arguments)
    most = 2 if cheap or all(site.family in _NOISES for site in sources) else 1
    return Plane if size(sources) <= most and "decision_noise" not in arguments else Sobol


def _unit(integrand: Integrand, typical: np.ndarray) -> float:
    """The size of the variable. Items of no precision make a log ratio look far smaller."""
    sizes = typical[typical > 0]
    if integrand.in_log_odds or not len(sizes):
        return 1.0
    return float(2 ** np.round(np.log2(np.quantile(sizes, 0.25))))


def _widths(noise: np.ndarray) -> float:
    """How many of the narrowest noise's widths the stimuli span, on a grid's own axis."""
    centre, width = noise[: len(noise) // 2].T
    unit = np.min(np.abs(centre) + width) if np.ptp(width) else 1e3 * np.abs(centre).max() + width
    with np.errstate(all="ignore"):
        return np.ptp(np.arcsinh(centre / unit)) / np.min(width / np.hypot(unit, centre))


@partial(jit_once, static_argnums=(0, 1, 2))
def _findings(
    integrand: Integrand, set_size: int, asked: tuple[str, ...], probes: Probes
) -> _Findings:
    def one(probe: Probes) -> _Findings:
        arguments = {**probe.arguments, "set_size": set_size}
        seen = integrand.world.sense(arguments, probe.stimuli, probe.normals)
        variable = integrand.decision.variable(arguments, seen)
        gaps, typical = {}, variable
        if "linear" in asked:
            gaps["linear"] = _linear_gap(integrand, arguments, probe, variable)
        if "summed" in asked:
            gaps["summed"] = gap_between(variable, integrand.decision.summed(arguments, seen))
        if set(asked) - {"linear", "summed"}:
            itemwise, typical = _itemwise_gaps(integrand, arguments, probe, seen, variable, asked)
            gaps |= itemwise
        noise = None
        if (
            integrand.world.program.sites(arguments)[integrand.world.measurement[0]].family
            in _NOISES
        ):
            noise = jnp.stack(
                replace(integrand.world, measurement=integrand.world.measurement[:1]).noise(
                    arguments, probe.stimuli
                )
            )[:, 0]
        thresholds = integrand.decision.thresholds(arguments)
        return _Findings(gaps, variable, thresholds, jnp.abs(typical).max(), noise)

    return jax.vmap(one)(probes)


def _linear_gap(
    integrand: Integrand, arguments: Arguments, probe: Probes, variable: Array
) -> Array:
    """Extrapolate from another display's stimuli, so that one line must serve them all."""
    centre, width = integrand.world.noise(arguments, probe.elsewhere)
    seen = integrand.world.sense(arguments, probe.stimuli, probe.normals)
    z = (
        jnp.concatenate([seen[name].ravel() for name in integrand.world.measurement]) - centre
    ) / width
    points = centre + width * jnp.eye(len(centre) + 1, len(centre), -1)
    values = jax.vmap(lambda x: integrand.variable_at(arguments, x))(points)
    slopes = values[1:] - values[0]
    least = 1e-6 if integrand.in_log_odds else 1e-300
    size = (jnp.abs(slopes).sum() + 1e-7 * jnp.abs(values[0]) + least) * (1 + jnp.abs(z).sum())
    gap = jnp.abs(values[0] + slopes @ z - variable) / (10 * size)
    if integrand.decision.response.continuous:
        motor = integrand.motor_noise(arguments, values)
        gap += jnp.ptp(motor) / (motor.max() + 1e-100)
    return gap


def _itemwise_gaps(
    integrand: Integrand,
    arguments: Arguments,
    probe: Probes,
    seen: Values,
    variable: Array,
    asked: tuple[str, ...],
) -> tuple[dict[str, Array], Array]:
    """Compare the display with its items shown alone, and those with other parameters."""
    world, set_size = integrand.world, arguments["set_size"]
    alone = replace(integrand, pooling="argmax" if "argmax" in asked else None)

    def item(own: Any, stimuli: Any, seen: Any, normals: Any) -> tuple[Array, Array, Array]:
        own = {**own, "set_size": 1}
        known = {name: seen[name][None] for name in world.known}
        value = alone.variable_at(own, seen[world.measurement[0]], known)
        noise = jnp.concatenate(world.noise(own, {**stimuli, **known}))
        drawn = [world.sense(own, stimuli, normals)[name].reshape(()) for name in world.known]
        return value, noise, jnp.append(integrand.decision.thresholds(own), jnp.array(drawn))

    def each(values: Any) -> Any:
        return jax.tree.map(lambda a: jnp.broadcast_to(a, (set_size,)), values)

    both = jax.tree.map(lambda *a: jnp.stack(a), each(probe.arguments), each(probe.other))
    rest = each((probe.stimuli, seen, probe.normals))
    values, noises, extras = jax.vmap(jax.vmap(item), (0, None, None, None))(both, *rest)

    known = {name: seen[name] for name in world.known}
    noise = jnp.stack(world.noise(arguments, {**probe.stimuli, **known}), axis=1)
    thresholds = jnp.tile(integrand.decision.thresholds(arguments), (set_size, 1))
    whole = jnp.column_stack([thresholds, *(each(value) for value in known.values())])
    unit = 1.0 if integrand.in_log_odds else 1e-3 * jnp.abs(values).max()

    def noise_gap(a: Array, b: Array) -> Array:
        """Of centres and widths [item, 2], in widths."""
        return jnp.max(jnp.abs(a - b) / (b[:, 1:] + 1e-7 * jnp.abs(b)))

    same = noise_gap(noises[0], noise) + gap_between(extras[0], whole, 0.0)
    shift = values[1] - values[0]
    gaps = {
        "sum": lambda: same + gap_between(variable, logsumexp(values[0]) - np.log(set_size)),
        "max": lambda: same + gap_between(variable, values[0].max(), unit),
        "argmax": lambda: same + gap_between(variable - variable[0], values[0] - values[0, 0]),
        "shift": lambda: (
            noise_gap(noises[0], noises[1]) + _shift_gap(alone, both, shift, values[0], unit)
        ),
    }
    return {name: gaps[name]() for name in asked if name in gaps}, values[0, 0]


def _shift_gap(integrand: Integrand, both: Values, shift: Array, value: Array, unit: Any) -> Array:
    """Whether other arguments move the variable by the same amount whatever is seen."""
    offsets = jax.vmap(jax.vmap(lambda own: offset(integrand, {**own, "set_size": 1})))(both)
    return gap_between(value + shift, value + offsets[1] - offsets[0], unit)
