"""An observer's parameters: what they mean, which values they can take, and their priors."""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
import numpyro.distributions as dist

from ...data.recoding import suggest


class Scale(float):
    """The size of the stimuli, in their own units, and where they lie."""

    centre: float

    def __new__(cls, size: float, centre: float = 0.0) -> Scale:
        scale = super().__new__(cls, size)
        scale.centre = float(centre)
        return scale


type Prior = dist.Distribution | Callable[[Scale], dist.Distribution]
"""A distribution, or a function from the stimuli's scale to one, so that units do not matter."""

Domain = Literal["positive", "nonnegative", "probability", "real"]

_ALLOWED: dict[Domain, tuple[Callable[[np.ndarray], Any], str]] = {
    "positive": (lambda v: v > 0, "above 0"),
    "nonnegative": (lambda v: v >= 0, "0 or more"),
    "probability": (lambda v: (v >= 0) & (v <= 1), "from 0 to 1"),
    "real": (lambda v: abs(v) < np.inf, "a finite number"),
}


def link(domain: Domain, value: Any, xp: Any = np) -> Any:
    """The scale on which effects add up: a logit, a logarithm, or the value itself."""
    if domain == "real":
        return value
    return xp.log(value) - (xp.log1p(-value) if domain == "probability" else 0)


def unlink(domain: Domain, linked: Any, xp: Any = np) -> Any:
    if domain == "real":
        return linked
    if domain == "probability":
        return 1 / (1 + xp.exp(-xp.maximum(linked, -300)))
    return xp.exp(linked)


@dataclass(frozen=True)
class Parameter:
    """A quantity of the observer that can be fitted."""

    prior: Prior
    domain: Domain
    about: str = ""
    default: float | None = None
    """The value used in predictions when none is given. Fits leave the parameter free."""

    @classmethod
    def of(cls, name: str, prior: Prior | Parameter) -> Parameter:
        """A parameter whose domain is read off its prior."""
        if isinstance(prior, Parameter):
            return prior
        low, high = bounds(scaled(name, prior, Scale(1.0)))
        if low < 0:
            return cls(prior, "real")
        if (low, high) == (0, 1):
            return cls(prior, "probability")
        return cls(prior, "positive" if low > 0 else "nonnegative")

    def allows(self, value: Any) -> Any:
        """Whether it can take each of these values."""
        return _ALLOWED[self.domain][0](value)

    def value(self, name: str, given: Mapping[str, Any]) -> Any:
        """Its value among those `given`, or its default."""
        if (value := given.get(name, self.default)) is None:
            raise ValueError(f"Give a value for the parameter '{name}'.")
        return value

    def checked(self, name: str, value: Any) -> np.ndarray:
        """`value` as an array of numbers that this parameter can take."""
        allowed, wording = _ALLOWED[self.domain]
        try:
            array = np.asarray(value, float)
        except TypeError, ValueError:
            raise ValueError(f"{name} must be a number, not {value!r}.") from None
        # Blank entries pad per-item arrays, and are checked against the set size later.
        wrong = ~(allowed(array) & np.isfinite(array)) & ~(np.isnan(array) & (array.ndim == 2))
        if wrong.any():
            raise ValueError(f"{name} must be {wording}, not {array[wrong].flat[0]:g}.")
        return array


def check_known(parameters: Mapping[str, Parameter], names: Iterable[str]) -> None:
    for name in (name for name in names if name not in parameters):
        raise ValueError(f"This model has no parameter '{name}'. {suggest(name, parameters)}")


def scaled(name: str, prior: Any, scale: Scale) -> dist.Distribution:
    """The prior for stimuli of this scale."""
    if callable(prior) and not isinstance(prior, dist.Distribution):
        prior = prior(scale)
    if not isinstance(prior, dist.Distribution) or prior.shape() or prior.support.is_discrete:
        raise ValueError(
            f"The prior of {name} must be a continuous NumPyro distribution over one number, such"
            " as dist.LogNormal(1, 1). To hold a parameter at a value, fix it instead."
        )
    return prior


def bounds(prior: dist.Distribution) -> tuple[float, float]:
    """The ends of a prior's support."""
    support = prior.support
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return float(low), float(high)


def draw(prior: Any, rng: np.random.Generator, count: int) -> np.ndarray:
    """`count` values from a prior. NumPy draws the usual ones, which spares a compilation."""
    samplers: dict[type, Callable[[], np.ndarray]] = {
        dist.Normal: lambda: rng.normal(prior.loc, prior.scale, count),
        dist.LogNormal: lambda: rng.lognormal(prior.loc, prior.scale, count),
        dist.HalfNormal: lambda: np.abs(rng.normal(0, prior.scale, count)),
        dist.Uniform: lambda: rng.uniform(prior.low, prior.high, count),
        dist.Beta: lambda: rng.beta(prior.concentration1, prior.concentration0, count),
    }
    if type(prior) in samplers:
        return samplers[type(prior)]()
    return np.asarray(prior.sample(jax.random.key(rng.integers(2**31)), (count,)), float)


def describe(prior: dist.Distribution) -> str:
    """A prior as one would type it."""
    base = getattr(prior, "base_dist", None)
    if isinstance(prior, dist.ExpandedDistribution | dist.Independent):
        return describe(prior.base_dist)
    arrays = [np.unique(getattr(prior, n)) for n in prior.arg_constraints if hasattr(prior, n)]
    values = [f"{float(array[0]):.4g}" if len(array) == 1 else "…" for array in arrays]
    if base is not None and "Truncated" in type(prior).__name__:
        values.insert(0, describe(base))
    return f"{type(prior).__name__}({', '.join(values)})"


def parse(name: str, text: str) -> dist.Distribution:
    """A prior from text such as "LogNormal(1, 0.5)". Nothing in the text is run."""
    try:
        call: Any = ast.parse(text.removeprefix("dist."), mode="eval").body
        arguments = [float(ast.literal_eval(argument)) for argument in call.args]
        keywords = {k.arg: float(ast.literal_eval(k.value)) for k in call.keywords}
        if call.func.id not in dist.__all__ or not call.func.id[0].isupper():
            raise ValueError(call.func.id)
        if call.func.id.startswith("LKJ"):
            arguments[:1] = map(int, arguments[:1])  # its dimension
        return getattr(dist, call.func.id)(*arguments, **keywords)
    except AttributeError, SyntaxError, TypeError, ValueError:
        raise ValueError(
            f"{name}: '{text}' is not a NumPyro distribution with valid numbers. Write it like"
            " LogNormal(1, 0.5), Beta(2, 20) or Uniform(0, 1)."
        ) from None


def spread_of(about: str, fraction: float = 0.5, domain: Domain = "positive") -> Parameter:
    """A width in the stimulus's units: within a factor of 20 of `fraction` × the scale."""
    return Parameter(lambda scale: dist.LogNormal(np.log(fraction * scale), 1.5), domain, about)


SIGMA = spread_of("noise of a measurement")
PRIOR = Parameter(lambda _: dist.Beta(4.0, 4.0), "probability", "belief in response 1", 0.5)
PRIOR_MEAN = Parameter(
    lambda scale: dist.Normal(scale.centre, 2 * scale), "real", "mean of the observer's prior"
)
PRIOR_SD = spread_of("standard deviation of the observer's prior", 1.0)
LAPSE = Parameter(lambda _: dist.Beta(1.0, 10.0), "probability", "chance of a random response", 0.0)
DECISION_NOISE = Parameter(
    lambda _: dist.LogNormal(-1.0, 1.0), "nonnegative", "noise added to the decision variable"
)
