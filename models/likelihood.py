"""Step 3 for a table of trials, as a NumPyro distribution over the responses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from .behaviour.route import FINEST
from .experiments.integral import Accuracy, Integral
from .experiments.task import Task
from .experiments.term import Term, picked
from .generative.parameters import Parameter, check_known
from .generative.settings import one_of
from .numerics.compiling import in_double, outside_traces
from .trials.design import Levels, Varying
from .trials.displays import check_rows, merged

_CHECK_DRAWS = 24
_LOW = 0.16
"""A quantile of the priors. Small noises are the ones that need a fine integral."""


class Likelihood:
    """p(responses | stimuli, parameters), from a model's `likelihood`.

    Call it with parameter values for a NumPyro distribution with one entry per trial. Each value is
    a number, [trial] or [trial, item]; or [condition] for a parameter that has `conditions`.
    """

    trials: pd.DataFrame
    """The rows that have a response, or all if none has."""
    conditions: dict[str, list[Any]]
    """The labels of the conditions of each parameter that was given some, in order."""

    @in_double
    def __init__(
        self,
        model: Any,
        trials: pd.DataFrame,
        answered: np.ndarray | None = None,
        conditions: Mapping[str, str] | None = None,
        resolution: int | None = None,
    ) -> None:
        one_of("resolution", resolution, None, *range(FINEST + 1))
        self.answered = np.ones(len(trials), bool) if answered is None else answered
        self.model, self.trials = model, trials if self.answered.all() else trials[self.answered]
        self.tasks: list[Task] = model.tasks(self.trials)
        self.conditions, self._conditions, self._resolution = {}, {}, resolution
        self._planned: dict[Any, Integral] = {}
        check_known(self.parameters, conditions or ())
        for name, column in (conditions or {}).items():
            labels = [task.displays.labels(column) for task in self.using(name)]
            found, self._conditions[name] = self._distinct(name, labels)
            self.conditions[name] = found.tolist()

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The model's, less any that only other tasks have."""
        return {name: one for name, one in self.model.parameters.items() if self.using(name)}

    @cached_property
    def _responses(self) -> list[np.ndarray]:
        return [task.read() for task in self.tasks]

    @cached_property
    def responses(self) -> np.ndarray:
        """[trial]: an estimate, or else a column's number in `response_probability`, from 0.

        A trial without a response has a 0 here, and adds nothing to the log-likelihood.
        """
        found = merged([task.rows for task in self.tasks], [{"": r} for r in self._responses])[""]
        return np.append(found, found.dtype.type(0))[self._places]

    @property
    def _places(self) -> np.ndarray:
        """Of every trial among those answered; −1 for the rest."""
        return np.where(self.answered, np.cumsum(self.answered) - 1, -1)

    def written(self, responses: Any) -> dict[str, np.ndarray]:
        """Draws of the responses, [..., trial], as the table's columns for the rows of `trials`."""
        responses, parts = np.asarray(responses)[..., self.answered], []
        for task in self.tasks:
            own = responses if len(self.tasks) == 1 else responses[..., task.rows]
            own = own if task.response.continuous or own.dtype.kind == "i" else own.astype(int)
            found = task.response.write(own, task.displays)
            parts.append({name: v.astype(own.dtype, copy=False) for name, v in found.items()})
        return merged([task.rows for task in self.tasks], parts)

    def __call__(self, **parameters: Any) -> Responses:
        if not jax.config.values["jax_enable_x64"]:
            raise ValueError(
                "The likelihood needs double precision. Call numpyro.enable_x64() at the start of"
                " your script, before you make any JAX array."
            )
        check_known(self.model.parameters, parameters)
        found = {name: one.value(name, parameters) for name, one in self.parameters.items()}
        return Responses(self, {name: self._shaped(name, value) for name, value in found.items()})

    @in_double
    def check(self, **draws: Any) -> Accuracy:
        """Whether the integral is fine enough at these draws; if not, raise the `resolution`.

        Each parameter is a number, or an array with a first axis over draws. The likelihood is also
        held against direct simulation of the program, and a disagreement is an error.
        """
        count = max([len(value) for value in draws.values() if np.ndim(value)], default=1)
        rows = np.linspace(0, count - 1, min(count, _CHECK_DRAWS)).astype(int)
        arrays = {name: jnp.asarray(value, float) for name, value in draws.items()}
        if any(array.ndim and len(array) != count for array in arrays.values()):
            raise ValueError("Give every parameter as a number, or with one row for each draw.")
        each = [self(**{n: v[row] if v.ndim else v for n, v in arrays.items()}) for row in rows]
        integral, points = each[0].planned()[0], [jax.device_get(one.planned()[1]) for one in each]
        finer = integral.finer()
        if not all(one.agrees for one in finer.against_reference(points[0])):
            raise ValueError(
                "At these values the likelihood differs from direct simulation of the program."
                " Hand your NumPyro model to fitting.fit, which then uses a slower, general method."
            )
        gaps = [(finer.by_task(levels) - integral.by_task(levels)).sum() for levels in points]
        return Accuracy.of(np.array(gaps), len(self.trials))

    def using(self, name: str) -> list[Task]:
        """The tasks that have this parameter."""
        return [task for task in self.tasks if name in task.parameters]

    def scattered(self, name: str, index: Sequence[np.ndarray]) -> np.ndarray:
        """One index, [trial] or [trial, column], from those of the tasks `using` a parameter."""
        tasks, per_item = self.using(name), any(own.ndim > 1 for own in index)
        width = max(task.displays.width for task in tasks) if per_item else 1
        whole = np.zeros((len(self.trials), width), int)
        for task, own in zip(tasks, index, strict=True):
            own = task.displays.by_column(own) if own.ndim > 1 else own[:, None]
            whole[task.rows, : own.shape[1] if own.shape[1] > 1 else None] = own
        return whole if per_item else whole[:, 0]

    def _distinct(self, name: str, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        found = np.unique(np.concatenate([own.ravel() for own in values]))
        return found, self.scattered(name, [np.searchsorted(found, own) for own in values])

    def held(self, values: Mapping[str, Any]) -> dict[str, Varying]:
        """Parameters at known values on the rows of `trials`."""
        check_known(self.model.parameters, values)
        found = {}
        for name in (name for name in values if name in self.parameters):
            own = []
            for task in self.using(name):
                value = task.own({name: values[name]}, len(self.trials))[name]
                own.append(task.arrange(name, task.parameters[name].checked(name, value)))
            found[name] = Varying(*self._distinct(name, own))
        return found

    @in_double
    def integral(
        self,
        index: Mapping[str, np.ndarray],
        fixed: Levels,
        in_use: Levels | None = None,
        responses: bool = True,
    ) -> Integral:
        """Planned for levels that are shared as `index` says, at the coarsest resolution.

        Shortcuts are tested at the `fixed` levels, at any others `in_use`, and over the priors.
        """
        terms, known = [], {**fixed, **(in_use or {})}
        # Choices alone are sampled sooner on an emulator, but that serves estimates poorly.
        estimates = any(task.response.continuous for task in self.tasks)
        for number, task in enumerate(self.tasks):
            own, picks = task.share(index)
            levels = picked(known, {name: picks[name] for name in picks if name in known})
            blank = np.zeros(len(task.rows), float if task.response.continuous else int)
            response = self._responses[number] if responses else blank
            experiment = task.experiment(own, levels)
            terms.append(
                Term(task, experiment if estimates else experiment.off_lattice(), picks, response)
            )
        return Integral(tuple(terms), index, fixed)

    def like(self, fitted: Likelihood) -> Likelihood:
        """With lapses spread over the range that they had on other trials."""
        spans = {task.name: task.span for task in fitted.tasks}
        self.tasks = [replace(task, fitted_span=spans.get(task.name)) for task in self.tasks]
        return self

    def _shaped(self, name: str, value: Any) -> Any:
        """A value as an array over the answered trials or the conditions, or as one number."""
        value = value if isinstance(value, Array) else np.asarray(value)
        if name in self.conditions and value.ndim:
            if value.shape != (count := len(self.conditions[name]),):
                raise ValueError(
                    f"{name} has {count} conditions, so its shape cannot be {value.shape}."
                )
            return value
        check_rows(name, value.shape, len(self.answered))
        return value[self.answered] if value.ndim and len(value) == len(self.answered) else value

    def indexed(self, values: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """For a distribution's `parameters`: which level each trial has, and the levels."""
        index, levels = {}, {}
        for name, value in values.items():
            shape = (len(self.trials), *jnp.shape(value)[1:])
            if name in self.conditions and jnp.ndim(value):
                index[name], levels[name] = self._conditions[name], value
            elif isinstance(value, np.ndarray):
                levels[name], index[name] = self.held({name: value})[name]
            else:
                numbers = np.arange(jnp.size(value)).reshape(jnp.shape(value))
                index[name], levels[name] = np.broadcast_to(numbers, shape), jnp.ravel(value)
        return index, {name: jnp.asarray(value, float) for name, value in levels.items()}

    def settled(self, index: Mapping[str, np.ndarray]) -> Integral:
        """The integral that the distribution uses, which is planned and checked only once."""
        key = tuple((name, i.shape, i.tobytes()) for name, i in index.items())
        if key not in self._planned:
            self._planned[key] = outside_traces(lambda: self._settle(dict(index)))
        return self._planned[key]

    def _settle(self, index: Mapping[str, np.ndarray]) -> Integral:
        """The coarsest resolution that the next agrees with, at typical and at small values."""
        answered = "response" in self.trials and bool(self.trials["response"].notna().all())
        integral = self.integral(index, {}, responses=answered)
        found = integral.at(1).against_reference()
        for problem in filter(None, (one.problem for one in found)):
            raise ValueError(problem)
        integral = integral.without_shortcuts(found) or integral
        if self._resolution is not None:
            return integral.at(self._resolution)
        low = {n: np.quantile(v, _LOW) for t in self.tasks[::-1] for n, v in t.plausible().items()}
        return integral.settled([{n: 0 * v + low[n] for n, v in integral.typical.items()}])


class Responses(dist.Distribution):
    """The distribution of every trial's response. Impossible parameter values have no chance."""

    arg_constraints: dict[str, Any] = {}
    pytree_data_fields = ("parameters",)
    pytree_aux_fields = ("likelihood",)

    def __init__(self, likelihood: Likelihood, parameters: dict[str, Any]) -> None:
        self.likelihood, self.parameters = likelihood, parameters
        super().__init__(batch_shape=likelihood.answered.shape, validate_args=False)

    @property
    def support(self) -> Any:
        if any(task.response.continuous for task in self.likelihood.tasks):
            return dist.constraints.real
        return dist.constraints.nonnegative_integer

    def planned(self) -> tuple[Integral, dict[str, Any]]:
        """The integral, and the levels to give it."""
        index, levels = self.likelihood.indexed(self.parameters)
        return self.likelihood.settled(index), levels

    def _each_task(self, function: Any, arrays: Array, missing: Any) -> Array:
        """`function(term, its levels, its part of arrays)`, for `arrays` [row, ..., trial]."""
        (integral, levels), likelihood = self.planned(), self.likelihood
        places = np.flatnonzero(likelihood.answered)
        parts = [
            function(term, picked(levels, term.picks), arrays[..., places[term.task.rows]])
            for term in integral.terms
        ]
        order = np.argsort(np.concatenate([term.task.rows for term in integral.terms]))
        parts.append(jnp.full_like(parts[0][:, :1], missing))
        return jnp.concatenate(parts, axis=1)[:, np.append(order, -1)[likelihood._places]]

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        def own(term: Term, levels: Levels, response: Array) -> Array:
            allowed = [term.task.parameters[name].allows(v).all() for name, v in levels.items()]
            valid, kind = jnp.array(allowed).all(), term.task.response
            if not kind.continuous:
                counts = kind.counts(term.task.displays.set_size)
                count = term.experiment.response_count if counts is None else counts
                valid &= (response >= 0) & (response < count) & (response % 1 == 0)
                response = jnp.where(valid, response, 0).astype(int)
            return jnp.where(valid, _log_prob(term.behaviour, levels, response), -jnp.inf)

        value = jnp.broadcast_to(value, jnp.broadcast_shapes(jnp.shape(value), self.batch_shape))
        return self._each_task(own, value.reshape(-1, value.shape[-1]), 0).reshape(value.shape)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        def own(term: Term, levels: Levels, normals: Array) -> Array:
            return term.task.response.recorded(_draw(term.behaviour, levels, normals))

        normals = jax.random.normal(key, (int(np.prod(sample_shape)), 2, *self.batch_shape))
        return self._each_task(own, normals, 0).reshape(self.shape(sample_shape))


@jax.jit
def _log_prob(behaviour: Any, levels: Levels, responses: Array) -> Array:
    return jax.vmap(lambda response: behaviour.log_prob(levels, response))(responses)


@jax.jit
def _draw(behaviour: Any, levels: Levels, normals: Array) -> Array:
    return jax.vmap(behaviour(levels).draw)(normals)
