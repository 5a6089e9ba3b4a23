"""Measurement noise on a line (Gaussian) and on a circle (von Mises), in the stimulus's units."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import erfc, i0e
from jax.typing import ArrayLike
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy import special

from ..numerics.series import half_turn, polynomial

REACH = 6.5
"""Standard deviations beyond which noise is neglected: the tail left out is 4e-11."""

# Gamma precisions of small shape underflow to 0, where every hypothesis would tie.
_LEAST_PRECISION = 1e-20
_CDF_TERMS = 22


def noise(mean: ArrayLike, precision: ArrayLike, period: float | None = None) -> dist.Distribution:
    """Noise of precision J = 1/sigma² around `mean`: Gaussian, or von Mises given a `period`."""
    precision = jnp.asarray(precision) + _LEAST_PRECISION
    if period is None:
        return dist.Normal(mean, jax.lax.rsqrt(precision))
    return Circular(mean, concentration(precision * (period / (2 * np.pi)) ** 2), period)


class Circular(dist.Distribution):
    """Von Mises distribution of any period: p(x) ∝ exp(κ cos(2π (x − loc) / period))."""

    arg_constraints = {"loc": dist.constraints.real, "concentration": dist.constraints.positive}
    support = dist.constraints.real
    pytree_aux_fields = ("period",)

    def __init__(self, loc: ArrayLike, concentration: ArrayLike, period: float) -> None:
        self.loc, self.concentration, self.period = loc, concentration, period
        super().__init__(jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(concentration)))

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        turns = (value - self.loc) / self.period
        kappa = self.concentration
        return -2 * kappa * half_turn(turns)[1] ** 2 - jnp.log(self.period * i0e(kappa))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        angle = dist.VonMises(jnp.zeros(self.batch_shape), self.concentration)
        offset = angle.sample(key, sample_shape) * self.period / (2 * np.pi)
        return wrap(self.loc + offset, self.period)


def wrap(angle: Any, period: float) -> Any:
    """The equivalent angle in [−period/2, period/2)."""
    floor = jnp.floor if isinstance(angle, Array) else np.floor
    return angle - period * floor(angle / period + 0.5)


def mean_vector(mean: Any, sd: Any, period: float) -> Any:
    """E exp(2πi x / period), from the circular mean and SD of x."""
    exp = jnp.exp if isinstance(mean, Array) else np.exp
    return exp(2j * np.pi * mean / period - 2 * (np.pi * sd / period) ** 2)


@jax.jit
def concentration(information: Array) -> Array:
    """The κ whose Fisher information κ I₁(κ)/I₀(κ) is `information` (rad⁻²), to 1 part in 10⁶."""
    ratio = polynomial(_concentration_polynomial(), (information - 2) / (information + 2))
    return jnp.sqrt(information * (information + 2)) * ratio


@cache
def _concentration_polynomial() -> np.ndarray:
    kappa = np.geomspace(1e-4, 1e7, 400)
    information = kappa * special.i1e(kappa) / special.i0e(kappa)
    ratio = kappa / np.sqrt(information * (information + 2))
    return chebyshev.cheb2poly(chebyshev.chebfit((information - 2) / (information + 2), ratio, 20))


def period_of(distribution: dist.Distribution) -> float | None:
    """The period of a von Mises distribution; None for any other."""
    if isinstance(distribution, dist.VonMises):
        return 2 * np.pi
    return distribution.period if isinstance(distribution, Circular) else None


def width_of(distribution: Any) -> Array:
    """The standard deviation of Gaussian noise, or period / (2π √κ) of von Mises noise."""
    period = period_of(distribution)
    if period is None:
        return jnp.asarray(distribution.scale, float)
    return period / (2 * np.pi) / jnp.sqrt(distribution.concentration)


def span(loc: Array, width: Array, period: float | None) -> tuple[Array, Array]:
    """The interval, at most one period long, holding the noise around every one of `loc`."""
    reach = REACH * width if period is None else _circular_reach(width, period)
    low, high = jnp.min(loc - reach), jnp.max(loc + reach)
    if period is not None:
        excess = jnp.maximum(high - low - period, 0) / 2
        low, high = low + excess, high - excess
    return jax.lax.stop_gradient((low, high))


def _circular_reach(width: Array, period: float) -> Array:
    sine = jnp.minimum(REACH * np.pi / period * jax.lax.stop_gradient(width), 1)
    return period / np.pi * jnp.arcsin(sine)


def normal_cdf(z: ArrayLike) -> Array:
    """Φ(z), keeping its relative accuracy in the lower tail."""
    return 0.5 * erfc(-np.sqrt(0.5) * z)


def cdf(offset: Array, width: Array, period: float | None) -> Array:
    """P(noise ≤ offset). On a circle it rises by 1 each turn, so differences give any arc's mass.

    `width` broadcasts against `offset`; the circle's set-up is paid once per element of `width`.
    """
    if period is None:
        return normal_cdf(offset / width)
    turns = jnp.round(offset / period)
    return turns + _von_mises_cdf(offset - turns * period, width, period)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _von_mises_cdf(offset: Array, width: Array, period: float) -> Array:
    """½ + y Q(2y² − 1), with y the offset over the noise's reach and Q a polynomial; error 1e-5."""
    reach = _circular_reach(width, period)
    nodes, integrate = _cdf_rule()
    shape = (-1,) + (1,) * jnp.ndim(width)
    half_angle = nodes.reshape(shape) * reach * (np.pi / period)
    density = jnp.exp(-0.5 * (jnp.sin(half_angle) * period / (np.pi * width)) ** 2)
    coefficients = jnp.tensordot(integrate, density, 1)
    y = jnp.clip(offset / reach, -1, 1)
    return 0.5 + y * polynomial(coefficients / (2 * coefficients.sum(0)), 2 * y * y - 1)


@_von_mises_cdf.defjvp
def _von_mises_cdf_jvp(period: float, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Reverse mode would reduce over every offset once per coefficient; two slopes are far cheaper.
    offset, width = primals
    exact = _von_mises_cdf.fun
    value, by_offset = jax.jvp(lambda e: exact(e, width, period), (offset,), (0 * offset + 1,))
    _, by_width = jax.jvp(lambda w: exact(offset, w, period), (width,), (0 * width + 1,))
    return value, by_offset * tangents[0] + by_width * tangents[1]


@cache
def _cdf_rule() -> tuple[np.ndarray, np.ndarray]:
    """Nodes y, and the matrix from an even function's values there to Q's coefficients."""
    w = chebyshev.chebpts1(_CDF_TERMS)
    y = np.sqrt((w + 1) / 2)
    # T_k(2y² − 1) = T_2k(y), whose mean over [0, y] is again a polynomial in 2y² − 1.
    means = np.stack([Chebyshev.basis(2 * k).integ()(y) / y for k in range(_CDF_TERMS)], axis=1)
    interpolate = np.linalg.inv(chebyshev.chebvander(w, _CDF_TERMS - 1))
    powers = np.zeros((_CDF_TERMS, _CDF_TERMS))
    for k in range(_CDF_TERMS):
        powers[: k + 1, k] = Chebyshev.basis(k).convert(kind=Polynomial).coef
    return y, powers @ interpolate @ means @ interpolate
