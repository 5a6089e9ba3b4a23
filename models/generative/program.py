"""Step 1: run a generative program with chosen values at its sites, and describe those sites."""

import inspect
import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.ops.provenance import eval_provenance

from ..numerics.compiling import own_handlers
from .noises import period_of
from .settings import signature

Arguments = Mapping[str, Any]
"""One trial's parameters and columns, each [] or [item], and `set_size`, a Python int."""

Trace = dict[str, dict[str, Any]]

MIXTURES = (dist.MixtureSameFamily, dist.MixtureGeneral)

_NODES = ("sample", "deterministic")
_EDITIONS = itertools.count()


@dataclass(frozen=True)
class Site:
    """What is known of a node of the generative model before any number is computed."""

    name: str
    shape: tuple[int, ...]
    family: type | None = None
    """The distribution's class; None at a deterministic site."""
    values: tuple[int, ...] | None = None
    """The values of a finite discrete site."""
    period: float | None = None
    """The period of a von Mises site, or the length of a uniform site's fixed interval."""
    discrete: bool = False
    multivariate: bool = False
    circular: bool = False
    """Whether it is von Mises, or a mixture that has a von Mises part."""
    middle: float = 0.0
    """The middle of its range or of its distribution, if that is a fixed number."""
    components: int = 0
    """How many alternatives a continuous site's distribution chooses among, as a mixture does."""
    flat: bool = False
    """Whether its density is flat without bounds, so that it cannot be drawn from."""
    atoms: bool = False
    """Whether a continuous site has point masses."""


