"""Direct simulation of the program: draw displays, and an observer's responses to them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..compiling import jit_for, jit_once
from ..design import Design, Levels
from ..noises import normal_cdf
from ..program import Arguments
from ..world import Values, World, size, split
from .responses import perturbed
from .route import Group, Setup, example


def draw_sites(
    world: World, design: Design, levels: Levels, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Run the whole program for trials of one set size, with `design.stimuli` held as given."""
    sites = [site for site in world.program.sites(example(design)).values() if site.family]
    (group,) = Group.split(
        design, lambda _: split(rng.normal(size=(len(design), size(sites))), sites)
    )
    return jax.device_get(_draw_sites(world, group, levels))


@partial(jit_once, static_argnums=0)
def _draw_sites(world: World, group: Group, levels: Levels) -> Values:
    def trial(arguments: Arguments, fixed: Values, normals: Values) -> Values:
        return {name: site["value"] for name, site in world.run(arguments, fixed, normals).items()}

    return group.map(trial, levels)


def decisions(
    setup: Setup, design: Design, levels: Levels, rng: np.random.Generator, repeats: int
) -> np.ndarray:
    """Responses before any lapse, [trial, repeat]: numbered from 0, or continuous."""

    def normals(trials: Design) -> np.ndarray:
        count = size(setup.world.sources(example(trials)))
        return rng.normal(size=(len(trials), repeats, count + 1))

    groups = Group.split(design, normals)
    order = np.argsort(design.set_size, stable=True)
    decide = _decide(len(design) * repeats * setup.terms(example(design)))
    return np.concatenate([decide(setup, group, levels) for group in groups])[np.argsort(order)]


@partial(jit_for, static_argnums=0)
def _decide(setup: Setup, group: Group, levels: Levels) -> Array:
    world, mind = setup.world, setup.mind

    def once(arguments: Arguments, stimuli: Values, z: Array) -> Array:
        seen = world.sense(arguments, stimuli, split(z[1:], world.sources(arguments)))
        variable = mind.variable(arguments, seen)
        if mind.report == "estimate":
            return perturbed(variable, setup.motor_noise(arguments, variable), mind.period, z[0])
        if mind.report != "choice":
            tied = jnp.cumsum(variable == variable.max())
            return jnp.sum(tied <= normal_cdf(z[0]) * tied[-1])
        noisy = variable + z[0] * arguments.get("decision_noise", 0.0)
        thresholds = mind.thresholds(arguments)
        # An exact tie, as when the measurement says nothing and the prior is even, is a coin flip.
        return jnp.sum((noisy > thresholds) | ((noisy == thresholds) & (z[0] > 0)))

    def trial(arguments: Arguments, stimuli: Values, normals: Any) -> Array:
        return jax.vmap(partial(once, arguments, stimuli))(normals)

    return group.map(trial, levels, group.extra.shape[1] * setup.terms(example(group)))
