"""What an observer of one task and a joint model of several have in common."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .experiments import predictions
from .experiments.task import Task
from .generative.parameters import Parameter, check_known
from .generative.settings import signature
from .likelihood import Likelihood
from .numerics.compiling import in_double
from .trials import columns
from .trials.displays import check_size, merged, on_rows
from .trials.views import Statistic, View


class Model:
    """Anything that `fitting` can fit: an `Observer`, or a `Joint` of several."""

    formulas: tuple[str, ...] = ()
    """Formulas that a fit uses for parameters that it is given nothing else about."""
    arguments: dict[str, Any]
    """What the model was made with, defaults included."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        bound = signature(cls.__init__).bind_partial(model, *args, **kwargs)
        bound.apply_defaults()
        model.arguments = dict(list(bound.arguments.items())[1:])
        model.arguments |= model.arguments.pop("options", {})
        return model

    @property
    def name(self) -> str:
        """The model's name on the command line."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Every parameter, by name."""
        raise NotImplementedError

    @property
    def setting_names(self) -> set[str]:
        """What `with_settings` can change from the command line or in a factorial set."""
        raise NotImplementedError

    @property
    def reads(self) -> set[str]:
        """The columns that say what was shown."""
        raise NotImplementedError

    @property
    def uses(self) -> set[str]:
        """Every column that a fit or its checks may look at."""
        raise NotImplementedError

    @property
    def scoring(self) -> Any:
        """Two models' likelihoods can be compared only if this is the same."""
        raise NotImplementedError

    @property
    def is_own(self) -> bool:
        """Whether code of the user's is part of the model."""
        raise NotImplementedError

    def with_settings(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        return type(self)(**{**self.arguments, **changes})

    def tasks(self, trials: pd.DataFrame) -> list[Task]:
        """The trials that each observer answers."""
        raise NotImplementedError

    def shown(
        self, trials: pd.DataFrame, parameters: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The rows that have a stimulus or a response, and the `parameters` on those rows."""
        raise NotImplementedError

    def validate(self, task: Task) -> None:
        """Refuse trials that cannot be the model's, for a fit of them would look plausible."""
        raise NotImplementedError

    def comparisons(
        self, task: Task, responses: Mapping[str, np.ndarray], conditions: list[str]
    ) -> Iterator[tuple[View, Statistic]]:
        """A task's predictive checks, for responses [1 + draw, trial] with the data first."""
        raise NotImplementedError

    def predict(self, trials: pd.DataFrame, **parameters: Any) -> pd.DataFrame:
        raise NotImplementedError

    def simulate(
        self, trials: pd.DataFrame | int, seed: int = 0, **parameters: Any
    ) -> pd.DataFrame:
        raise NotImplementedError

    @in_double
    def likelihood(
        self,
        trials: pd.DataFrame,
        conditions: Mapping[str, str] | None = None,
        resolution: int | None = None,
    ) -> Likelihood:
        """Step 3 as a NumPyro distribution, for a model of your own or for NumPyro's samplers.

        Parameters
        ----------
        conditions
            A column for each parameter that is to have one value per condition, such as
            `{"sigma": "contrast"}`. Trials of one condition then share their work.
        resolution
            From 0 to 4. By default, the coarsest that is accurate at values typical of the priors.
        """
        found = Likelihood(self, trials, _answered(trials), conditions, resolution)
        for task in found.tasks:
            self.validate(task)
        return found

    @in_double
    def log_likelihood(self, trials: pd.DataFrame, **parameters: Any) -> np.ndarray:
        """log p(response | stimulus, parameters) in nats, refined until it settles: [trial].

        It is a log density for an estimate, and 0 for a trial without a response.
        """
        check_known(self.parameters, parameters)
        answered, found = _answered(trials), np.zeros(len(trials))
        tasks, given = self.tasks(trials[answered]), on_rows(parameters, len(trials), answered)
        parts = [{"": predictions.log_likelihood(t, t.own(given, answered.sum()))} for t in tasks]
        found[answered] = merged([task.rows for task in tasks], parts)[""]
        return found


def _answered(trials: pd.DataFrame) -> np.ndarray:
    """[trial]. In a design, which has no responses yet, all count."""
    check_size(trials)
    if "response" not in trials:
        return np.ones(len(trials), bool)
    answered = columns.filled(trials, "response", blanks=True).notna().to_numpy()
    return answered | (not answered.any())
