"""Step 2 integrates the items of a plate side by side, which needs them to be independent."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..generative.densities import OUTSIDE
from ..generative.program import Arguments
from ..generative.world import Values
from ..numerics.compiling import jit_once
from .decision import Decision
from .marginal import Marginal

_TRIALS = 48
_COORDINATES = (0.2, 0.45, 0.9)


def check_items(decision: Decision, set_size: int, arguments: Values, seen: Values) -> None:
    """Refuse a program in which one item's latent moves another item's terms.

    `arguments` and `seen` hold some trials, along a first axis.
    """
    marginal, rows = decision.marginal, np.arange(_TRIALS) % len(jax.tree.leaves(seen)[0])
    arguments, seen = jax.tree.map(lambda a: np.asarray(a)[rows], (dict(arguments), dict(seen)))
    fixed = {name: np.full(_TRIALS, value) for name, value in decision.given} | dict(seen)
    one = {**jax.tree.map(lambda a: a[0], arguments), "set_size": set_size}
    local = [site for site, _ in marginal.latents(one, fixed) if site.shape]
    if local and np.any(_coupling(marginal, set_size, arguments, fixed) > 1e-7):
        raise ValueError(
            f"The items of site '{local[0].name}' are not independent: one item's value affects"
            " another's measurement. Write what they share as a scalar site outside the plate."
        )


@partial(jit_once, static_argnums=(0, 1))
def _coupling(marginal: Marginal, set_size: int, read: Values, fixed: Values) -> Array:
    def one(read: Values, fixed: Values, number: Array) -> Array:
        arguments: Arguments = {**read, "set_size": set_size}
        latents = [site for site, _ in marginal.latents(arguments, fixed)]
        (items,) = max(site.shape for site in latents)
        chosen = jnp.arange(items) == number % items

        def terms(step: Array) -> Array:
            coordinates = {}
            for order, site in enumerate(latents):
                turn = number // (order + 1) + (step * chosen if site.shape else 0)
                values = jnp.array(site.values or _COORDINATES)
                coordinates[site.name] = values[turn % len(values)]
            return marginal.placed(arguments, fixed)(arguments, fixed, coordinates)

        before, after = jnp.maximum(jax.vmap(terms)(jnp.arange(2)), OUTSIDE)
        moved = jnp.abs(after - before) / (1 + jnp.abs(after) + jnp.abs(before))
        return jnp.max(jnp.where(chosen, 0, moved))

    return jax.vmap(one)(read, fixed, jnp.arange(_TRIALS))
