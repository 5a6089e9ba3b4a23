"""Step 3 for a table of trials, as a function of the parameters."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.compiling import jit_for, pytree, static
from ..responses.response import Response, Span, Trials
from ..trials.design import Levels
from .route import Route


@pytree
class Behaviour:
    """A planned route, with what turns its result into each trial's response distribution."""

    route: Route
    response: Response = static()
    columns: Levels
    kind: np.ndarray
    """[trial]: its row in the route's result, which equal trials share."""
    lapse: np.ndarray
    """[trial]: the index of its lapse rate."""
    count: np.ndarray | None
    """[trial]: the number of possible responses, if that grows with the set size."""
    span: Span
    outcomes: int = static()
    """At least the number of kinds times that of discrete responses."""

    def take(self, trials: np.ndarray) -> Behaviour:
        count = None if self.count is None else self.count[trials]
        return replace(self, kind=self.kind[trials], lapse=self.lapse[trials], count=count)

    def _run(self, parameters: Levels) -> tuple[Any, Trials]:
        levels = {name: jnp.asarray(v) for name, v in {**self.columns, **parameters}.items()}
        lapse = levels["lapse"]
        lapse = lapse[self.lapse] if len(lapse) > 1 else jnp.broadcast_to(lapse, self.lapse.shape)
        return self.route(levels), Trials(self.kind, lapse, self.count, self.span, self.route.floor)

    def __call__(self, parameters: Levels) -> Any:
        """The distribution of each trial's response."""
        return self.response.distribution(*self._run(parameters))

    def log_prob(self, parameters: Levels, response: Array) -> Array:
        """[trial]"""
        return self.response.log_prob(*self._run(parameters), response)

    def compiled(self, parameters: Levels, calls: int = 1) -> Any:
        """The distribution, from compiled code. `calls` says how many like it will be made."""
        return _distribution(calls * self.route.work)(self, parameters)


_distribution = jit_for(Behaviour.__call__)
