"""Direct simulation of the program: draw displays, and an observer's responses to them."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ..generative.program import Arguments
from ..generative.world import Values, World, size, split
from ..numerics.compiling import jit_for, jit_once
from ..trials.design import Design, Levels
from .route import Group, Integrand, example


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
    integrand: Integrand, design: Design, levels: Levels, rng: np.random.Generator, repeats: int
) -> np.ndarray:
    """Responses before any lapse, [trial, repeat]: numbered from 0, or continuous."""

    def normals(trials: Design) -> np.ndarray:
        count = size(integrand.world.sources(example(trials)))
        return rng.normal(size=(len(trials), repeats, count + 1))

    groups = Group.split(design, normals)
    order = np.argsort(design.set_size, stable=True)
    decide = _decide(len(design) * repeats * integrand.terms(example(design)))
    return np.concatenate([decide(integrand, group, levels) for group in groups])[np.argsort(order)]


@partial(jit_for, static_argnums=0)
def _decide(integrand: Integrand, group: Group, levels: Levels) -> Array:
    world, decision = integrand.world, integrand.decision

    def once(arguments: Arguments, stimuli: Values, z: Array) -> Array:
        seen = world.sense(arguments, stimuli, split(z[1:], world.sources(arguments)))
        variable = decision.variable(arguments, seen)
        noise = integrand.response_noise(arguments, variable)
        return decision.response.decide(variable, decision.thresholds(arguments), noise, z[0])

    def trial(arguments: Arguments, stimuli: Values, normals: Any) -> Array:
        return jax.vmap(partial(once, arguments, stimuli))(normals)

    return group.map(trial, levels, group.extra.shape[1] * integrand.terms(example(group)))