@dataclass(frozen=True)
class Program:
    """A function with its fixed settings. Hashable, so that equal models share compiled code."""

    function: Callable[..., Any]
    settings: tuple[tuple[str, Hashable], ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()
    """Pairs (argument, the name that supplies it), for beliefs that differ from the truth."""
    edition: int | None = None
    """Tells uses of a user's function apart, since the variables that it reads may have changed."""

    def __post_init__(self) -> None:
        if self.edition is None and not is_packaged(self.function):
            object.__setattr__(self, "edition", next(_EDITIONS))

    @property
    def arguments(self) -> dict[str, bool]:
        """The names this function reads, and whether each is required."""
        fixed, source = dict(self.settings), dict(self.renamed)
        return {
            source.get(name, name): parameter.default is parameter.empty
            for name, parameter in _parameters(self.function).items()
            if name not in fixed
        }

    def __call__(self, arguments: Arguments) -> Any:
        available = {**arguments, **dict(self.settings)}
        available |= {name: arguments[source] for name, source in self.renamed}
        wanted = _parameters(self.function)
        return self.function(**{name: available[name] for name in wanted if name in available})

    def run(self, arguments: Arguments, choose: Callable[[str, Any], Any]) -> Trace:
        """Trace the program, asking `choose(name, distribution)` for each site's value.

        At a deterministic site the distribution is None, and answering None keeps its value.
        """

        def substitute(site: dict[str, Any]) -> Any:
            if site["type"] not in _NODES:
                return None
            if site.get("is_observed"):
                raise ValueError(
                    f"Site '{site['name']}' has obs= or is a factor. A generative model only draws"
                    " values: remove it. The measurement is filled in for you."
                )
            return choose(site["name"], site.get("fn"))

        trace = handlers.trace(handlers.substitute(self, substitute_fn=substitute))
        # Values are abstract here, so NumPyro's checks could only slow the tracing down.
        with own_handlers():
            sites = trace.get_trace(arguments)
        return {name: site for name, site in sites.items() if site["type"] in _NODES}

    def sites(self, arguments: Arguments) -> dict[str, Site]:
        """The program's sites in order, for arguments of these shapes."""
        return _describe(self, *shapes_of(self, arguments))

    def parents(self, arguments: Arguments) -> dict[str, frozenset[str]]:
        """The sites and arguments that each site reads directly."""
        return _parents(self, *shapes_of(self, arguments))


def is_packaged(part: Any) -> bool:
    """Whether a function or class is the package's own."""
    part = getattr(part, "rule", part)
    return str(getattr(part, "__module__", None)).startswith("observerzoo.models.")


def elementary(distribution: Any) -> Any:
    """A distribution without the wrappers that plates, masks and `to_event` put around it."""
    wrappers = dist.ExpandedDistribution | dist.Independent | dist.MaskedDistribution
    while isinstance(distribution, wrappers):
        if getattr(distribution, "_mask", None) is False:
            shapes = distribution.batch_shape, distribution.event_shape
            return dist.ImproperUniform(distribution.support, *shapes)
        distribution = distribution.base_dist
    return distribution


def weight_of(site: dict[str, Any]) -> Any:
    """The power to which `handlers.scale` and masks raise a site's density; None for 1."""
    weight, distribution = site["scale"], site["fn"]
    while distribution is not None:
        if not isinstance(mask := getattr(distribution, "_mask", True), bool):
            weight = 1.0 * mask * (1.0 if weight is None else weight)
        distribution = getattr(distribution, "base_dist", None)
    return weight


def is_transformed(distribution: Any) -> bool:
    """Whether its density is its base's, carried through transforms that have inverses."""
    return type(distribution).log_prob is dist.TransformedDistribution.log_prob


def parts_of(distribution: Any) -> list[Any]:
    """The components of a mixture, or else the distribution itself."""
    distribution = elementary(distribution)
    if isinstance(distribution, dist.MixtureSameFamily):
        return parts_of(distribution.component_distribution)
    if isinstance(distribution, dist.MixtureGeneral):
        return [part for whole in distribution.component_distributions for part in parts_of(whole)]
    return [distribution]


def finite_support(distribution: Any) -> tuple[int, ...] | None:
    """Every value of a discrete distribution with fixed bounds; None for any other."""
    support = distribution.support
    if isinstance(support, type(dist.constraints.boolean)):
        return (0, 1)
    if isinstance(support, dist.constraints.integer_interval):
        bounds = _fixed_bounds(support)
        return None if bounds is None else tuple(range(int(bounds[0]), int(bounds[1]) + 1))
    return None


def _fixed_bounds(support: Any) -> tuple[float, float] | None:
    bounds: Any = getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)
    if any(bound is None or isinstance(bound, jax.core.Tracer) for bound in bounds):
        return None
    return float(np.min(bounds[0])), float(np.max(bounds[1]))


def placeholder(distribution: Any) -> Array:
    """Some value of the right shape and type, for a site whose value does not matter."""
    if isinstance(base := elementary(distribution), dist.Delta):
        return jnp.broadcast_to(base.v, distribution.shape())
    discrete = distribution.support.is_discrete
    value = jnp.zeros(distribution.shape(), int if discrete else float)
    return value if discrete else distribution.support.feasible_like(value)


def any_value(_: str, distribution: Any) -> Array | None:
    """A `choose` for `Program.run` when no value matters."""
    return None if distribution is None else placeholder(distribution)


@lru_cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = signature(function).parameters
    return {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def shapes_of(program: Program, arguments: Arguments) -> tuple[int, Shapes]:
    """The set size, and the shape of each argument that the program reads."""
    read = (program.arguments.keys() & arguments.keys()) - {"set_size"}
    shapes = ((name, jnp.shape(arguments[name])) for name in read)
    return arguments["set_size"], tuple(sorted(shapes))


def abstract(shapes: Shapes) -> dict[str, jax.ShapeDtypeStruct]:
    return {name: jax.ShapeDtypeStruct(shape, jnp.result_type(float)) for name, shape in shapes}


@lru_cache(maxsize=512)
def _describe(program: Program, set_size: int, shapes: Shapes) -> dict[str, Site]:
    sites: dict[str, Site] = {}

    def record(arguments: Arguments) -> None:
        trace = program.run({**arguments, "set_size": set_size}, any_value)
        sites.update({name: _site(name, site) for name, site in trace.items()})

    try:
        jax.eval_shape(record, abstract(shapes))
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError,
            jax.errors.TracerIntegerConversionError) as error:  # fmt: skip
        raise ValueError(
            "The program uses a random value or a parameter in a"
            " Python `if`, a list index or a NumPy call. Write jnp.where(condition, a, b),"
            " jnp.array(values)[index] and jax.numpy functions instead."
        ) from error
    return sites


