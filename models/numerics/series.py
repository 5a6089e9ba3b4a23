"""Elementary functions as polynomials. XLA's own do not vectorize on the CPU."""

import math
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
from scipy import special


def at_least(x: Any, low: Any) -> Array:
    """`jnp.maximum`, for a value whose derivative is part of a result, as a posterior mean is.

    JAX differentiates a maximum by asking which input equals it. XLA may work that input out twice
    with different rounding, and then neither does, so the derivative is silently 0.
    """
    return jnp.where(x < low, low, x)


def polynomial(coefficients: Any, x: Array) -> Array:
    """Σ coefficients[k] xᵏ, by Estrin's scheme. Horner's chain is too long for XLA."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


@jax.custom_jvp
@jax.jit
def half_turn(turns: Array) -> tuple[Array, Array]:
    """cos and sin of π × turns, up to a common sign."""
    angle = np.pi * (turns - jnp.round(turns))
    cosine = polynomial([(-1) ** n / math.factorial(2 * n) for n in range(11)], angle**2)
    sine = polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(10)], angle**2)
    return cosine, angle * sine


@half_turn.defjvp
def _half_turn_jvp(primals: Any, tangents: Any) -> Any:
    cosine, sine = half_turn(*primals)
    return (cosine, sine), (-np.pi * sine * tangents[0], np.pi * cosine * tangents[0])


@jax.custom_jvp
@jax.jit
def log(x: Array) -> Array:
    """The logarithm of a positive double: its exponent, and 2 artanh((m − 1) / (m + 1))."""
    bits = jax.lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - np.sqrt(0.5).view(np.int64)) >> 52
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    t = (mantissa - 1) / (mantissa + 1)
    # The last term passes on a NaN.
    return exponent * np.log(2) + t * polynomial(2 / np.arange(1, 21, 2), t * t) + 0 * x


log.defjvps(lambda tangent, _, x: tangent / x)


@jax.jit
def log_i0e(kappa: Array) -> Array:
    """log I₀(κ) − κ, to 1e-13."""
    ratio = polynomial(_bessel_polynomial(), 1 - 16 / (kappa + 8))
    return log(ratio**2 / (kappa + 8)) / 2


@cache
def _bessel_polynomial() -> np.ndarray:
    """I₀(κ) exp(−κ) √(κ + 8), in t = (κ − 8) / (κ + 8)."""

    def ratio(t: Any) -> Any:
        return special.i0e(8 * (1 + t) / (1 - t)) * 4 / np.sqrt(1 - t)

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, 32))
