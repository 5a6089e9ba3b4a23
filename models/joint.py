"""Several tasks, each with an observer of its own, that share parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from ..data.recoding import quoted
from .experiments.task import Task
from .generative.parameters import Parameter, check_known, describe
from .model import Model
from .numerics.compiling import in_double
from .observer import Observer
from .responses import Choice, Estimate
from .trials import columns
from .trials.displays import check_size, on_rows
from .trials.views import Statistic, View


class Joint(Model):
    """One subject in several tasks. Parameters of one name are shared; a formula can part them.

    Parameters
    ----------
    tasks
        An observer for each label in the column `by`. Their responses may be of different kinds.
    by
        The column that says which task a trial belongs to. Another task's columns may be blank.
    """

    def __init__(self, tasks: Mapping[Any, Observer], by: str = "task") -> None:
        if not isinstance(tasks, Mapping) or not tasks:
            raise ValueError("Give Joint a dictionary from each task's label to its observer.")
        for label, observer in tasks.items():
            if not isinstance(observer, Observer):
                raise ValueError(f"Task '{label}' needs an Observer, not {observer!r}.")
        self.observers, self.by = {_text(label): one for label, one in tasks.items()}, by
        self.arguments["tasks"] = self.observers
        if len(self.observers) < len(tasks):
            raise ValueError("Two tasks have labels that a table cannot tell apart. Rename one.")
        self.formulas = _common_formulas(list(self.observers.values()))
        _ = self.parameters

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:  # type: ignore[override]
        found: dict[str, Parameter] = {}
        for observer in self.observers.values():
            for name, parameter in observer.parameters.items():
                found[name] = _shared(name, found.get(name, parameter), parameter)
        found["lapse"] = found.pop("lapse")
        return found

    @property
    def setting_names(self) -> set[str]:
        each = {label: _suitable(observer) for label, observer in self.observers.items()}
        own = {f"{label}.{name}" for label, names in each.items() for name in names}
        return own.union({"by"}, *each.values())

    @property
    def reads(self) -> set[str]:
        return {self.by}.union(*(observer.reads for observer in self.observers.values()))

    @property
    def uses(self) -> set[str]:
        return {self.by}.union(*(observer.uses for observer in self.observers.values()))

    @property
    def scoring(self) -> Any:
        each = {label: observer.scoring for label, observer in self.observers.items()}
        kinds = set(each.values())
        return kinds.pop() if len(kinds) == 1 else frozenset(each.items())

    @property
    def is_own(self) -> bool:
        return type(self) is not Joint or any(one.is_own for one in self.observers.values())

    def with_settings(self, **changes: Any) -> Self:
        """A setting applies to every task that has it, and "TASK.setting" to that task alone."""
        tasks, by = dict(changes.pop("tasks", self.observers)), changes.pop("by", self.by)
        for name in changes.keys() - self.setting_names:
            hint = columns.suggest(name, sorted(self.setting_names))
            raise ValueError(f"No task has the setting '{name}'. {hint}")
        for label, observer in tasks.items():
            own = {name: changes[name] for name in _suitable(observer) & changes.keys()}
            alone = [name for name in changes if name.rpartition(".")[0] == label]
            own |= {name.rpartition(".")[2]: changes[name] for name in alone}
            tasks[label] = observer.with_settings(**own) if own else observer
        return type(self)(tasks, by)

    def _split(self, trials: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, pd.DataFrame]]:
        """Each task that has trials, its rows, and its table without the columns left blank."""
        check_size(trials)
        codes, found = pd.factorize(columns.filled(trials, self.by))
        labels = np.array([_text(label) for label in found])[codes]
        if (wrong := ~np.isin(labels, list(self.observers))).any():
            label = str(labels[wrong][0])
            problem = f"'{self.by}' is '{label}', which has no model."
            hint, others = columns.suggest(label, self.observers), f"{self.by}!={quoted(label)}"
            columns.refuse(trials, wrong, f"{problem} {hint} Add a model, or select {others}.")
        for label in self.observers:
            if len(rows := np.flatnonzero(labels == label)):
                yield label, rows, columns.without_blank(trials.iloc[rows])

    def tasks(self, trials: pd.DataFrame) -> list[Task]:
        found = []
        for label, rows, own in self._split(trials):
            with columns.about(f"In the task '{label}'"):
                (task,) = self.observers[label].tasks(own)
            found.append(replace(task, rows=rows, name=label))
        return found

    def shown(
        self, trials: pd.DataFrame, parameters: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        check_size(trials)
        kept = trials.filter([self.by, "response"]).notna().any(axis=1).to_numpy().copy()
        places = np.flatnonzero(kept)
        for label, rows, own in self._split(trials[kept] if kept.any() else trials):
            kept[places[rows]] = self.observers[label].is_shown(own)
        return trials[kept], on_rows(parameters, len(trials), kept)

    def validate(self, task: Task) -> None:
        with columns.about(f"In the task '{task.name}'"):
            self.observers[task.name].validate(task)

    def comparisons(
        self, task: Task, responses: Mapping[str, np.ndarray], conditions: list[str]
    ) -> Iterator[tuple[View, Statistic]]:
        own = [c for c in conditions if columns.has(task.trials, c) or c in ("set_size", "item")]
        conditions = [name for name in own if name != self.by]
        return self.observers[task.name].comparisons(task, responses, conditions)

    @in_double
    def predict(self, trials: pd.DataFrame, **parameters: Any) -> pd.DataFrame:
        """The trials with each task's predictions, in columns that are blank for other tasks."""
        return self._gathered(trials, parameters, lambda _, one, own, v: one.predict(own, **v))

    @in_double
    def simulate(
        self, trials: pd.DataFrame | int, seed: int = 0, **parameters: Any
    ) -> pd.DataFrame:
        """A simulated experiment. A number of trials is dealt out evenly among the tasks."""
        if isinstance(trials, int | np.integer):
            labels = np.resize(list(self.observers), max(trials, 0))
            sizes = {
                n: one.usual_set_size for n, one in self.observers.items() if one.definition.sized
            }
            trials = pd.DataFrame({self.by: labels})
            trials = trials.assign(set_size=trials[self.by].map(sizes)) if sizes else trials
        rng = np.random.default_rng(seed)
        seeds = {label: int(rng.integers(2**31)) for label in self.observers}
        return self._gathered(
            trials, parameters, lambda n, one, own, v: one.simulate(own, seeds[n], **v)
        )

    def _gathered(
        self, trials: pd.DataFrame, given: Mapping[str, Any], answer: Any
    ) -> pd.DataFrame:
        """The tables that `answer(label, observer, its trials, its parameters)` gives, as one."""
        check_known(self.parameters, given)
        trials, given = self.shown(trials, given)
        parts, places = [], []
        for label, rows, own in self._split(trials):
            observer, values = self.observers[label], on_rows(given, len(trials), rows, strict=True)
            values = {name: values[name] for name in values.keys() & observer.parameters.keys()}
            with columns.about(f"In the task '{label}'"):
                parts.append(answer(label, observer, own, values))
            places.append(rows)
        found = pd.concat(parts).iloc[np.argsort(np.concatenate(places))]
        return found.reindex(columns=list(dict.fromkeys([*trials, *found])))


