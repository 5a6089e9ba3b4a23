"""The distribution of each trial's response, lapses included: the result of Step 3."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from ..design import Levels
from ..noises import normal_cdf
from .route import Mixture, Route, pytree, static


class Choices(NamedTuple):
    """Responses from a finite set, numbered from 0."""

    probability: Array
    """[trial, response]"""

    def log_prob(self, response: Array) -> Array:
        """[trial]"""
        chosen = response[:, None] == jnp.arange(self.probability.shape[1])
        return jnp.log(jnp.sum(self.probability * chosen, axis=1))

    def draw(self, normals: Array) -> Array:
        """One response per trial, from standard normals [2, trial]."""
        return _pick(self.probability, normals[0])


@pytree
class Reproductions:
    """Continuous responses: a mixture of Gaussians, or a lapse that is uniform over a range."""

    mixture: Mixture
    lapse: Array
    span: tuple[float, float]
    step: float = static()
    """The grain that responses are recorded in; 0 if they are exact."""

    def log_prob(self, response: Array) -> Array:
        """The log density, or the log probability of the response's bin: [trial]."""
        (weight, mean, sd), (low, high) = self.mixture, self.span
        sd = jnp.where(weight > 0, sd, 1.0)
        z = jnp.abs(response[:, None] - mean) / sd
        if self.step:
            half = self.step / (2 * sd)
            mass = jnp.sum(weight * (normal_cdf(half - z) - normal_cdf(-half - z)), axis=1)
            attended = jnp.log(mass + 1e-300)
        else:
            attended = logsumexp(-z * z / 2, axis=1, b=weight / (sd * np.sqrt(2 * np.pi)))
        guess = ((response >= low) & (response <= high)) * (self.step or 1) / (high - low)
        both = jnp.stack([attended, jnp.log(guess + 1e-300)])
        return logsumexp(both, axis=0, b=jnp.stack([1 - self.lapse, self.lapse]))

    def cdf(self, response: Array) -> Array:
        """P(response ≤ each of [trial, value])."""
        (weight, mean, sd), (low, high) = (a[:, None] for a in self.mixture), self.span
        attended = jnp.sum(weight * normal_cdf((response[..., None] - mean) / (sd + 1e-300)), -1)
        guess = jnp.clip((response - low) / (high - low), 0, 1)
        return attended + self.lapse[:, None] * (guess - attended)

    def moments(self) -> tuple[Array, Array]:
        """The response's mean and standard deviation: two of [trial]."""
        (weight, mean, sd), (low, high), lapse = self.mixture, self.span, self.lapse
        centre = (1 - lapse) * jnp.sum(weight * mean, axis=1) + lapse * (low + high) / 2
        attended = jnp.sum(weight * (sd**2 + (mean - centre[:, None]) ** 2), axis=1)
        guess = (high - low) ** 2 / 12 + ((low + high) / 2 - centre) ** 2
        return centre, jnp.sqrt((1 - lapse) * attended + lapse * guess)

    def draw(self, normals: Array) -> Array:
        """One response per trial, from standard normals [2, trial]."""
        (weight, mean, sd), (low, high) = self.mixture, self.span
        lapse = self.lapse[:, None]
        which = _pick(jnp.concatenate([weight * (1 - lapse), lapse], axis=1), normals[0])
        guess = low + (high - low) * normal_cdf(normals[1])
        options = jnp.column_stack([mean + sd * normals[1][:, None], guess])
        return jnp.take_along_axis(options, which[:, None], axis=1)[:, 0]


def _pick(probability: Array, z: Array) -> Array:
    below = jnp.cumsum(probability, axis=1)
    return jnp.sum(below[:, :-1] < normal_cdf(z)[:, None] * below[:, -1:], axis=1)


@pytree
class Behaviour:
    """Step 3 for a table of trials, as a function of the parameters."""

    route: Route
    columns: Levels
    kind: np.ndarray
    """[trial]: its row in the route's result, which equal trials share."""
    lapse: np.ndarray
    """[trial]: the index of its lapse rate."""
    set_size: np.ndarray | None
    """[trial]: the number of possible responses, when the response is an item."""
    span: tuple[float, float]
    step: float = static()
    outcomes: int = static()
    """At least the number of kinds times that of discrete responses."""

    def take(self, trials: np.ndarray) -> "Behaviour":
        set_size = None if self.set_size is None else self.set_size[trials]
        return replace(self, kind=self.kind[trials], lapse=self.lapse[trials], set_size=set_size)

    def _run(self, parameters: Levels) -> tuple[Any, Array]:
        """The route's result, and each trial's lapse rate."""
        levels = {name: jnp.asarray(v) for name, v in {**self.columns, **parameters}.items()}
        lapse = levels["lapse"]
        lapse = lapse[self.lapse] if len(lapse) > 1 else jnp.broadcast_to(lapse, self.lapse.shape)
        return self.route(levels), lapse

    def __call__(self, parameters: Levels) -> Choices | Reproductions:
        return self._responses(*self._run(parameters))

    def _responses(self, result: Any, lapse: Array) -> Choices | Reproductions:
        if isinstance(result, Mixture):
            return Reproductions(
                Mixture(*(a[self.kind] for a in result)), lapse, self.span, self.step
            )
        count = result.shape[1] if self.set_size is None else self.set_size[:, None]
        possible = jnp.arange(result.shape[1]) < count
        lifted = possible * self._lifted(result[self.kind])
        attended = lifted / lifted.sum(1, keepdims=True)
        return Choices(attended + lapse[:, None] * (possible / count - attended))

    def log_prob(self, parameters: Levels, response: Array) -> Array:
        """Of these responses alone, [trial], which spares working out the others."""
        result, lapse = self._run(parameters)
        if isinstance(result, Mixture):
            return self._responses(result, lapse).log_prob(response)
        columns = jnp.concatenate(list(result.T))
        attended = self._lifted(
            columns.at[response * len(result) + self.kind].get(mode="promise_in_bounds")
        )
        count = result.shape[1] if self.set_size is None else self.set_size
        return jnp.log(attended + lapse * (1 / count - attended))

    def _lifted(self, probability: Array) -> Array:
        """Rounding can leave a probability below 0. Lift it smoothly, for a clip has no slope."""
        floor = self.route.floor
        lifted = (jnp.sqrt(probability**2 + 4 * floor**2) + jnp.abs(probability)) / 2
        return jnp.where(probability > 0, lifted, floor**2 / lifted)
