"""A researcher's own NumPyro model, built on a `likelihood`, as the experimenter's model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import potential_energy

from ...models import Likelihood, Responses, compiling, design, parameters
from .experimenter import Experimenter, Values
from .sizes import check_unknowns
from .variables import AXIS, Variable

_PROBES = 250
_FEW_UNKNOWNS = 12
_MOST_SHOWN = 24
"""A site with more entries than this is left out of the short summary."""
_NO_LATENT = "No latent of the NumPyro model reaches the likelihood. Pass one to it."
_EXAMPLE = 'numpyro.sample("response", likelihood(...), obs=likelihood.responses)'

Sites = dict[str, dict[str, Any]]


@compiling.pytree
class Latents:
    """The program's latent sites as one unconstrained vector."""

    program: Callable[[], Any] = compiling.static()
    site: str = compiling.static()
    """The one that holds the responses."""
    unravel: Callable[[Array], Any] = compiling.static()
    size: int = compiling.static()
    first: dict[str, Any]
    """For each free parameter, one entry of its array for each of its levels."""
    offsets = 0

    def run(self, y: Array) -> tuple[Sites, dict[str, Array], Array]:
        """The sites, every entry of each parameter, and the log density without the responses."""
        inner = handlers.trace(self.program)
        with numpyro.validation_enabled(False):
            energy = potential_energy(
                handlers.block(inner, hide=[self.site]), (), {}, self.unravel(y)
            )
        responses = inner.trace[self.site]["fn"]
        return inner.trace, responses.likelihood.indexed(responses.parameters)[1], -energy

    def __call__(self, y: Array) -> Values:
        sites, entries, log_prior = self.run(y)
        levels = {name: entries[name][first] for name, first in self.first.items()}
        for name, values in levels.items():
            allowed = sites[self.site]["fn"].likelihood.parameters[name].allows(values)
            log_prior += jnp.where((allowed | jnp.isnan(values)).all(), 0, -jnp.inf)
        stated = {n: s["fn"].log_prob(s["value"]).sum() for n, s in _latent(sites).items()}
        shown = {n: jnp.asarray(s["value"], float) for n, s in sites.items() if _is_reported(s)}
        return Values(levels, (shown, levels), stated, log_prior)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from the prior: [count, unknown]."""
        seeds = rng.integers(2**31, size=count)
        y = compiling.in_batches(partial(_draw, self.program), seeds, _PROBES)[0]
        return np.nan_to_num(y, posinf=30, neginf=-30)


def _latent(sites: Sites) -> Sites:
    return {n: s for n, s in sites.items() if s["type"] == "sample" and not s["is_observed"]}


def _is_reported(site: dict[str, Any]) -> bool:
    return site["type"] == "deterministic" or site["type"] == "sample" and not site["is_observed"]


def _unconstrained(sites: Sites) -> dict[str, Array]:
    return {n: biject_to(s["fn"].support).inv(s["value"]) for n, s in _latent(sites).items()}


@partial(compiling.jit_once, static_argnums=0)
def _draw(program: Callable[[], Any], seeds: Array) -> tuple[Array, Array]:
    """The unknowns, and the arguments of their distributions."""

    def one(seed: Array) -> tuple[Array, Array]:
        with numpyro.validation_enabled(False):
            sites = handlers.trace(handlers.seed(program, jax.random.key(seed))).get_trace()
        arguments = [jax.tree.leaves(site["fn"]) for site in _latent(sites).values()]
        return ravel_pytree(_unconstrained(sites))[0], ravel_pytree(arguments)[0]

    return jax.vmap(one)(seeds)


@compiling.jit_once
def _entries(latents: Latents, y: Array) -> dict[str, Array]:
    return jax.vmap(lambda own: latents.run(own)[1])(y)


class OwnProgram(Experimenter):
    """Its latent sites are the unknowns, and what it passes to the likelihood are the parameters.

    Trials whose parameter is the same in every draw from the prior share their work, as those of
    one condition do.
    """

    likelihood: Likelihood

    @compiling.in_double
    def __init__(self, program: Callable[[], Any]) -> None:
        try:
            sites = handlers.trace(handlers.seed(program, 0)).get_trace()
        except NotImplementedError:
            raise ValueError(
                "Every prior must be one that can be drawn from. Make it proper."
            ) from None
        name = _response_site(sites)
        y, unravel = ravel_pytree(_unconstrained(sites))
        if not len(y):
            raise ValueError(_NO_LATENT)
        check_unknowns(len(y), "This NumPyro model has")
        self.likelihood, self.conditions = sites[name]["fn"].likelihood, []
        self.priors = {n: parameters.describe(site["fn"]) for n, site in _latent(sites).items()}
        self._names = [n for n, site in sites.items() if _is_reported(site)]
        self._places = self.likelihood.indexed(sites[name]["fn"].parameters)[0]
        self.unknowns = Latents(program, name, unravel, len(y), {})
        self._probes, arguments = jax.device_get(_draw(program, np.arange(_PROBES)))
        # Where one latent sets the spread of others, the highest density is in a funnel's neck.
        self.has_modes = len(y) <= _FEW_UNKNOWNS and not np.ptp(arguments, axis=0).any()
        self._share()

    def _at(self, y: np.ndarray) -> dict[str, np.ndarray]:
        bare = replace(self.unknowns, first={})
        return compiling.in_batches(partial(_entries, bare), y, _PROBES)

    def _share(self) -> None:
        self.index, self.fixed, self._level, first = {}, {}, {}, {}
        for name, values in self._at(self._probes).items():
            parameter = self.likelihood.parameters[name]
            wrong = ~parameter.allows(values) & np.isfinite(values)
            if wrong.any(1).mean() > 0.05:
                with_priors = (
                    f"Under its priors, the NumPyro model makes {name} {values[wrong][0]:.3g}"
                )
                raise ValueError(f"{with_priors}, but {name} is {parameter.domain}. Constrain it.")
            own, self._level[name] = design.distinct_rows(list(np.nan_to_num(values, nan=-1e300)))
            self.index[name] = self._level[name][self._places[name]]
            if np.array_equal(values, np.broadcast_to(values[0], values.shape), equal_nan=True):
                self.fixed[name] = values[0, own]
            else:
                first[name] = own
        if not first:
            raise ValueError(_NO_LATENT)
        self.unknowns = replace(self.unknowns, first=first)
        vars(self).pop("_on_device", None)

    def confirm(self, y: np.ndarray) -> bool:
        y = y.reshape(-1, y.shape[-1])
        levels, wrong = {**self.fixed, **self.levels(y)}, np.zeros(len(y), bool)
        for name, values in self._at(y).items():
            shared = levels[name][..., self._level[name]]
            wrong |= ~np.isclose(values, shared, 1e-9, 0, equal_nan=True).all(1)
        if wrong.any():
            self._probes = np.vstack([self._probes, y[wrong][:_PROBES]])
            self._share()
        return not wrong.any()

    def levels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return self.constrain(y).parts[1]

    def variables(self, y: np.ndarray) -> dict[str, Variable]:
        shown, found = self.constrain(y).parts[0], {}
        for name in self._names:
            shape = shown[name].shape[y.ndim - 1 :]
            axes = {f"{name}{AXIS}{axis}": np.arange(size) for axis, size in enumerate(shape)}
            if shape or np.ptp(shown[name]):
                level = "group" if np.prod(shape) <= _MOST_SHOWN else "offset"
                found[name] = Variable(shown[name], axes, level)
        return found


def _response_site(sites: Sites) -> str:
    """Refuse a model that this package's checks would not describe."""

    def is_ours(fn: Any) -> bool:
        return (
            isinstance(fn, Responses) or fn is not None and is_ours(getattr(fn, "base_dist", None))
        )

    names = [name for name, site in sites.items() if is_ours(site.get("fn"))]
    if len(names) != 1:
        raise ValueError(
            f"The NumPyro model uses a likelihood at {len(names)} sites. It needs exactly one, as"
            f" in {_EXAMPLE}. For several tasks, take the likelihood of a models.Joint."
        )
    site = sites[names[0]]
    plain = isinstance(site["fn"], Responses) and site["scale"] is None and site["is_observed"]
    if not plain or not np.allclose(site["value"], site["fn"].likelihood.responses, 1e-6, 0):
        raise ValueError(f"Write the site as {_EXAMPLE}, with no mask, scale or further plate.")
    for name in (n for n, one in _latent(sites).items() if one["fn"].support.is_discrete):
        raise ValueError(f"The latent '{name}' is discrete, and NUTS needs gradients. Sum it out.")
    return names[0]