def _text(label: Any) -> str:
    """A label as text, so that 1, 1.0 and "1" are one task."""
    return str(int(label) if isinstance(label, float) and label % 1 == 0 else label)


def _suitable(observer: Observer) -> set[str]:
    others = {*Choice.options, *Estimate.options} - set(observer.response.options)
    return observer.setting_names - others


def _shared(name: str, first: Parameter, second: Parameter) -> Parameter:
    """One parameter for two tasks. A stated prior wins over one that scales with the stimuli."""
    domains = {first.domain, second.domain}
    if len(domains) > 1 and domains != {"positive", "nonnegative"}:
        raise ValueError(
            f"{name} is {first.domain} in one task and {second.domain} in another, so they cannot"
            " share it. Give both the same prior, or rename one."
        )
    stated = [one.prior for one in (first, second) if isinstance(one.prior, dist.Distribution)]
    if len(set(map(describe, stated))) > 1:
        raise ValueError(
            f"The tasks share {name}, but give it the priors {' and '.join(map(describe, stated))}."
            " Give both the same, or rename one."
        )
    domain = max(first.domain, second.domain)  # "positive" is the stricter
    default = first.default if first.default == second.default else None
    return replace(first, prior=(*stated, first.prior)[0], domain=domain, default=default)


def _common_formulas(observers: list[Observer]) -> tuple[str, ...]:
    """The observers' own formulas. A task without items counts as having one."""
    found = {
        text.partition("~")[0].strip(): text for one in observers[::-1] for text in one.formulas
    }
    return tuple(found.values())
