"""Find out which of a program's continuous latents have a closed-form integral."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..compiling import jit_once
from ..inference.integrals import IMPOSSIBLE
from ..program import Arguments
from .probes import PROBES, TOLERANCE, Probes, gap_between
from .route import Setup


def with_integrals(setup: Setup, arguments: Arguments, probes: Probes) -> Setup:
    """Hand each latent that is not conjugate to quadrature, innermost first."""
    mind, fixed = setup.mind, setup.mind.fixed(dict.fromkeys(setup.world.seen))
    latents = mind.marginal.latents(arguments, fixed)
    trying = tuple(site.name for site, method in latents if method in ("gaussian", "circular"))
    local = [site for site, _ in latents if site.shape]
    if not trying and not local:
        return setup
    moved, coupled = jax.device_get(_conjugacy(setup, arguments["set_size"], trying, probes))
    if np.any(coupled > TOLERANCE):
        raise ValueError(
            f"The items of site '{local[0].name}' are not independent: one item's value affects"
            " another's measurement. Write what they share as a scalar site outside the plate."
        )
    failed = [
        name for name, gap in zip(trying, moved.T, strict=True) if not np.all(gap < TOLERANCE)
    ]
    if not failed:
        return setup
    mind = mind.refined(nonconjugate=mind.marginal.nonconjugate | {failed[-1]})
    return with_integrals(replace(setup, mind=mind), arguments, probes)


@partial(jit_once, static_argnums=(0, 1, 2))
def _conjugacy(
    setup: Setup, set_size: int, trying: tuple[str, ...], probes: Probes
) -> tuple[Array, Array]:
    """How much each trial integral moves with its nodes, and one item's terms with another's."""
    mind = setup.mind

    def one(probe: Probes, number: Array) -> tuple[Array, Array]:
        arguments = {**probe.arguments, "set_size": set_size}
        seen = setup.world.sense(arguments, probe.stimuli, probe.normals)
        fixed = mind.fixed(seen)

        def result(nudges: Array) -> Array:
            named = dict(zip(trying, nudges, strict=True))
            if mind.site(arguments).values:
                return mind.log_joint(arguments, seen, named)
            return mind.marginal.log_density(arguments, fixed, None, named)

        latents = [site for site, _ in mind.marginal.latents(arguments, fixed)]
        items = max(site.shape for site in latents)
        chosen = jnp.arange(items[0]) == number % items[0] if items else True

        def terms(step: Array) -> Array:
            coordinates = {}
            for order, site in enumerate(latents):
                turn = number // (order + 1) + (step * chosen if site.shape else 0)
                values = jnp.array(site.values or (0.2, 0.45, 0.9))
                coordinates[site.name] = values[turn % len(values)]
            return mind.marginal.terms(arguments, fixed, coordinates)

        before, after = jax.vmap(terms)(jnp.arange(2))
        # Rounding error grows with the terms that cancel inside a conjugate integral.
        rounding = 1e-13 * jnp.abs(jnp.where(before > IMPOSSIBLE, before, 0)).sum()
        results = jax.vmap(result)(jnp.eye(len(trying) + 1, len(trying), -1))
        moved = jax.vmap(gap_between, (0, None))(results[1:], results[0]) - rounding
        return moved, gap_between(*jnp.where(chosen, 0.0, jnp.stack([before, after])))

    return jax.vmap(one)(probes, jnp.arange(PROBES))
