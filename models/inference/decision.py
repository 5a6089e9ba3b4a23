"""The observer's side of a trial: from what is seen to a posterior and a decision variable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp

from ..generative.noises import Circular
from ..generative.program import Arguments, Program, Site, any_value
from ..generative.world import Values
from ..numerics.compiling import computed_once
from ..responses import Response
from . import estimates, panels
from .degrees import Traced
from .marginal import Marginal

DERIVED = ("d", "local_d", "log_posterior", "estimate", "estimate_sd")
"""What a decision rule may ask for besides the sites seen, parameters and columns."""


@dataclass(frozen=True)
class Decision:
    """Step 2 for one trial. Write for one case, and `vmap` for many."""

    marginal: Marginal
    infer: str
    response: Response
    given: tuple[tuple[str, int], ...] = ()
    """What the observer has been told, such as that a target is present."""
    rule: Program | None = None
    criteria: Program | None = None
    readout: Literal["mean", "map"] = "mean"

    def refined(self, **changes: Any) -> Decision:
        """This observer with other settings of its `Marginal`."""
        return replace(self, marginal=replace(self.marginal, **changes))

    def site(self, arguments: Arguments) -> Site:
        return self.marginal.program.sites(arguments)[self.infer]

    def fixed(self, seen: Values) -> dict[str, Any]:
        return {**seen, **dict(self.given)}

    def log_joint(self, arguments: Arguments, seen: Values) -> Array:
        """log p(inferred site = v, seen) for each of its values v: [value]."""
        fixed = self.fixed(seen)

        def at(value: Array) -> Array:
            return self.marginal.log_density(arguments, {**fixed, self.infer: value})

        return self.marginal.each(at, self.site(arguments).values)

    def log_evidence(self, arguments: Arguments, seen: Values) -> Array:
        """log p(seen)."""
        if self.site(arguments).values:
            return logsumexp(self.log_joint(arguments, seen))
        return self.marginal.log_density(arguments, self.fixed(seen))

    def scores(self, arguments: Arguments, seen: Values) -> Array:
        """Each value's log joint less the best one's; exactly 0 for all that tie: [value]."""
        log_joint = self.log_joint(arguments, seen)
        best = jax.lax.stop_gradient(log_joint.max())
        return self._tied(log_joint - best, best, arguments, seen)

    def _tied(self, gap: Array, size: Array, arguments: Arguments, seen: Values) -> Array:
        """`gap`, or 0 where it is within the error of log joints of this `size`."""
        marginal = self.marginal
        exact = marginal.is_exact(arguments, self.fixed(seen))
        error = 0.0 if exact else panels.TOLERANCE[marginal.resolution] / 10
        tie = jnp.abs(gap) < error + 2e-14 * (1 + jnp.abs(size))
        return gap - jax.lax.stop_gradient(jnp.where(tie, gap, 0))

    def log_posterior(self, arguments: Arguments, seen: Values) -> Array:
        """log p(inferred site = v | seen): [value]."""
        log_joint = self.log_joint(arguments, seen)
        return log_joint - logsumexp(log_joint)

    def d(self, arguments: Arguments, seen: Values) -> Array:
        """The log posterior ratio of the second value to the first."""
        first, second = self.log_joint(arguments, seen)
        return self._tied(second - first, first, arguments, seen)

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
            return alone.d(own, seen) - alone.prior_log_odds(own, seen)

        return sign * _each_item(ratio, arguments, seen)

    def summed(self, arguments: Arguments, seen: Values) -> Array:
        """log mean exp of the variable on each item alone: in search, a cheap `variable`."""
        each = computed_once(_each_item(self.variable, arguments, seen))
        return logsumexp(each) - jnp.log(arguments["set_size"])

    def prior_log_odds(self, arguments: Arguments, seen: Values) -> Array:
        program = self.marginal.program
        if program.parents(arguments)[self.infer] & program.sites(arguments).keys():
            blind = replace(self.marginal.joint, unseen=tuple(seen))
            return self.refined(joint=blind).d(arguments, seen)
        trace = program.run(arguments, any_value)
        first, second = trace[self.infer]["fn"].log_prob(jnp.array(self.site(arguments).values))
        return second - first

    def estimates(self, arguments: Arguments, seen: Values) -> tuple[Array, Array]:
        """Candidate estimates and their log heights, both [candidate]; the highest is reported."""
        fixed = self.fixed(seen)
        if self.readout == "map":
            return estimates.modes(self.marginal, arguments, fixed)
        return estimates.mean(self.marginal, arguments, fixed)[None], jnp.zeros(1)

    def estimate(self, arguments: Arguments, seen: Values) -> Array:
        values, heights = self.estimates(arguments, seen)
        return values[jnp.argmax(heights)] if len(values) > 1 else values[0]

    def estimate_sd(self, arguments: Arguments, seen: Values) -> Array:
        """The posterior's standard deviation."""
        return jnp.sqrt(estimates.variance(self.marginal, arguments, self.fixed(seen)))

    @property
    def derived(self) -> tuple[str, ...]:
        """What the decision needs of the posterior."""
        if self.rule is not None:
            return tuple(name for name in DERIVED if name in self.rule.arguments)
        return ("log_posterior",) if self.marginal.joint.target is None else ("estimate",)

    @property
    def period(self) -> float | None:
        """The length of the circle that the response lies on, if it does."""
        return self.marginal.joint.period if self.response.continuous else None

    def is_polynomial(self, arguments: Arguments, seen: Values) -> bool:
        """Whether the decision variable is proved to be a polynomial in what is seen."""
        fixed = self.fixed(seen) | ({self.infer: 0} if self.site(arguments).values else {})
        if self.derived and not self.marginal.is_gaussian(arguments, fixed, seen):
            return False
        continuous = self.site(arguments).values is None
        if self.rule is None:
            return continuous or self.response.by_criteria
        known = {"estimate": 1, "estimate_sd": 0} if continuous else {"d": 2, "local_d": 2}
        values = {name: value for name, value in arguments.items() if name != "set_size"}
        shapes = {
            name: jax.eval_shape(lambda name=name: getattr(self, name)(arguments, seen))
            for name in self.derived
        }
        rule, inputs = self.rule, {**values, **seen, **shapes}
        traced = Traced(lambda given: jnp.asarray(rule({**arguments, **given})), inputs)
        degrees = {n: known.get(n, np.inf) if n in shapes else int(n in seen) for n in inputs}
        return bool(np.isfinite(traced.degrees(degrees)))

    def may_be_impossible(self, arguments: Arguments, seen: Values) -> bool:
        """Whether something could be seen that no hypothesis allows."""
        sites = self.marginal.program.sites(arguments)
        unseen = self.marginal.joint.unseen
        unbounded = (dist.Normal, dist.VonMises, Circular, dist.StudentT, dist.Laplace)
        return any(sites[name].family not in unbounded for name in seen if name not in unseen)

    def ingredients(self, arguments: Arguments, seen: Values) -> dict[str, Array]:
        """What the decision is made from, by name."""
        names = self.derived
        if self.rule is None and names == ("log_posterior",):
            names = ("d",) if self.response.by_criteria else ("scores",)
        return {name: getattr(self, name)(arguments, seen) for name in names}

    def variable(self, arguments: Arguments, seen: Values) -> Array:
        """The decision variable: one number for a choice or an estimate, else a score each."""
        return self.decide(arguments, seen, self.ingredients(arguments, seen))

    def decide(self, arguments: Arguments, seen: Values, ingredients: Values) -> Array:
        if self.rule is None:
            return next(iter(ingredients.values()))
        variable = jnp.asarray(self.rule({**arguments, **seen, **ingredients}))
        counted = any(jnp.issubdtype(jnp.result_type(x), jnp.integer) for x in seen.values())
        if counted and variable.dtype != bool:
            variable = variable.astype(float)
        if not jnp.issubdtype(variable.dtype, jnp.floating):
            raise ValueError(
                "The decision rule returns a yes/no or a whole number. Return a signed quantity"
                " that is positive for response 1: `criterion - gap`, not `gap < criterion`."
            )
        if self.response.by_scores:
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
