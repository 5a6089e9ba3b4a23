"""The data beside experiments that a model might have produced on the same trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...models import Integral, Likelihood, Model, compiling, displays
from .. import predictive
from ..jobs import Job, subjects
from ..storage.record import Record

_POSTERIOR_DRAWS, _PRIOR_DRAWS = 600, 200


@dataclass(frozen=True)
class Replications:
    """The responses of the data and of many replications, with the trials that they share."""

    model: Model
    trials: pd.DataFrame
    responses: dict[str, np.ndarray]
    """Each column of responses, [1 + draw, trial]: the data first, then each replication."""
    conditions: list[str]

    @classmethod
    def of(cls, fit: Record, prior: bool) -> Replications:
        if prior:
            integral, draws = predictive.bind(fit, fit.likelihood, "prior", _PRIOR_DRAWS, {})
            return cls._run(fit.likelihood, integral, draws, fit.notes.conditions)
        responses = {}
        for name, observed in fit.idata["observed_data"].data_vars.items():
            stored = fit.idata["posterior_predictive"][str(name)].to_numpy()
            stored = stored.reshape(-1, len(fit.trials))
            some = stored[predictive.spaced(len(stored), _POSTERIOR_DRAWS)]
            responses[str(name)] = np.vstack([observed, some], dtype=some.dtype, casting="unsafe")
        return cls(fit.model, fit.trials, responses, fit.notes.conditions)

    @classmethod
    @compiling.in_double
    def before_fitting(cls, job: Job, seed: int) -> Replications:
        y = job.experimenter.unknowns.draw(np.random.default_rng(seed), _PRIOR_DRAWS)
        draws, conditions = job.experimenter.each(y), job.experimenter.conditions
        return cls._run(job.likelihood, job.integral(), draws, conditions)

    @classmethod
    @compiling.in_double
    def _run(
        cls, likelihood: Likelihood, integral: Integral, draws: list[Any], conditions: list[str]
    ) -> Replications:
        rng = np.random.default_rng(0)
        numbers = [likelihood.responses, *(integral.simulate(levels, rng) for levels in draws)]
        return cls(likelihood.model, likelihood.trials, likelihood.written(numbers), conditions)

    @classmethod
    def pooled(cls, parts: Sequence[Replications]) -> Replications:
        """Several subjects as one experiment."""
        count = min(len(part.responses["response"]) for part in parts)
        ends = np.cumsum([len(part.trials) for part in parts])
        each = [{name: values[:count] for name, values in p.responses.items()} for p in parts]
        responses = displays.merged(np.split(np.arange(ends[-1]), ends[:-1]), each)
        return replace(parts[0], trials=pd.concat([p.trials for p in parts]), responses=responses)

    def only(self, subject: Any) -> Replications:
        rows = rows_of(self.trials, subject)
        responses = {name: values[:, rows] for name, values in self.responses.items()}
        return replace(self, trials=self.trials.iloc[rows], responses=responses)

    def statistic(self, function: Callable[[pd.DataFrame], Any]) -> pd.DataFrame:
        """`function` of the data, beside its distribution over the replications."""
        found = []
        for draw in range(len(self.responses["response"])):
            # Copies in full-width types, whatever the function then does to them.
            own = {n: v[draw] + np.zeros(1, int) for n, v in self.responses.items()}
            value = function(self.trials.assign(**own))
            if np.ndim(value) > 1:
                raise ValueError("A statistic must return a number, or a Series of numbers.")
            single = np.ndim(value) == 0 and not isinstance(value, dict)
            found.append(pd.Series({function_name(function): value} if single else value))
        values = pd.concat(found, axis=1, ignore_index=True).astype(float)
        observed, rest = values[0], values.drop(columns=0)
        beyond = (rest.gt(observed, axis=0) + 0.5 * rest.eq(observed, axis=0)).sum(axis=1)
        return pd.DataFrame(
            {
                "observed": observed,
                "predicted": rest.mean(axis=1),
                "lower_95": rest.quantile(0.025, axis=1),
                "upper_95": rest.quantile(0.975, axis=1),
                "p_above": (beyond / rest.count(axis=1)).where(observed.notna()),
            }
        )


def function_name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "statistic").replace("<lambda>", "statistic")


def rows_of(trials: pd.DataFrame, subject: Any) -> np.ndarray:
    each = subjects(trials)
    if subject not in each:
        raise ValueError(
            f"There is no subject {subject!r}. There are: {', '.join(map(repr, each))}."
        )
    return each[subject]
