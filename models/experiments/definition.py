"""Check an observer's program and options, and put its parts together."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from ..behaviour.route import Integrand
from ..generative.parameters import DECISION_NOISE, LAPSE, Parameter, spread_of
from ..generative.program import Arguments, Program, Site, ancestors
from ..generative.settings import number, one_of
from ..generative.world import World
from ..inference import circles
from ..inference.criteria import Criteria
from ..inference.decision import DERIVED, Decision
from ..inference.joint_density import JointDensity
from ..inference.marginal import Marginal
from ..numerics.compiling import in_double
from ..responses import Category, Choice, Estimate, Item, Response
from ..trials.columns import suggest

_WEBER_MOTOR = Parameter(
    lambda _: dist.LogNormal(np.log(0.08), 1.0),
    "nonnegative",
    "motor noise per unit of estimate",
    0.0,
)


@dataclass(frozen=True)
class Definition:
    """Everything about an observer that does not depend on the trials."""

    integrand: Integrand
    parameters: Mapping[str, Parameter]
    columns: Mapping[str, bool]
    """The columns read besides the stimuli, and whether each is required."""
    defaults: Mapping[str, float]
    per_item: tuple[str, ...]
    sized: bool
    """Whether the program takes `set_size`."""

    @property
    def response(self) -> Response:
        return self.integrand.decision.response

    def example(self, set_size: int = 3) -> Arguments:
        """Arguments of the simplest shapes, for questions about structure."""
        names = [*self.parameters, *(name for name, needed in self.columns.items() if needed)]
        return _example([*names, *self.defaults], self.per_item, set_size)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _example(names: Sequence[str], per_item: tuple[str, ...], set_size: int) -> Arguments:
    shapes = {name: np.zeros((set_size,) * (name in per_item)) for name in names}
    return {**shapes, "set_size": set_size}


def _constant_motor(motor_noise: Array) -> Array:
    return motor_noise


def _weber_motor(estimate: Array, motor_noise: Array) -> Array:
    return motor_noise * jnp.abs(estimate)


def _measurement(measurement: Array) -> Array:
    return measurement


@in_double
def define(
    response_names: tuple[str, ...],
    program: Callable[..., Any],
    infer: str,
    settings: Mapping[str, Hashable] | None,
    **options: Any,
) -> Definition:
    """Build the `Definition` for the arguments of `Observer`."""
    one_of("report", options["report"], None, "choice", "estimate")
    one_of("criterion", options["criterion"], "zero", "fixed", "linear", "quadratic")
    one_of("readout", options["readout"], "mean", "map")
    one_of("motor", options["motor"], "constant", "weber")
    one_of("confidence", options["confidence"], 0, *range(2, 11))
    one_of("symmetric", options["symmetric"], True, False)
    one_of("decision_noise", options["decision_noise"], True, False)
    fixed = tuple((settings or {}).items())
    true = Program(program, fixed)
    world = World(true, *(_names(options[role]) for role in ("stimulus", "measurement", "known")))
    belief = _belief(true, options["beliefs"])
    rule = None if options["rule"] is None else Program(options["rule"], fixed)
    if rule is None and options["criterion"] != "zero":
        if len(world.measurement) > 1:
            raise ValueError("A fitted criterion on several measurements needs a `rule`.")
        rule = Program(_measurement, renamed=(("measurement", world.measurement[0]),))

    read = {**true.arguments, **belief.arguments}
    if rule is not None:
        read |= {n: v for n, v in rule.arguments.items() if n not in (*DERIVED, *world.seen)}
    sized = read.pop("set_size", None) is not None
    priors, per_item = dict(options["priors"] or {}), _names(options["per_item"])
    defaults = dict(options["defaults"] or {})
    names = [name for name, needed in read.items() if needed or name in priors or name in defaults]
    arguments = _example(names, per_item, 3)
    site = _check_sites(world, belief, infer, dict(options["given"] or {}), arguments)

    estimating = options["report"] == "estimate" or not (options["report"] or site.values)
    given = tuple(dict(options["given"] or {}).items())
    _check_report(site, estimating, rule, options["readout"])
    asked = {"estimate", "estimate_sd"} & (rule.arguments.keys() if rule else set())
    # A known site that no latent affects is no evidence, and its density may well overflow.
    parents, believed = belief.parents(arguments), belief.sites(arguments).keys() - set(world.known)
    joint = JointDensity(
        belief, unseen=tuple(n for n in world.known if not ancestors(parents, (n,)) & believed)
    )
    if not site.values or asked or (estimating and rule is None):
        period = circles.period(belief, infer, world.measurement, arguments)
        joint = replace(joint, target=infer, period=period)
    two = site.values if len(site.values or ()) == 2 else None
    choice = Choice(two or (0, 1), response_names, ratings=options["confidence"])
    estimate = Estimate(joint.period, site.middle, *_limits_and_step(options))
    response = estimate if estimating else choice
    decision = Decision(Marginal(joint), infer, response, given, rule, readout=options["readout"])
    decision.marginal.latents(arguments, decision.fixed(dict.fromkeys(world.seen)))
    if site.values and not estimating:
        growth = _growth(belief, infer, names, per_item)
        kind = Item if growth and len(site.values) == arguments["set_size"] else Category
        scored = replace(decision, response=kind(site.values, response_names, growth))
        if growth or not two and (rule is None or _is_vector(world, scored, arguments)):
            decision = scored

    integrand, extra = _respond(Integrand(world, decision), not site.values, options)
    extra["lapse"] = LAPSE
    parameters = {name: Parameter.of(name, prior) for name, prior in priors.items()}
    for name, parameter in extra.items():
        parameters[name] = replace(parameter, prior=parameters.pop(name, parameter).prior)
    for name in priors.keys() - read.keys() - extra.keys():
        raise ValueError(
            f"There is a prior for '{name}', which nothing reads. {suggest(name, read)}"
        )
    criteria = integrand.decision.criteria
    if criteria is not None and criteria.arguments.keys() - {*parameters, *read}:
        raise ValueError("A linear or quadratic criterion needs the noise to be named `sigma`.")
    columns = {n: needed and n not in defaults for n, needed in read.items() if n not in parameters}
    return Definition(integrand, parameters, columns, defaults, per_item, sized)


def _limits_and_step(options: Mapping[str, Any]) -> tuple[tuple[float, float] | None, float]:
    span, step = options["response_range"], number("response_step", options["response_step"])
    if span is not None and not (np.shape(span) == (2,) and span[0] < span[1]):
        raise ValueError(f"response_range must be (lowest, highest), not {span!r}.")
    return span and (float(span[0]), float(span[1])), abs(step)


def _belief(true: Program, beliefs: Any) -> Program:
    if isinstance(beliefs, Program):
        return beliefs
    if callable(beliefs):
        # What `functools.partial` binds is a belief, which the true value must not replace.
        bound = getattr(beliefs, "keywords", {}).items()
        return Program(beliefs, (*true.settings, *(p for p in bound if isinstance(p[1], Hashable))))
    return believing(true, beliefs)


def believing(true: Program, beliefs: Any) -> Any:
    """The program with the arguments that `beliefs` maps to others or to numbers."""
    if callable(beliefs):
        return beliefs
    for name in dict(beliefs or {}).keys() - true.arguments.keys():
        problem = f"beliefs names '{name}', which is no argument of the program."
        raise ValueError(f"{problem} {suggest(name, true.arguments)}")
    pairs = dict(beliefs or {}).items()
    held = [(n, number(f"The belief about {n}", v)) for n, v in pairs if not isinstance(v, str)]
    renamed = tuple(pair for pair in pairs if isinstance(pair[1], str))
    return replace(true, renamed=renamed, settings=(*true.settings, *held))


def _check_sites(
    world: World, belief: Program, infer: str, given: Mapping[str, int], arguments: Arguments
) -> Site:
    """Refuse a program whose sites cannot play their roles. Returns the inferred site."""
    try:
        sites, believed = world.program.sites(arguments), belief.sites(arguments)
    except IndexError as error:
        raise ValueError(
            f"The program indexes a single number ({error}). If an argument holds one value per"
            " item, name it in per_item=."
        ) from error
    roles = [("stimulus", world.stimulus, sites), ("measurement", world.seen, sites)]
    roles += [("measurement", world.seen, believed), ("infer", (infer, *given), believed)]
    for role, names, among in roles:
        for name in names:
            if name not in among:
                raise ValueError(
                    f"The program has no site '{name}'. Name a site so, or pass {role}= with its"
                    f" name. {suggest(name, among)}"
                )
            if role != "stimulus" and among[name].family is None:
                raise ValueError(f"Site '{name}' is deterministic. Draw it with numpyro.sample.")
    site = believed[infer]
    if site.shape:
        raise ValueError(f"The inferred site '{infer}' must be one number, outside any plate.")

    parents = world.program.parents(arguments)
    sources = ancestors(parents, world.measurement, world.stimulus)
    for name in set(world.stimulus) - sources - set(world.known):
        raise ValueError(
            f"No measurement depends on site '{name}'. Use the value that the site returns:"
            f' {name} = numpyro.deterministic("{name}", …).'
        )
    causes = ancestors(parents, world.stimulus) | {infer}
    for name in sorted((sources & causes & sites.keys()) - set(world.stimulus)):
        raise ValueError(
            f"The measurement depends on site '{name}' other than through the stimulus, so a"
            f" trial's stimulus does not fix its noise. Add '{name}' to stimulus= and to the table."
        )
    return site


def _check_report(site: Site, estimating: bool, rule: Program | None, readout: str) -> None:
    """Refuse a response that the posterior over this site cannot give."""
    asked = rule.arguments.keys() if rule else set()
    for name in asked & {"d", "local_d", "log_posterior"} if not site.values else ():
        raise ValueError(
            f"The rule asks for {name}, but '{site.name}' is continuous. Ask for estimate and"
            " estimate_sd, or infer a discrete site."
        )
    if estimating and rule is None and len(site.values or ()) == 2:
        raise ValueError(
            f"report='estimate' needs a quantity, but '{site.name}' is one of two alternatives."
            " Leave report out, give a rule that returns the estimate, or infer a continuous site."
        )
    if readout == "map" and site.atoms:
        raise ValueError(
            f"Site '{site.name}' has point masses, whose density has no height to compare. Use"
            " readout='mean', or give each point a small width."
        )


def _growth(
    belief: Program, infer: str, names: list[str], per_item: tuple[str, ...]
) -> tuple[int, int] | None:
    """(a, b), if the inferred site has a + b N values for N items, as "absent, or which item"."""

    def values(set_size: int) -> tuple[int, ...]:
        return belief.sites(_example(names, per_item, set_size))[infer].values or ()

    if values(3) == values(4):
        return None
    first, step = len(values(3)), len(values(4)) - len(values(3))
    if len(values(6)) != first + 3 * step or values(3)[0] != values(6)[0] or step < 0:
        raise ValueError(f"The number of values of '{infer}' must grow evenly with the set size.")
    return first - 3 * step, step


def _is_vector(world: World, decision: Decision, arguments: Arguments) -> bool:
    """Whether the rule gives one score per class."""
    sites = world.program.sites(arguments)
    seen = {name: np.zeros(sites[name].shape) for name in world.seen}
    return jax.eval_shape(lambda: decision.variable(arguments, seen)).ndim > 0


def _respond(
    integrand: Integrand, continuous: bool, options: Mapping[str, Any]
) -> tuple[Integrand, dict[str, Parameter]]:
    """Add what stands between the decision variable and the response, with its parameters."""
    decision = integrand.decision
    if not decision.response.by_criteria:
        plain = {"criterion": "zero", "confidence": 0, "decision_noise": False}
        for name in (name for name, value in plain.items() if options[name] != value):
            raise ValueError(
                f"{name} applies only to a choice between two responses. Leave it out."
            )
        if not decision.response.continuous:
            return integrand, {}
        if options["motor"] == "weber":
            return replace(integrand, motor=Program(_weber_motor)), {"motor_noise": _WEBER_MOTOR}
        motor = replace(spread_of("noise of the response", 0.25, "nonnegative"), default=0.0)
        return replace(integrand, motor=Program(_constant_motor)), {"motor_noise": motor}

    # Criteria are in the stimulus's units unless the variable is made of log probabilities.
    measured = continuous
    if decision.rule is not None:
        measured = not decision.rule.arguments.keys() & {
            "d",
            "local_d",
            "log_posterior",
            "estimate_sd",
        }
    criteria = Criteria(options["criterion"], options["confidence"], options["symmetric"], measured)
    parameters = criteria.parameters()
    if options["decision_noise"]:
        in_units = spread_of(DECISION_NOISE.about, 0.25, "nonnegative")
        parameters["decision_noise"] = in_units if measured else DECISION_NOISE
    return replace(integrand, decision=replace(decision, criteria=Program(criteria))), parameters
