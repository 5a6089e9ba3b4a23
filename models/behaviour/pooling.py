"""How independent items make one decision: by their sum, their maximum, or the item that wins.

Each rule has two halves. `summarize` turns one item's histogram into a few numbers per stimulus,
and `pool` turns those of the items, [item, ..., trial], into probabilities. An item whose
numbers are `neutral` changes nothing, and pads a display.
"""

import math
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.compiling import computed_once
from ..numerics.series import half_turn
from .evidence import Histogram, ladder

Summary = tuple[Array, ...]
"""Arrays [stimulus, ...]."""

_TERMS = (20, 56, 160, 768, 4096)
_RUNGS = (0.7, 1.4, 3.5, 9.0, 20.0)
_DAMPING = 5.0
_CAP = 6.0


@dataclass(frozen=True)
class Max:
    """P(max ≤ c) = Π P(item ≤ c)."""

    resolution: int
    neutral = (1.0,)
    size = 1

    def summarize(self, item: Histogram, thresholds: Array, set_size: Array) -> Summary:
        return (item.below(thresholds),)

    def pool(self, below: Array) -> Array:
        return reduce(jnp.multiply, below)


@dataclass(frozen=True)
class Sum:
    """P(log mean exp(item) ≤ c) = P(Σ uᵢ ≤ 1), with uᵢ = exp(itemᵢ − c) / N.

    The Laplace transform of a sum is the product of the items' φᵢ(β) = E exp(−β uᵢ). It is inverted
    by the Fourier series of Abate and Whitt: Re Σₖ (wₖ / βₖ) Πᵢ φᵢ(βₖ), with βₖ = 5 + iπk.
    """

    resolution: int
    neutral = (1.0, 0.0)

    @property
    def size(self) -> int:
        return _TERMS[self.resolution]

    def summarize(self, item: Histogram, thresholds: Array, set_size: Array) -> Summary:
        """The real and imaginary parts of φ: two of [stimulus, threshold, term]."""
        excess = item.edges[:, None, None] - thresholds[:, None] - jnp.log(set_size)
        u = jnp.exp(jnp.minimum(excess, np.log(_CAP)))
        # Averaging exp(−β u) exactly over each bin keeps fast terms from aliasing.
        length = jnp.diff(u, axis=0)
        wide = jnp.abs(length) > 1e-7
        inverse = jnp.where(wide, 1 / jnp.where(wide, length, 1), 0)
        beta = _DAMPING + 1j * np.pi * np.arange(self.size)
        at_edges = _decay(u, self.size)
        change = _times(tuple(-jnp.diff(part, axis=0) for part in at_edges), _pair(1 / beta))
        averages = (c * inverse + ~wide * e[1:] for c, e in zip(change, at_edges, strict=True))
        return tuple(jnp.tensordot(item.mass, average, 1) for average in averages)

    def pool(self, real: Array, imaginary: Array) -> Array:
        return _invert(real, imaginary)


# Complex numbers are pairs of real arrays, because XLA does not vectorize complex arithmetic.
def _pair(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return z.real, z.imag


def _times(a: Any, b: Any) -> tuple[Array, Array]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _decay(u: Array, terms: int) -> tuple[Array, Array]:
    """exp(−βₖ u) for u of shape [..., 1]: [..., term]."""
    k = np.arange(terms)
    fixed = jax.lax.stop_gradient(u)
    cosine, sine = half_turn(fixed * k / 2)
    size = jnp.exp(-_DAMPING * fixed)
    value = computed_once(size * (cosine**2 - sine**2)), computed_once(-2 * size * sine * cosine)
    slope = _times(value, (-_DAMPING, -np.pi * k))
    return value[0] + slope[0] * (u - fixed), value[1] + slope[1] * (u - fixed)


@cache
def _series(terms: int) -> np.ndarray:
    """wₖ / βₖ. Euler's binomial taper cancels the jump at 0; a wider one tames the ringing."""
    window = np.hanning(max(3, int(0.6 * terms) - 6))[1:-1]
    taper = np.convolve([math.comb(7, n) for n in range(8)], window)
    computed_once = (
        np.cumsum(np.append(taper[::-1], np.zeros(terms - len(taper))))[::-1] / taper.sum()
    )
    computed_once[0] = 0.5
    k = np.arange(terms)
    series = (-1.0) ** k * computed_once / (_DAMPING + 1j * np.pi * k)
    return series / series.real.sum()


def _terms(real: Array, imaginary: Array) -> tuple[Array, Array]:
    items = zip(real, imaginary, strict=True)
    series = [part[:, None].astype(real.dtype) for part in _pair(_series(real.shape[-2]))]
    return reduce(_times, items, series)  # type: ignore[arg-type, return-value]


@jax.custom_jvp
def _invert(real: Array, imaginary: Array) -> Array:
    return _terms(real, imaginary)[0].sum(-2)


@_invert.defjvp
def _invert_jvp(primals: Summary, tangents: Summary) -> tuple[Array, Array]:
    # The slope for one factor is the product over that factor: one pass instead of one per item.
    real, imaginary = primals
    product = [computed_once(part) for part in _terms(real, imaginary)]
    norm = 1 / (real**2 + imaginary**2 + 1e-30)
    slope = _times(product, (real * norm, -imaginary * norm))
    change = slope[0] * tangents[0] - slope[1] * tangents[1]
    return product[0].sum(-2), change.sum((0, -2))


@jax.custom_jvp
def _product(factors: Array) -> Array:
    """Over the first axis, of positive factors."""
    return computed_once(reduce(jnp.multiply, factors))


_product.defjvps(lambda tangent, product, factors: product * jnp.sum(tangent / factors, axis=0))


@dataclass(frozen=True)
class Argmax:
    """P(item i wins) = ∫ Π_{j≠i} Fⱼ dFᵢ, with each item's CDF F taken on a fixed ladder."""

    resolution: int
    neutral = (1.0, 0.0)

    @property
    def size(self) -> int:
        return len(ladder(_RUNGS[self.resolution]))

    def summarize(self, item: Histogram, thresholds: Array, set_size: Array) -> Summary:
        """F at the foot of each step of the ladder, and its rise: two of [stimulus, step]."""
        below = jnp.pad(item.below(ladder(_RUNGS[self.resolution])), ((0, 0), (1, 0)))
        return below, jnp.diff(below, append=1.0)

    def pool(self, below: Array, rise: Array) -> Array:
        wins = jnp.zeros_like(below[:, 0])
        for node in (0.5 - 0.5 / math.sqrt(3), 0.5 + 0.5 / math.sqrt(3)):
            inside = jnp.maximum(below + node * rise, 1e-9)
            wins += jnp.sum(rise / inside * _product(inside), axis=1)
        return wins / wins.sum(0)


POOLINGS: dict[str, type[Sum | Max | Argmax]] = {"sum": Sum, "max": Max, "argmax": Argmax}
