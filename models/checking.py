"""Hold Steps 2 and 3 against the reference, on every kind of trial."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from . import reference
from .behaviour.responses import in_span
from .behaviour.route import FINEST, Setup
from .compiling import jit_for
from .design import Design, Levels, look_up
from .experiment import Experiment
from .inference.densities import OUTSIDE
from .inference.independence import check_items
from .inference.mind import Mind
from .noises import concentration, wrap
from .world import Values

_MOST_SET_SIZES, _MOST_VALUES = 8, 24
_REPEATS, _FEWEST_REPEATS = 1024, 64
_FAST_TERMS, _REFERENCE_TERMS, _MOST_REFERENCE_TERMS = 1.5e7, 1e6, 3e7
"""The work allowed: for deciding all draws, for the reference's posteriors, and for one of them."""
_MOST_MEASUREMENTS = 24
_QUANTILES = (0.1, 0.5, 0.9)

IMPOSSIBLE = (
    "Some measurements are impossible under every hypothesis of the observer, so it has no"
    " posterior. Widen its prior to cover the stimuli, or give its noise tails."
)
UNRESOLVED = (
    "The observer's posterior could not be computed accurately: it differs from a brute-force"
    " calculation at every resolution. Simplify the latents, or widen the narrowest noise."
)


class Agreement(NamedTuple):
    """Computed probabilities against frequencies in the reference's simulation."""

    rms: float
    expected_rms: float
    """What sampling noise alone would give."""
    agrees: bool


