"""The data beside experiments that a model might have produced on the same trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..models import Observer
from ..models.compiling import in_double
from ..models.table import Displays
from . import predictive
from .jobs import Job, subjects

if TYPE_CHECKING:
    from .results import Fit

_POSTERIOR_DRAWS, _PRIOR_DRAWS = 600, 200


@dataclass(frozen=True)
class Replications:
    model: Observer
    trials: pd.DataFrame
    responses: dict[str, np.ndarray]
    """Each column of responses, [1 + draw, trial]: the data first, then each replication."""
    conditions: list[str]

    @classmethod
    @in_double
    def of(cls, fit: "Fit", prior: bool) -> "Replications":
        if prior:
            experiment, draws = predictive.bind(fit, fit.displays, "prior", _PRIOR_DRAWS, {})
            return cls._run(
                fit.model, fit.trials, fit.displays, experiment, draws, fit.notes.conditions
            )
        responses = {}
        for name, observed in fit.idata["observed_data"].data_vars.items():
            stored = fit.idata["posterior_predictive"][str(name)].to_numpy()
            stored = stored.reshape(-1, len(fit.trials))
            some = stored[predictive.spaced(len(stored), _POSTERIOR_DRAWS)]
            responses[str(name)] = np.vstack([observed, some], dtype=some.dtype, casting="unsafe")
        return cls(fit.model, fit.trials, responses, fit.notes.conditions)

    @classmethod
    @in_double
    def before_fitting(cls, job: Job, seed: int) -> "Replications":
        problem, layouts = job.problem(), job.specification.layouts.values()
        y = problem.unknowns.draw(np.random.default_rng(seed), _PRIOR_DRAWS)
        conditions = list(dict.fromkeys(name for one in layouts for name in one.conditions))
        draws = problem.quantities.each(y)
        return cls._run(job.model, job.trials, job.displays, problem.experiment, draws, conditions)

    @classmethod
    def _run(
        cls,
        model: Observer,
        trials: pd.DataFrame,
        displays: Displays,
        experiment: Any,
        draws: list[Any],
        conditions: list[str],
    ) -> "Replications":
        numbers = [model.coding.read(displays), *predictive.simulated(experiment, draws, 0)]
        return cls(model, trials, model.coding.write(np.array(numbers), displays), conditions)

    @classmethod
    def pooled(cls, parts: Sequence["Replications"]) -> "Replications":
        """Several subjects as one experiment."""
        count = min(len(part.responses["response"]) for part in parts)
        responses = {
            name: np.hstack([part.responses[name][:count] for part in parts])
            for name in parts[0].responses
        }
        return replace(parts[0], trials=pd.concat([p.trials for p in parts]), responses=responses)

    def only(self, subject: Any) -> "Replications":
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
