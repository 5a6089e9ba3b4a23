"""Hold Step 3 against the reference's simulation, on every kind of trial."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from .. import reference
from ..behaviour.route import FINEST, Integrand
from ..generative.densities import OUTSIDE
from ..generative.world import Values
from ..inference.independence import check_items
from ..numerics.compiling import in_batches, jit_for
from ..responses.reproductions import in_span
from ..trials.design import Design, Levels, look_up
from .experiment import Experiment
from .posterior_check import IMPOSSIBLE, UNRESOLVED, Posteriors, row_of

_MOST_VALUES = 24
_REPEATS, _FEWEST_REPEATS = 1024, 64
_FAST_TERMS = 1.5e7
"""The work allowed for deciding all draws."""
_QUANTILES = (0.1, 0.5, 0.9)


class Agreement(NamedTuple):
    """Computed probabilities against frequencies in the reference's simulation."""

    rms: float
    expected_rms: float
    """What sampling noise alone would give."""
    agrees: bool
    problem: str | None = None
    """What is wrong with Step 2, if anything."""

    @property
    def unresolved(self) -> bool:
        """Whether Step 2 differs from the reference's at every resolution."""
        return self.problem == UNRESOLVED


class Check:
    """The reference's responses to each kind of trial, at one set of parameter values.

    NumPyro draws the measurements, for the trials as they were given. The package's Step 2 turns
    them into responses, once it has matched the reference's posterior on some of them.
    """

    rows: np.ndarray
    """[kind]: the trials."""
    responses: np.ndarray
    """[kind, repeat]"""
    resolution: int
    """The coarsest level, from 1, at which Step 2 was right."""
    problem: str | None = None
    """What is wrong with Step 2, if anything."""

    def __init__(self, experiment: Experiment, parameters: Levels, effort: float = 1.0) -> None:
        """`effort` scales the work."""
        self._experiment, self.resolution = experiment, 1
        self._levels, self._rng = {**experiment.columns, **parameters}, np.random.default_rng(0)
        design, integrand = experiment.design, experiment.integrand
        groups = [np.flatnonzero(design.set_size == size) for size in np.unique(design.set_size)]
        most = max(8, _MOST_VALUES // len(groups))
        groups = [rows[design.take(rows).kinds(self._levels, most)] for rows in groups]
        self.rows, self._share = np.concatenate(groups), effort / len(groups)
        work = sum(len(g) * integrand.at(1).terms(self._trial(design.take(g), 0)) for g in groups)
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
            at = in_span(at, self._experiment.span, self._experiment.integrand.decision.period)
            near = np.ptp(self.quantiles, axis=1, keepdims=True) / 50 + 1e-9 * np.abs(at)
            low, high = ((simulated <= (at + side * near)[:, None]).mean(1) for side in (-1, 1))
        gap = np.clip(computed, low, high) - computed
        variance = np.abs(computed * (1 - computed)) / repeats
        rms, expected = float(np.sqrt(np.mean(gap**2))), float(np.sqrt(variance.mean()))
        close = np.abs(gap) < 5 * np.sqrt(variance) + 5 / repeats + error
        chance = 1 + 5 / np.sqrt(len(computed))
        agrees = close.all() and rms < chance * expected + 1 / repeats + error / 2
        return Agreement(rms, expected, bool(agrees) and self.problem is None, self.problem)

    def _trial(self, design: Design, row: int) -> dict[str, Any]:
        values = look_up(self._levels, {name: i[row] for name, i in design.index.items()})
        return {**values, "set_size": int(design.set_size[row])}

    def _simulate(self, design: Design) -> np.ndarray:
        """Trials of one set size: [kind, repeat]."""
        integrand, rng, set_size = self._experiment.integrand, self._rng, int(design.set_size[0])
        arguments, drawn = look_up(self._levels, design.index), []
        for row in range(len(design)):
            own = jax.tree.map(lambda a, row=row: a[row], (arguments, dict(design.stimuli)))
            runner = reference.Runner(integrand.world.program, set_size, own[0])
            drawn.append(runner.respond(own[1], integrand.world.seen, self._repeats, rng))
        runner.validate(row_of(drawn[-1], 0), rng)
        seen = jax.tree.map(lambda *a: np.concatenate(a), *drawn)
        arguments = jax.tree.map(lambda a: np.repeat(a, self._repeats, axis=0), arguments)
        if integrand.decision.derived and set_size == self._experiment.design.set_size.max():
            some = self._rng.integers(len(design) * self._repeats, size=48)
            check_items(integrand.decision, set_size, row_of(arguments, some), row_of(seen, some))
        posteriors = Posteriors(
            integrand.decision, set_size, arguments, seen, self._share, self._repeats
        )
        while True:
            found = decisions(integrand.at(self.resolution), set_size, arguments, seen)
            if np.any(found.get("log_evidence", 0) < OUTSIDE):
                self.problem = IMPOSSIBLE
            elif np.isnan(found["variable"]).mean() > 0.002:
                self.problem = "The decision variable is not a number for some measurements."
                self.problem += " Check the rule, and the arguments of the program's distributions."
            elif not posteriors.match(found):
                if self.resolution < FINEST - 1:
                    self.resolution += 1
                    continue
                self.problem = UNRESOLVED
            return self._respond(found, arguments, set_size).reshape(len(design), -1)

    def _respond(self, found: Values, arguments: Values, set_size: int) -> np.ndarray:
        experiment, rng, kind = self._experiment, self._rng, self._experiment.response
        response = kind.decide_plainly(found["variable"], found["thresholds"], found["noise"], rng)
        lapsed = rng.random(len(response)) < arguments["lapse"]
        return kind.with_lapses(response, lapsed, set_size, experiment.span, rng)


def decisions(
    integrand: Integrand, set_size: int, arguments: Values, seen: Values
) -> dict[str, np.ndarray]:
    """The package's Step 2 for each of [measurement], in batches that share compiled code."""
    terms = integrand.terms({**row_of(arguments, 0), "set_size": set_size})
    batch = int(np.clip(2 ** np.floor(np.log2(2**19 / terms)), 1, _REPEATS))
    run = partial(_decide_batch(terms * 2e4), integrand, set_size)
    found = in_batches(lambda rows: run(*rows), (dict(arguments), dict(seen)), batch)
    if "d" in found:
        found["scores"] = np.column_stack([0 * found["d"], found["d"]])
    if "scores" in found:
        found["log_posterior"] = special.log_softmax(found["scores"], axis=1)
    return found


@partial(jit_for, static_argnums=(0, 1))
def _decide_batch(integrand: Integrand, set_size: int, arguments: Values, seen: Values) -> Any:
    decision = integrand.decision

    def one(values: Values, seen: Values) -> Mapping[str, Array]:
        arguments = {**values, "set_size": set_size}
        found = decision.ingredients(arguments, seen)
        found["variable"] = variable = decision.decide(arguments, seen, found)
        found["thresholds"] = decision.thresholds(arguments)
        if decision.derived == ("local_d",):
            found["scores"] = decision.scores(arguments, seen)
        if decision.derived and decision.may_be_impossible(arguments, seen):
            found["log_evidence"] = decision.log_evidence(arguments, seen)
        found["noise"] = integrand.response_noise(arguments, variable)
        return found

    return jax.vmap(one)(arguments, seen)