def _site(name: str, site: dict[str, Any]) -> Site:
    shape = jnp.shape(site["value"])
    if site["type"] != "sample":
        return Site(name, shape)
    base = inner = elementary(site["fn"])
    while is_transformed(inner):
        inner = elementary(inner.base_dist)
    periods = [period for part in parts_of(base) if (period := period_of(part))]
    period, middle, discrete = periods[0] if periods else None, 0.0, base.support.is_discrete
    if not discrete and not periods and (bounds := _fixed_bounds(base.support)):
        middle = sum(bounds) / 2
        period = bounds[1] - bounds[0] if isinstance(base, dist.Uniform) else None
    elif not periods and isinstance(location := getattr(base, "loc", None), int | float):
        middle = float(location)
    steps = () if discrete else finite_support(inner) or ()
    return Site(
        name,
        shape,
        type(base),
        finite_support(base),
        period,
        discrete,
        multivariate=base.event_dim > 0,
        circular=bool(periods),
        middle=middle,
        components=0 if discrete else len(steps) or getattr(inner, "mixture_size", 0),
        flat=isinstance(inner, dist.ImproperUniform),
        atoms=not discrete
        and any(isinstance(p, dist.Delta) or p.support.is_discrete for p in parts_of(inner)),
    )


@lru_cache(maxsize=512)
def _parents(program: Program, set_size: int, shapes: Shapes) -> dict[str, frozenset[str]]:
    sites = _describe(program, set_size, shapes)

    def own_terms(**inputs: Array) -> dict[str, Any]:
        arguments = {name: inputs[f"argument {name}"] for name, _ in shapes}
        terms: dict[str, Any] = {}

        class Cut(handlers.Messenger):
            """Note what each site was computed from, then hand its children a fresh input."""

            def process_message(self, site: dict[str, Any]) -> None:
                if (name := site["name"]) not in sites:
                    return
                if site["type"] == "deterministic":
                    terms[name] = jnp.asarray(site["value"])
                    site["value"] = inputs[name].astype(terms[name].dtype)
                else:
                    site["value"] = inputs[name].astype(int if sites[name].discrete else float)
                    terms[name] = jax.tree.leaves(site["fn"]) + _density(site)

        with own_handlers():
            Cut(program)({**arguments, "set_size": set_size})
        return terms

    inputs = {f"argument {name}": value for name, value in abstract(shapes).items()}
    inputs |= abstract(tuple((name, site.shape) for name, site in sites.items()))
    found = eval_provenance(own_terms, **inputs)
    return {name: frozenset().union(*jax.tree.leaves(found[name])) - {name} for name in sites}


def _density(site: dict[str, Any]) -> list[Array]:
    try:
        return [site["fn"].log_prob(site["value"])]
    except NotImplementedError as error:
        raise ValueError(
            f"The distribution of site '{site['name']}' has no density. Draw from one that has, and"
            " transform the value with numpyro.deterministic."
        ) from error


def ancestors(
    parents: Mapping[str, frozenset[str]], names: tuple[str, ...], stop: tuple[str, ...] = ()
) -> set[str]:
    """Everything that `names` depend on, looking no further back than the sites in `stop`."""
    found = set(names)
    for name in reversed(list(parents)):
        if name in found and name not in stop:
            found |= parents[name]
    return found - set(names)
