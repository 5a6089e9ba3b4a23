"""The observer's side of a trial: from what is seen to a posterior and a decision variable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp

from ..compiling import kept
from ..program import Arguments, Program, Site, any_value
from ..world import Values
from . import estimates
from .marginal import Marginal

Report = Literal["choice", "class", "item", "estimate"]
"""A choice compares a scalar with criteria; a class or an item is the largest of a vector."""

DERIVED = ("d", "local_d", "log_posterior", "estimate", "estimate_sd")
"""What a decision rule may ask for besides the sites seen, parameters and columns."""


@dataclass(frozen=True)
class Mind:
    """Step 2 for one trial. Write for one case, and `vmap` for many."""

    marginal: Marginal
    infer: str
    report: Report
    given: tuple[tuple[str, int], ...] = ()
    """What the observer has been told, such as that a target is present."""
    rule: Program | None = None
    criteria: Program | None = None
    readout: Literal["mean", "map"] = "mean"

    def refined(self, **changes: Any) -> "Mind":
        """This observer with other settings of its `Marginal`."""
        return replace(self, marginal=replace(self.marginal, **changes))

    def site(self, arguments: Arguments) -> Site:
        return self.marginal.program.sites(arguments)[self.infer]

    def fixed(self, seen: Values) -> dict[str, Any]:
        return {**seen, **dict(self.given)}

    def log_joint(self, arguments: Arguments, seen: Values, nudges: Any = None) -> Array:
        """log p(inferred site = v, seen) for each of its values v: [value]."""
        fixed = self.fixed(seen)

        def at(value: Array) -> Array:
            return self.marginal.log_density(arguments, {**fixed, self.infer: value}, None, nudges)

        return self.marginal.each(at, self.site(arguments).values)

    def log_posterior(self, arguments: Arguments, seen: Values) -> Array:
        """log p(inferred site = v | seen): [value]."""
        log_joint = self.log_joint(arguments, seen)
        return log_joint - logsumexp(log_joint)

    def d(self, arguments: Arguments, seen: Values) -> Array:
        """The log posterior ratio of the second value to the first."""
        first, second = self.log_joint(arguments, seen)
        return second - first

    def local_d(self, arguments: Arguments, seen: Values) -> Array:
        """Each item's log likelihood ratio, were it shown alone: [item].

        An observer who was told that there is something to find weighs that against its absence.
        """
        if self.given:
            ((name, told),) = self.given
            alone, sign = replace(self, infer=name, given=()), 2 * told - 1
        else:
            alone, sign = self, 1

        def ratio(own: Arguments, seen: Values) -> Array:
            return alone.d(own, seen) - alone.prior_log_odds(own)

        return sign * _each_item(ratio, arguments, seen)

    def summed(self, arguments: Arguments, seen: Values) -> Array:
        """log mean exp of the variable on each item alone: in search, a cheap `variable`."""
        each = kept(_each_item(self.variable, arguments, seen))
        return logsumexp(each) - jnp.log(arguments["set_size"])

    def prior_log_odds(self, arguments: Arguments) -> Array:
        trace = self.marginal.program.run(arguments, any_value)
        first, second = trace[self.infer]["fn"].log_prob(jnp.array(self.site(arguments).values))
        return second - first

    def estimates(self, arguments: Arguments, seen: Values) -> tuple[Array, Array]:
        """Candidate estimates and their log heights, both [candidate]; the highest is reported."""
        fixed = self.fixed(seen)
        if self.readout == "map":
            return estimates.modes(self.marginal, self.infer, arguments, fixed)
        return estimates.mean(self.marginal, self.infer, arguments, fixed)[None], jnp.zeros(1)

    def estimate(self, arguments: Arguments, seen: Values) -> Array:
        values, heights = self.estimates(arguments, seen)
        return values[jnp.argmax(heights)] if len(values) > 1 else values[0]

    def estimate_sd(self, arguments: Arguments, seen: Values) -> Array:
        """The posterior's standard deviation."""
        return jnp.sqrt(estimates.variance(self.marginal, self.infer, arguments, self.fixed(seen)))

    def variable(self, arguments: Arguments, seen: Values) -> Array:
        """The decision variable: one number for a choice or an estimate, else a score each."""
        if self.rule is None:
            if self.site(arguments).values is None:
                return self.estimate(arguments, seen)
            return (self.d if self.report == "choice" else self.log_joint)(arguments, seen)
        wanted = [name for name in DERIVED if name in self.rule.arguments]
        derived = {name: getattr(self, name)(arguments, seen) for name in wanted}
        variable = jnp.asarray(self.rule({**arguments, **seen, **derived}))
        if not jnp.issubdtype(variable.dtype, jnp.floating):
            raise ValueError(
                "The decision rule returns a yes/no or a whole number. Return a signed quantity"
                " that is positive for response 1: `criterion - gap`, not `gap < criterion`."
            )
        if self.report in ("class", "item"):
            return variable
        if variable.size != 1:
            raise ValueError(f"The decision rule must return one number, not {variable.shape}.")
        return variable.reshape(())

    def thresholds(self, arguments: Arguments) -> Array:
        """The rising criteria on the decision variable; the response is how many lie below it."""
        return jnp.zeros(1) if self.criteria is None else jnp.atleast_1d(self.criteria(arguments))


def _each_item(
    f: Callable[[Arguments, Values], Array], arguments: Arguments, seen: Values
) -> Array:
    """`f` on a display of each item by itself: [item]."""
    own = {name: value for name, value in arguments.items() if jnp.ndim(value)}
    alone = {name: x[:, None] for name, x in seen.items()}
    return jax.vmap(lambda own, seen: f({**arguments, **own, "set_size": 1}, seen))(own, alone)
