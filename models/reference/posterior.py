"""The posterior over one site for one measurement, by brute force.

Discrete latents are enumerated, and up to two continuous ones are put on grids. Anything else is
importance sampling from the prior. The items of a plate are integrated side by side.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .grids import grid
from .running import Kind, Runner, Values

_MOST_GRIDS = 2
_NODES_OF_A_GRID, _PRIOR_DRAWS = 150, 12
_SHARED_DRAWS, _ITEM_DRAWS = 4096, 64


class Posterior(NamedTuple):
    """The reference's posterior over the inferred site, on a grid or as weighted draws."""

    values: np.ndarray
    """[node]"""
    chance: np.ndarray
    """[node]: sums to 1."""
    log_density: np.ndarray | None
    """[node], up to a constant; None after importance sampling."""
    sampling_error: float
    """One over the root of the effective number of draws; 0 on a grid."""

    def mean_and_sd(self, period: float | None = None) -> tuple[float, float]:
        """On a circle, the mean vector's direction, and √(−2 log R) in the same units."""
        if period is None:
            mean = self.chance @ self.values
            return mean, np.sqrt(self.chance @ (self.values - mean) ** 2)
        log_vector = np.log(self.chance @ np.exp(2j * np.pi * self.values / period))
        unit = period / (2 * np.pi)
        return unit * log_vector.imag, unit * np.sqrt(max(-2 * log_vector.real, 0))


class _Step(NamedTuple):
    """Some latents that are summed or integrated out together, and how."""

    names: tuple[str, ...]
    how: str
    """"enumerate", "grid" or "draw"."""
    per_item: bool


def _steps(kinds: Mapping[str, Kind], fixed: Values, infer: str) -> list[_Step] | None:
    """Outermost first; None if neither grids nor draws from the prior can do it."""
    latents = [infer, *(n for n, k in kinds.items() if n not in (*fixed, infer) and not k.point)]
    latents.sort(key=lambda name: bool(kinds[name].shape))
    continuous = [name for name in latents if kinds[name].values is None]
    if len(continuous) <= _MOST_GRIDS and not any(
        kinds[n].atoms or kinds[n].point for n in latents
    ):
        return [
            _Step((n,), "grid" if n in continuous else "enumerate", bool(kinds[n].shape))
            for n in latents
        ]
    if any(kinds[name].flat for name in latents):
        return None
    steps = [] if infer in continuous else [_Step((latents.pop(0),), "enumerate", False)]
    for per_item in (False, True):
        names = tuple(name for name in latents if bool(kinds[name].shape) == per_item)
        steps += [_Step(names, "draw", per_item)] * bool(names)
    return steps


def _count(step: _Step, kinds: Mapping[str, Kind], steps: list[_Step]) -> int:
    if step.how == "draw":
        nested = step.per_item and any(s.how == "draw" and not s.per_item for s in steps)
        return _ITEM_DRAWS if nested else _SHARED_DRAWS
    values = kinds[step.names[0]].values
    return _NODES_OF_A_GRID if values is None else len(values)


def terms(runner: Runner, fixed: Values, infer: str) -> float:
    """About how many numbers `posterior` works out; infinite if it cannot."""
    if (steps := _steps(runner.kinds, fixed, infer)) is None:
        return math.inf
    return runner.set_size * math.prod(_count(step, runner.kinds, steps) for step in steps)


@np.errstate(all="ignore")
def posterior(
    runner: Runner, fixed: Values, infer: str, rng: np.random.Generator, effort: int = 1
) -> Posterior | None:
    """p(`infer` | `fixed`), with `effort` times the usual nodes; None if no value is possible."""
    kinds = runner.kinds
    steps = _steps(kinds, fixed, infer) or []
    fixed, work = runner.typed(fixed), 30 * terms(runner, fixed, infer)
    items = max(kinds[name].shape for step in steps for name in step.names)
    drawn = {name for step in steps if step.how == "draw" for name in step.names}
    effective = [math.inf]

    def log_joint(values: Values, count: int) -> np.ndarray:
        """[count, *items]. What the items share is dealt out evenly among them."""
        total = np.zeros((count, *items))
        for name, term in runner.log_probs(fixed, values, work).items():
            if name in drawn:
                continue
            if items and term.shape[1:][-1:] == items:
                total += term.reshape(count, -1, *items).sum(1)
            else:
                total += (term.reshape(count, -1).sum(1) / math.prod(items)).reshape(
                    (count,) + (1,) * len(items)
                )
        return np.where(np.isnan(total) | (total == np.inf), -np.inf, total)

    def rule(depth: int, values: Values, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes, log densities and log weights for one step: three of [node, count, ...]."""
        step = steps[depth]
        name, kind = step.names[0], kinds[step.names[0]]

        def repeated(times: int) -> dict[str, np.ndarray]:
            return {n: np.concatenate([v] * times) for n, v in values.items()}

        def prior(times: int) -> dict[str, np.ndarray]:
            found = runner.draw(fixed, repeated(times), times * count, rng)
            return {n: found[n].reshape(times, count, *kind.shape) for n in step.names}

        def at(nodes: Values) -> np.ndarray:
            times = len(nodes[name])
            inner = repeated(times) | {n: v.reshape(-1, *kind.shape) for n, v in nodes.items()}
            if depth + 1 == len(steps):
                found = log_joint(inner, times * count)
            else:
                _, height, log_weight = rule(depth + 1, inner, times * count)
                found = logsumexp(height + log_weight, axis=0)
            found = found if step.per_item else found.reshape(times * count, -1).sum(1)
            return found.reshape(times, count, *kind.shape)

        def everywhere(nodes: np.ndarray) -> np.ndarray:
            return np.broadcast_to(nodes[:, None], (len(nodes), count, *kind.shape))

        if step.how == "grid":
            marks = everywhere(_landmarks(fixed, kind.shape))
            draws = prior(_PRIOR_DRAWS * effort)[name]
            return grid(lambda nodes: at({name: nodes}), draws, marks, kind.period, effort)
        if kind.values is not None and step.how == "enumerate":
            nodes = everywhere(kind.values.reshape((-1,) + (1,) * len(kind.shape)))
            return nodes, at({name: nodes}), np.zeros(nodes.shape)
        sample = prior(_count(step, kinds, steps) * effort)
        height = at(sample)
        if not any(earlier.how == "draw" for earlier in steps[:depth]):
            weight = np.exp(height - height.max((0, 1)))
            effective.append(1 / np.sum((weight / weight.sum((0, 1))) ** 2))
        return sample[name], height, np.full(height.shape, -np.log(len(height)))

    nodes, height, log_weight = (a[:, 0] for a in rule(0, {}, 1))
    if not np.isfinite(height + log_weight).any():
        return None
    density = None if steps[0].how == "draw" else height
    return Posterior(1.0 * nodes, softmax(height + log_weight), density, min(effective) ** -0.5)


def _landmarks(fixed: Values, shape: tuple[int, ...]) -> np.ndarray:
    """A latent is often near a measurement of it: [landmark, *shape]."""
    seen = [np.asarray(value, float) for value in fixed.values()]
    own = [v.reshape(-1, *shape) for v in seen if shape and v.shape[-1:] == shape]
    values = np.concatenate([v.ravel() for v in seen]).reshape((-1,) + (1,) * len(shape))
    return np.concatenate(own or [np.broadcast_to(values, (len(values), *shape))])[:8]
