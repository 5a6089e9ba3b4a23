"""The distribution of continuous responses, lapses included."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import i0e, i1e, logsumexp

from ..generative import noises
from ..generative.noises import normal_cdf
from ..generative.quantiles import from_normal, pick
from ..numerics.compiling import pytree, static


class Mixture(NamedTuple):
    """A continuous response as a mixture of `noise`s: three of [trial, component]."""

    weight: Array
    mean: Array
    sd: Array


@pytree
class Reproductions:
    """Continuous responses: a mixture of `noise`s, or a lapse that is uniform over a range."""

    mixture: Mixture
    lapse: Array
    span: tuple[float, float]
    step: float = static()
    """The grain that responses are recorded in; 0 if they are exact."""
    period: float | None = static()

    def log_prob(self, response: Array) -> Array:
        """The log density, or the log probability of the response's bin: [trial]."""
        (weight, mean, _), (low, high), width = self.mixture, self.span, self._widths()
        offset, log_area = response[:, None] - mean, jnp.log(width * np.sqrt(2 * np.pi))
        if (period := self.period) is not None:
            # A von Mises density is a Gaussian one of the chord.
            offset = period / np.pi * jnp.sin(np.pi / period * offset)
            log_area = jnp.log(period * i0e((period / (2 * np.pi * width)) ** 2))
        z = jnp.abs(offset) / width
        if self.step:
            half = self.step / (2 * width)
            mass = normal_cdf(half - z) - normal_cdf(-half - z)
            mass *= width * np.sqrt(2 * np.pi) / jnp.exp(log_area)
            attended = jnp.log(jnp.sum(weight * mass, axis=1) + 1e-300)
        else:
            log_weight = jnp.where(weight > 0, jnp.log(jnp.where(weight > 0, weight, 1)), -jnp.inf)
            attended = logsumexp(log_weight - z * z / 2 - log_area, axis=1)
        response = self._in_span(response)
        guess = ((response >= low) & (response <= high)) * (self.step or 1) / (high - low)
        both = jnp.stack([attended, jnp.log(guess + 1e-300)])
        return logsumexp(both, axis=0, b=jnp.stack([1 - self.lapse, self.lapse]))

    def cdf(self, response: Array) -> Array:
        """P(response ≤ each of [trial, value]). A circle is cut opposite the middle of `span`."""
        weight, mean, width = (a[:, None] for a in (*self.mixture[:2], self._widths()))
        (low, high), response = self.span, self._in_span(response)
        below = noises.cdf(response[..., None] - mean, width, self.period)
        if self.period is not None:
            below -= noises.cdf((low + high - self.period) / 2 - mean, width, self.period)
        attended, guess = (
            jnp.sum(weight * below, -1),
            jnp.clip((response - low) / (high - low), 0, 1),
        )
        return attended + self.lapse[:, None] * (guess - attended)

    def frequencies(self, response: Array) -> Array:
        """What a simulation is compared with: the CDF at each response, [trial, 1]."""
        return self.cdf(response[:, None])

    def expected(self) -> Array:
        """What can be averaged over a posterior: two moments, or a mean vector; [trial, 2]."""
        mean, sd = self.moments()
        if self.period is None:
            offset = mean - self.span[0]
            return jnp.column_stack([offset, offset**2 + sd**2])
        vector = noises.mean_vector(mean, sd, self.period)
        return jnp.column_stack([vector.real, vector.imag])

    def moments(self) -> tuple[Array, Array]:
        """The response's mean and standard deviation, or their circular kinds: two of [trial]."""
        (weight, mean, sd), (low, high), lapse = self.mixture, self.span, self.lapse
        if (period := self.period) is not None:
            kappa, turn = (period / (2 * np.pi * self._widths())) ** 2, 2j * np.pi / period
            attended = jnp.sum(weight * i1e(kappa) / i0e(kappa) * jnp.exp(turn * mean), axis=1)
            guess = jnp.sinc((high - low) / period) * jnp.exp(turn * (low + high) / 2)
            log_vector = jnp.log(attended + lapse * (guess - attended)) * period / (2 * np.pi)
            spread = jnp.sqrt(jnp.maximum(-log_vector.real * period / np.pi, 0))
            return self._in_span(log_vector.imag), spread
        centre = (1 - lapse) * jnp.sum(weight * mean, axis=1) + lapse * (low + high) / 2
        attended = jnp.sum(weight * (sd**2 + (mean - centre[:, None]) ** 2), axis=1)
        guess = (high - low) ** 2 / 12 + ((low + high) / 2 - centre) ** 2
        return centre, jnp.sqrt((1 - lapse) * attended + lapse * guess)

    def draw(self, normals: Array) -> Array:
        """One response per trial, from standard normals [2, trial]."""
        (weight, mean, sd), (low, high) = self.mixture, self.span
        lapse = self.lapse[:, None]
        which = pick(jnp.concatenate([weight * (1 - lapse), lapse], axis=1), normals[0])[:, None]
        mean, sd = (jnp.take_along_axis(a, which, axis=1, mode="clip")[:, 0] for a in (mean, sd))
        attended = perturbed(mean, sd, self.period, normals[1])
        guess = low + (high - low) * normal_cdf(normals[1])
        return self._in_span(jnp.where(which[:, 0] < weight.shape[1], attended, guess))

    def _widths(self) -> Array:
        sd = jnp.where(self.mixture.weight > 0, self.mixture.sd, 1.0)
        return sd if self.period is None else noises.width_of(_circular(0.0, sd, self.period))

    def _in_span(self, response: Array) -> Array:
        return in_span(response, self.span, self.period)


def in_span(response: Any, span: tuple[float, float], period: float | None) -> Any:
    """On a circle, the equal angle that is nearest to the middle of `span`."""
    middle = (span[0] + span[1]) / 2
    return response if period is None else middle + noises.wrap(response - middle, period)


def perturbed(estimate: Array, sd: Array, period: float | None, z: Array) -> Array:
    """An estimate with motor noise, from a standard normal `z`."""
    return estimate + sd * z if period is None else from_normal(_circular(estimate, sd, period), z)


def _circular(mean: Any, sd: Array, period: float) -> Any:
    return noises.noise(mean, 1 / (sd**2 + (1e-12 * period) ** 2), period)
