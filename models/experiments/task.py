"""Bind an observer to its trials and to parameters, giving an `Experiment`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..behaviour import structure
from ..behaviour.probes import PROBES
from ..behaviour.route import example
from ..generative.parameters import Parameter, Scale, check_known, draw, scaled
from ..numerics.compiling import make_room
from ..responses.response import Response, Span
from ..trials import columns
from ..trials.design import Design, Levels, Varying
from ..trials.displays import UNPLACED, Displays, on_rows
from .definition import Definition
from .experiment import Experiment
from .fingerprints import check_unchanged, described


@dataclass(frozen=True, eq=False)
class Task:
    """The trials that one observer answers: a whole table, or one task of a `Joint`."""

    definition: Definition
    trials: pd.DataFrame
    displays: Displays
    scale: Scale
    """Of the stimuli, for the default priors."""
    rows: np.ndarray
    """[trial]: where they are in the whole table."""
    name: str = ""
    fitted_span: Span | None = None
    """The range of lapses on the trials that the observer was fitted to, if these are others."""

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.definition.parameters

    @property
    def response(self) -> Response:
        return self.definition.response

    @property
    def span(self) -> Span:
        stimuli = self.displays.flattened(self.definition.integrand.world.stimulus)
        return self.fitted_span or self.response.span(stimuli, self.displays)

    def read(self) -> np.ndarray:
        """Its responses as Step 3 numbers them: [trial]."""
        with columns.about(self.name and f"In the task '{self.name}'"):
            return self.response.read(self.displays)

    def arrange(self, name: str, values: np.ndarray) -> np.ndarray:
        """A parameter as [trial], or as [trial, item] unless only another task's items differ."""
        own = self.displays.arrange(name, values)
        return own[:, 0] if self.name and own.ndim > 1 and (own == own[:, :1]).all() else own

    def values(self, given: Mapping[str, Any]) -> dict[str, Varying]:
        """Each parameter over the trials, from what the user gave or its default."""
        check_known(self.parameters, given)
        return {
            name: Varying.of(self.arrange(name, one.checked(name, one.value(name, given))))
            for name, one in self.parameters.items()
        }

    def own(self, given: Mapping[str, Any], count: int) -> dict[str, Any]:
        """Its parameters' values on its rows, out of those `given` for a table of `count` rows."""
        names = given.keys() & self.parameters.keys()
        return on_rows({name: given[name] for name in names}, count, self.rows, strict=True)

    def share(self, index: Levels) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Its part of the whole table's `index`, numbered afresh, and which levels it then has."""
        own, picks = {}, {}
        for name in self.parameters:
            where = self.arrange(name, index[name][self.rows])
            used, numbers = np.unique(where, return_inverse=True)
            own[name] = numbers.reshape(where.shape)
            picks[name] = None if len(used) == index[name].max() + 1 else used
        return own, picks

    def design(self, index: Mapping[str, Any], stimuli: Iterable[str]) -> tuple[Design, Levels]:
        """The trials as arrays, and the distinct values of each column that the observer reads."""
        definition, displays = self.definition, self.displays
        trials, levels, index = displays.trials, {}, dict(index)
        for name, required in definition.columns.items():
            if columns.has(trials, name):
                levels[name], index[name] = Varying.of(displays.column(name))
            elif name in definition.defaults:
                default = definition.defaults[name]
                levels[name], index[name] = Varying.of(np.full(len(trials), default))
            elif required:
                raise ValueError(
                    f"The program's argument '{name}' is neither a parameter nor a column. Give it"
                    f" a prior, or add the column. {columns.suggest(name, trials.columns)}"
                )
        for name in index.keys() & set(definition.per_item):
            index[name] = np.broadcast_to(index[name].reshape(len(trials), -1), displays.slot.shape)
        result = Design(displays.set_size, {name: displays.column(name) for name in stimuli}, index)
        _check_shapes(definition, displays, result)
        return result, levels

    def plausible(self) -> Levels:
        """Values of each parameter from the model's priors."""
        rng = np.random.default_rng(0)
        return {
            name: draw(scaled(name, parameter.prior, self.scale), rng, PROBES)
            for name, parameter in self.parameters.items()
        }

    def experiment(self, index: Levels, in_use: Levels, shortcuts: bool = True) -> Experiment:
        """`index` says which of a parameter's levels applies, [trial] or [trial, item].

        `in_use` has the levels of the parameters whose values are known.
        """
        integrand, displays = self.definition.integrand, self.displays
        check_unchanged(self.definition)
        make_room()
        for name, where in index.items() if displays.trials.attrs.get(UNPLACED) else ():
            if where.ndim > 1 and (displays.shown & (where != where[:, :1])).any():
                raise ValueError(
                    f"{name} varies between items, so {displays.trials.attrs[UNPLACED]}"
                )
        design, levels = self.design(index, integrand.world.stimulus)
        plausible = self.plausible()
        typical = {n: np.full(i.max() + 1, np.median(plausible[n])) for n, i in index.items()}
        bound = Experiment(integrand, design, levels, typical, self.span)
        if not shortcuts:
            return bound
        route, integrand, symmetry = structure.choose(integrand, design, levels, in_use, plausible)
        return replace(bound, integrand=integrand, route=route, symmetry=symmetry)

    def at(self, given: Mapping[str, Any], shortcuts: bool = True) -> tuple[Experiment, Levels]:
        """The experiment, and the levels, for parameter values given outright."""
        varying = self.values(given)
        levels = {name: one.levels for name, one in varying.items()}
        return self.experiment({n: v.index for n, v in varying.items()}, levels, shortcuts), levels

    def fingerprint(self, index: Levels, traced: dict[Any, str]) -> list[Any]:
        """Texts and arrays that decide the likelihood. `traced` spares tracing a model again."""
        design, levels = self.design(index, self.definition.integrand.world.stimulus)
        # A model may rewrite the responses as it prepares its trials.
        responses = self.displays.trials.filter(self.response.columns).select_dtypes("number")
        arrays = levels, design.stimuli, design.index, responses.to_numpy(float, na_value=0)
        return [*described(self.definition, design, traced), arrays]


def _check_shapes(definition: Definition, displays: Displays, design: Design) -> None:
    program, arguments = definition.integrand.world.program, example(design)
    sites = program.sites(definition.example(arguments["set_size"]))
    for name, values in design.stimuli.items():
        count = int(np.prod(sites[name].shape))
        given = displays.set_size if values.ndim > 1 or definition.sized and count > 1 else 1
        if count > 1 and values.ndim == 1:
            raise ValueError(f"Site '{name}' has several items. Add columns {name}_1, {name}_2, …")
        if (not definition.sized or count == 1) and (wrong := np.asarray(given != count)).any():
            problem = f"site '{name}' holds {count} value(s), and the trial has another number."
            columns.refuse(
                displays.trials, wrong, f"{problem} Give the program a set_size argument."
            )
    itemwise = [n for n, i in design.index.items() if i.ndim > 1 and n not in definition.per_item]
    decision = definition.integrand.decision
    believed, rule = decision.marginal.program, decision.rule
    for name in itemwise:
        widened = {**definition.example(arguments["set_size"]), name: arguments[name]}
        read = name in program.arguments | believed.arguments | (rule.arguments if rule else {})
        if not read or program.sites(widened) != sites:
            raise ValueError(f"'{name}' has one value per trial; it cannot vary between items.")
