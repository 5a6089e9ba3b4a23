"""The experimenter's unknowns: one unconstrained vector, its prior, and the parameters it sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from ..models import Observer, binding
from ..models.behaviour.route import pytree, static
from ..models.design import Varying
from ..models.noises import normal_cdf
from ..models.parameters import Domain, bounds, describe, draw, scaled
from ..models.table import Displays
from .formulas import Layout, lay_out

_SLOPE = 1.5


@pytree
class Block:
    """Some unknowns that share a prior."""

    prior: dist.Distribution
    size: int = static()
    low: float = static()
    high: float = static()

    @classmethod
    def of(cls, prior: dist.Distribution, size: int) -> "Block":
        return cls(prior, size, *bounds(prior))

    def constrain(self, y: Array) -> tuple[Array, Array]:
        """Values in the prior's support, and the prior's log density of y."""
        if np.isfinite(self.high - self.low):
            # A probit, not a logit, gives a rate that may be 0 a tail that NUTS crosses quickly.
            fraction = jnp.clip(normal_cdf(y), 1e-200, 1 - 1e-15)
            value, log_slope = self.low + (self.high - self.low) * fraction, -y * y / 2
        elif np.isfinite(self.low):
            value, log_slope = self.low + jnp.exp(y), y
        elif np.isfinite(self.high):
            value, log_slope = self.high - jnp.exp(y), y
        else:
            value, log_slope = y, 0 * y
        return value, self.prior.log_prob(value) + log_slope

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Unconstrained draws from the prior: [count, size]."""
        value = draw(self.prior, rng, count * self.size).reshape(count, self.size)
        if np.isfinite(self.high - self.low):
            return special.ndtri(
                np.clip((value - self.low) / (self.high - self.low), 1e-15, 1 - 1e-15)
            )
        if np.isfinite(self.low) or np.isfinite(self.high):
            return np.log(np.minimum(value - self.low, self.high - value) + 1e-300)
        return value


@pytree
class Predictor:
    """One free parameter: its baselines in natural units, and coefficients on the link's scale."""

    blocks: list[Block]
    base: Array
    slope: Array
    domain: Domain = static()

    def levels(self, values: list[Array]) -> Array:
        """The parameter in each condition."""
        baseline = values[0][self.base]
        if len(values) == 1:
            return baseline
        shift = self.slope @ jnp.concatenate(values[1:])
        if self.domain == "probability":
            return jax.nn.sigmoid(jax.scipy.special.logit(baseline) + shift)
        return baseline + shift if self.domain == "real" else baseline * jnp.exp(shift)


@pytree
class Unknowns:
    free: dict[str, Predictor]
    fixed: dict[str, Array]

    @property
    def size(self) -> int:
        return sum(block.size for predictor in self.free.values() for block in predictor.blocks)

    def slices(self) -> dict[str, slice]:
        """Where each parameter's unknowns lie in the vector."""
        found, start = {}, 0
        for name in sorted(self.free):
            found[name] = slice(start, start + sum(b.size for b in self.free[name].blocks))
            start = found[name].stop
        return found

    def __call__(self, y: Array) -> tuple[dict[str, Array], dict[str, list[Array]], Array]:
        """Every parameter's levels, the values of the free ones' blocks, and the log prior of y."""
        levels, values, log_prior = dict(self.fixed), {}, jnp.zeros(())
        for name, where in self.slices().items():
            predictor = self.free[name]
            parts = jnp.split(y[where], np.cumsum([b.size for b in predictor.blocks])[:-1])
            pairs = [b.constrain(part) for b, part in zip(predictor.blocks, parts, strict=True)]
            values[name] = [value for value, _ in pairs]
            levels[name] = predictor.levels(values[name])
            log_prior += sum(density.sum() for _, density in pairs)
        return levels, values, log_prior

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from the prior: [count, unknown]."""
        blocks = [block for name in self.slices() for block in self.free[name].blocks]
        return np.column_stack([block.draw(rng, count) for block in blocks])


@dataclass(frozen=True)
class Specification:
    """What is fitted on one table of trials."""

    unknowns: Unknowns
    layouts: dict[str, Layout]
    index: dict[str, np.ndarray]
    priors: dict[str, str]
    """Every prior in use, as one would type it."""


def specify(
    model: Observer,
    displays: Displays,
    formulas: Mapping[str, str],
    priors: Mapping[str, Any],
    fixed: Mapping[str, Any],
) -> Specification:
    """Lay out each parameter as fixed, as one unknown, or as its formula says."""
    binding.unknown(model, [*formulas, *fixed, *(key.split(":")[0] for key in priors)])
    for name in fixed.keys() & {*formulas, *priors}:
        raise ValueError(f"{name} is fixed, and also has a formula or a prior. Remove one of them.")
    if fixed.keys() == model.parameters.keys():
        raise ValueError("Every parameter is fixed. Free one, or ask for predictions instead.")
    scale = model.scale(displays)
    free, levels, layouts, index, chosen = {}, {}, {}, {}, {}
    for name, parameter in model.parameters.items():
        if name in fixed:
            value = displays.arrange(name, parameter.checked(name, fixed[name]))
            levels[name], index[name] = Varying.of(value)
            continue
        layout = Layout.constant(len(displays.trials))
        if name in formulas:
            layout = lay_out(name, formulas[name], displays)
        prior = chosen[name] = scaled(name, priors.get(name, parameter.prior), scale)
        _check_support(name, prior, parameter.domain)
        blocks = [Block.of(prior, len(layout.baselines))]
        reach = _SLOPE
        if parameter.domain == "real":
            reach = float(f"{np.std(draw(prior, np.random.default_rng(0), 4000)):.2g}")
        for term, column in zip(layout.coefficients, layout.slope.T, strict=True):
            key = f"{name}:{term}"
            chosen[key] = scaled(
                key, priors.get(key, dist.Normal(0.0, reach / (2 * column.std()))), scale
            )
            blocks.append(Block.of(chosen[key], 1))
        free[name] = Predictor(blocks, layout.base, layout.slope, parameter.domain)  # type: ignore[arg-type]
        layouts[name], index[name] = layout, layout.index
    for key in priors.keys() - chosen.keys():
        raise ValueError(f"No formula has the coefficient '{key}'. There are: {', '.join(chosen)}.")
    described = {key: describe(prior) for key, prior in chosen.items()}
    return Specification(Unknowns(free, levels), layouts, index, described)  # type: ignore[arg-type]


def _check_support(name: str, prior: dist.Distribution, domain: Domain) -> None:
    low, high = bounds(prior)
    if domain != "real" and (low < 0 or (domain == "probability" and high > 1)):
        remedy = "dist.Beta(2, 2)" if domain == "probability" else "dist.LogNormal(1, 1)"
        raise ValueError(
            f"The prior of {name} allows values from {low:g} to {high:g}, which {name} cannot all"
            f" take. Use one like {remedy}."
        )