class Check:
    """The reference's responses to each kind of trial, at one set of parameter values.

    NumPyro draws the measurements, for the trials as they were given. The package's Step 2 turns
    them into responses, once it has matched the reference's posterior on some of them.
    """

    rows: np.ndarray
    """[kind]: the trials."""
    responses: np.ndarray
    """[kind, repeat]"""
    level: int
    """The coarsest level, from the one asked for, at which Step 2 was right."""
    problem: str | None = None
    """What is wrong with Step 2, if anything."""

    def __init__(
        self, experiment: Experiment, parameters: Levels, level: int, effort: float = 1.0
    ) -> None:
        """`effort` scales the work."""
        self._experiment, self.level = experiment, level
        self._levels, self._rng = {**experiment.columns, **parameters}, np.random.default_rng(0)
        design, setup = experiment.design, experiment.setup
        sizes = np.unique(design.set_size)
        sizes = sizes[
            np.unique(np.linspace(0, len(sizes) - 1, _MOST_SET_SIZES).round().astype(int))
        ]
        groups = [np.flatnonzero(design.set_size == size) for size in sizes]
        most = max(8, _MOST_VALUES // len(groups))
        groups = [rows[design.take(rows).kinds(self._levels, most)] for rows in groups]
        self.rows, self._share = np.concatenate(groups), effort / len(groups)
        work = sum(len(g) * setup.at(level).terms(self._trial(design.take(g), 0)) for g in groups)
        self._repeats = int(max(effort * min(_FAST_TERMS / work, _REPEATS), _FEWEST_REPEATS))
        self.responses = np.concatenate([self._simulate(design.take(rows)) for rows in groups])

    @property
    def quantiles(self) -> np.ndarray:
        """Where a computed CDF of an estimate is best compared: [kind, 3]."""
        return np.quantile(self.responses, _QUANTILES, axis=1).T

    def agreement(self, computed: np.ndarray, error: float, at: Any = None) -> Agreement:
        """`computed` is [kind, response] probabilities, or a CDF [kind, value] `at` those values.

        `error` is how far off the method may be.
        """
        simulated, repeats = self.responses[..., None], self._repeats
        if at is None:
            low = high = (simulated == np.arange(computed.shape[1])).mean(1)
        else:
            # An estimate may pile up at one value, where its CDF jumps.
            at = in_span(at, self._experiment.span, self._experiment.setup.mind.period)
            near = np.ptp(self.quantiles, axis=1, keepdims=True) / 50 + 1e-9 * np.abs(at)
            low, high = ((simulated <= (at + side * near)[:, None]).mean(1) for side in (-1, 1))
        gap = np.clip(computed, low, high) - computed
        variance = np.abs(computed * (1 - computed)) / repeats
        rms, expected = float(np.sqrt(np.mean(gap**2))), float(np.sqrt(variance.mean()))
        close = np.abs(gap) < 5 * np.sqrt(variance) + 5 / repeats + error
        chance = 1 + 5 / np.sqrt(len(computed))
        agrees = close.all() and rms < chance * expected + 1 / repeats + error / 2
        return Agreement(rms, expected, bool(agrees) and self.problem is None)

    def _trial(self, design: Design, row: int) -> dict[str, Any]:
        values = look_up(self._levels, {name: i[row] for name, i in design.index.items()})
        return {**values, "set_size": int(design.set_size[row])}

    def _simulate(self, design: Design) -> np.ndarray:
        """Trials of one set size: [kind, repeat]."""
        setup, rng, set_size = self._experiment.setup, self._rng, int(design.set_size[0])
        arguments, drawn = look_up(self._levels, design.index), []
        for row in range(len(design)):
            own = jax.tree.map(lambda a, row=row: a[row], (arguments, dict(design.stimuli)))
            runner = reference.Runner(setup.world.program, set_size, own[0])
            drawn.append(runner.respond(own[1], setup.world.seen, self._repeats, rng))
        runner.validate(_row(drawn[-1], 0), rng)
        seen = jax.tree.map(lambda *a: np.concatenate(a), *drawn)
        arguments = jax.tree.map(lambda a: np.repeat(a, self._repeats, axis=0), arguments)
        if setup.mind.derived and set_size == self._experiment.design.set_size.max():
            some = self._rng.integers(len(design) * self._repeats, size=48)
            check_items(setup.mind, set_size, _row(arguments, some), _row(seen, some))
        posteriors = Posteriors(setup.mind, set_size, arguments, seen, self._share, self._repeats)
        while True:
            found = decisions(setup.at(self.level), set_size, arguments, seen)
            if np.any(found.get("log_evidence", 0) < OUTSIDE):
                self.problem = IMPOSSIBLE
            elif np.isnan(found["variable"]).mean() > 0.002:
                self.problem = "The decision variable is not a number for some measurements."
                self.problem += " Check the rule, and the arguments of the program's distributions."
            elif not posteriors.match(found):
                if self.level < FINEST - 1:
                    self.level += 1
                    continue
                self.problem = UNRESOLVED
            return self._respond(found, arguments, set_size).reshape(len(design), -1)

    def _respond(self, found: Values, arguments: Values, set_size: int) -> np.ndarray:
        experiment, rng, variable = self._experiment, self._rng, found["variable"]
        mind, count = experiment.setup.mind, len(variable)
        lapsed = rng.random(count) < arguments["lapse"]
        if mind.report == "estimate":
            noise = found["motor"] * rng.normal(size=count)
            if mind.period is not None:
                unit = mind.period / (2 * np.pi)
                noise = unit * rng.vonmises(0, np.asarray(found["motor"]))
            response = np.where(lapsed, rng.uniform(*experiment.span, count), variable + noise)
            return in_span(response, experiment.span, mind.period)
        if mind.report == "choice":
            variable = variable + arguments.get("decision_noise", 0) * rng.normal(size=count)
            excess, heads = variable[:, None] - found["thresholds"], rng.random((count, 1)) < 0.5
            response, options = np.sum((excess > 0) | (excess == 0) & heads, 1), excess.shape[1] + 1
        else:
            best = variable == variable.max(1, keepdims=True)
            response, options = np.argmax(best * rng.random(best.shape), 1), best.shape[1]
        return np.where(lapsed, rng.integers(options, size=count), response)


class Posteriors:
    """The reference's posteriors for some of many measurements, worked out when first needed."""

    def __init__(
        self,
        mind: Mind,
        set_size: int,
        arguments: Values,
        seen: Values,
        share: float = 1.0,
        stride: int = 1,
    ) -> None:
        """Arrays start with the axis [measurement]. Every `stride`-th is of another kind."""
        self._mind, self._rng = mind, np.random.default_rng(0)
        self._case = cache(
            lambda row: (
                reference.Runner(mind.marginal.program, set_size, _row(arguments, row)),
                mind.fixed(_row(seen, row)),
            )
        )
        self._posterior = cache(
            lambda row, effort: reference.posterior(*self._case(row), mind.infer, self._rng, effort)
        )
        self._rows, self._terms = np.zeros(0, int), 0.0
        if mind.derived:
            runner, fixed = self._case(0)
            self._terms = reference.terms(runner, fixed, mind.infer)
            kinds = self._rng.permutation(len(jax.tree.leaves(seen)[0]) // stride)
            count = max(share * min(_REFERENCE_TERMS / self._terms, _MOST_MEASUREMENTS), 1)
            self._rows = np.resize(kinds, int(count)) * stride + np.arange(int(count)) % stride
            for row in self._rows:
                runner, fixed = self._case(row)
                runner.validate(fixed, self._rng)

    def match(self, found: Values) -> bool:
        """Whether the `log_posterior`, `estimate` and `estimate_sd` in `found` are right."""
        if self._terms > _MOST_REFERENCE_TERMS:
            return True
        return all(self._matches(row, _row(found, row)) for row in np.unique(self._rows))

    def _matches(self, row: int, found: Values) -> bool:
        """Spend more on the reference only while it disagrees, and allow for its own error."""
        gaps, efforts = [], (1, 3, 9) if 81 * self._terms < _MOST_REFERENCE_TERMS else (1, 2)
        for effort in efforts:
            if (posterior := self._posterior(row, effort)) is None:
                return True  # its search found no possible value, which shows nothing
            gaps.append(self._gaps(posterior, found))
            if np.all(np.abs(gaps[-1]) <= 1 + 400 * posterior.sampling_error):
                return True
        return bool(np.abs(gaps[-1]).max() <= 1 + 3 * np.abs(gaps[-1] - gaps[-2]).max())

    def _gaps(self, posterior: reference.Posterior, found: Values) -> np.ndarray:
        """Differences from the reference, in units of what is allowed."""
        period, gaps = self._mind.marginal.joint.period, []
        if "log_posterior" in found:
            chance = np.exp(found["log_posterior"])
            gaps += [*((chance - posterior.chance) / (0.002 + 0.03 * chance * (1 - chance)))]
        mean, sd = posterior.mean_and_sd(period)
        allowed = 0.01 * sd + 1e-9 * abs(mean) + 1e-300
        if "estimate_sd" in found:
            gaps.append((found["estimate_sd"] - sd) / (3 * allowed))
        if "estimate" in found:
            offsets = found["estimate"] - np.append(mean, posterior.values)
            offsets = offsets if period is None else wrap(offsets, period)
            if self._mind.readout == "mean":
                gaps.append(offsets[0] / allowed)
            elif (height := posterior.log_density) is not None:
                # Peaks may tie, so what is asked of a mode is that it be as high as any.
                near = np.abs(offsets[1:]) <= max(allowed, np.sort(np.abs(offsets[1:]))[0])
                for side in (offsets[1:] >= 0, offsets[1:] <= 0):
                    near |= np.abs(offsets[1:]) == np.abs(offsets[1:])[side].min(initial=np.inf)
                gaps.append(min((height.max() - height[near].max(initial=-np.inf)) / 0.02, 1e6))
        return np.array(gaps)


def _row(arrays: Values, row: Any) -> dict[str, Any]:
    return {name: values[row] for name, values in arrays.items()}


def decisions(
    setup: Setup, set_size: int, arguments: Values, seen: Values
) -> dict[str, np.ndarray]:
    """The package's Step 2 for each of [measurement], in batches that share compiled code."""
    count = len(jax.tree.leaves(seen)[0])
    terms = setup.terms({**_row(arguments, 0), "set_size": set_size})
    batch = int(np.clip(2 ** np.floor(np.log2(2**19 / terms)), 1, _REPEATS))
    run = partial(_decide_batch(terms * 2e4), setup, set_size)
    batches = np.minimum(np.arange(-(-count // batch) * batch), count - 1).reshape(-1, batch)
    parts = [run(_row(arguments, rows), _row(seen, rows)) for rows in batches]
    found = jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)
    if "d" in found:
        found["scores"] = np.column_stack([0 * found["d"], found["d"]])
    if "scores" in found:
        found["log_posterior"] = special.log_softmax(found["scores"], axis=1)
    return found


@partial(jit_for, static_argnums=(0, 1))
def _decide_batch(setup: Setup, set_size: int, arguments: Values, seen: Values) -> Any:
    mind = setup.mind

    def one(values: Values, seen: Values) -> Mapping[str, Array]:
        arguments = {**values, "set_size": set_size}
        found = mind.ingredients(arguments, seen)
        found["variable"] = variable = mind.decide(arguments, seen, found)
        found["thresholds"] = mind.thresholds(arguments)
        if mind.derived == ("local_d",):
            found["scores"] = mind.scores(arguments, seen)
        if mind.derived and mind.may_be_impossible(arguments, seen):
            found["log_evidence"] = mind.log_evidence(arguments, seen)
        if mind.report == "estimate":
            found["motor"] = setup.motor_noise(arguments, variable)
            if mind.period is not None:
                information = (mind.period / (2 * np.pi) / jnp.maximum(found["motor"], 1e-9)) ** 2
                found["motor"] = concentration(information)
        return found

    return jax.vmap(one)(arguments, seen)
