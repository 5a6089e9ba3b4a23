"""The public route from a generative program to an observer."""

import inspect
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from . import binding, predictions, simulating
from .coding import Coding
from .columns import suggest
from .compiling import in_double
from .definition import Definition, define
from .parameters import Parameter, Prior, Scale
from .program import Program
from .queries import query
from .table import Displays, check_size, without_instructions
from .views import View, default_views

Names = str | Sequence[str]

_OWN_MODELS_ONLY = {"self", "program", "infer", "settings"}


class Observer:
    """A Bayesian observer, derived from the generative model that it believes in.

    Parameters
    ----------
    program
        Step 1: a NumPyro program for one trial. Its arguments are parameters (those in `priors`),
        `set_size`, or columns of the table of trials.
    infer
        The site that the observer reports on: discrete for a choice, continuous for an estimate.
    priors
        The experimenter's prior for each parameter. Every observer also has `lapse`.
    stimulus, measurement
        The sites that the experimenter sets, and that the observer sees. One name or several.
    known
        Further sites that the observer sees, such as a precision that varies between items.
    given
        Values of sites that the observer has been told, such as `{"target_present": 1}`.
    settings
        Arguments of the program that are the same on every trial, passed as they are.
    defaults
        Values for columns that a table may leave out.
    per_item
        Arguments that the program must receive as an array [item], because it indexes them.
    beliefs
        What the observer assumes, where that is not the truth: another program, or a mapping from
        an argument to the parameter that stands in for it, such as `{"sigma": "assumed_sigma"}`.
    rule
        A function that replaces the Bayesian decision variable. It may ask by name for the sites
        seen, parameters, columns, `d`, `local_d`, `log_posterior`, `estimate` and `estimate_sd`.
        It returns a number that is positive for response 1, a score per response, or an estimate.
    report
        "choice" turns a continuous `infer` into a two-way choice on the rule's sign.
    criterion
        Where the choice criterion lies: at "zero"; or fitted, and "fixed", or "linear" or
        "quadratic" in `sigma`. Without a `rule`, fitted criteria apply to the measurement itself.
    confidence, symmetric
        The number of confidence ratings, and whether both choices share their steps.
    decision_noise
        Whether Gaussian noise is added to a two-choice decision variable.
    readout
        The estimate: the posterior's "mean", or its highest mode, "map".
    motor
        Whether `motor_noise` on an estimate is "constant", or a "weber" fraction of it.
    response_range, response_step
        The range over which lapses spread an estimate (by default, that of the stimuli and
        responses), and the grain that estimates are recorded in.
    """

    response_names: tuple[str, ...] = ()
    """What each response means."""
    usual_set_size: int = 4
    """The set size of simulated trials that give none."""
    formulas: tuple[str, ...] = ()
    """Formulas that a fit uses for parameters that it is given nothing else about."""
    arguments: dict[str, Any]
    """What the model was made with, defaults included."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        if args or kwargs or cls is not Observer:
            bound = inspect.signature(cls.__init__).bind_partial(model, *args, **kwargs)
            bound.apply_defaults()
            _, *named = bound.arguments.items()
            model.arguments = dict(named)
            model.arguments |= model.arguments.pop("options", {})
        return model

    def __init__(
        self,
        program: Callable[..., Any],
        infer: str,
        priors: Mapping[str, Prior | Parameter] | None = None,
        *,
        stimulus: Names = "stimulus",
        measurement: Names = "measurement",
        known: Names = (),
        given: Mapping[str, int] | None = None,
        settings: Mapping[str, Hashable] | None = None,
        defaults: Mapping[str, float] | None = None,
        per_item: Names = (),
        beliefs: Callable[..., Any] | Mapping[str, str] | None = None,
        rule: Callable[..., Any] | None = None,
        report: Literal["choice", "estimate"] | None = None,
        criterion: Literal["zero", "fixed", "linear", "quadratic"] = "zero",
        confidence: int = 0,
        symmetric: bool = True,
        decision_noise: bool = False,
        readout: Literal["mean", "map"] = "mean",
        motor: Literal["constant", "weber"] = "constant",
        response_range: tuple[float, float] | None = None,
        response_step: float = 0.0,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        self.definition: Definition = define(self.response_names, **options)

    def build(
        self,
        program: Callable[..., Any],
        infer: str,
        priors: Mapping[str, Parameter],
        settings: Mapping[str, Hashable],
        options: Mapping[str, Any],
        heuristic: Callable[..., Any] | None = None,
    ) -> None:
        """`Observer.__init__` for a named model: merge its own parts with the user's `options`.

        `heuristic` is the rule that a fitted criterion applies to. It takes the place of the
        Bayesian observer, and of that observer's belief `prior`.
        """
        options, chosen = dict(options), dict(priors)
        own = inspect.signature(type(self).__init__).parameters.keys() - {"self", "options"}
        shared = inspect.signature(Observer.__init__).parameters.keys() - _OWN_MODELS_ONLY
        for name in sorted(options.keys() - shared):
            problem = f"{type(self).__name__} has no option '{name}'."
            raise TypeError(f"{problem} {suggest(name, sorted(own | shared))}")
        for name, prior in options.pop("priors", {}).items():
            chosen[name] = replace(chosen[name], prior=prior) if name in chosen else prior
        if options.get("criterion", "zero") != "zero":
            options["rule"] = options.get("rule") or heuristic
        rule = options.get("rule")
        if (
            rule
            and "prior" in chosen
            and not Program(rule).arguments.keys() & {"prior", "d", "log_posterior"}
        ):
            settings = {**settings, "prior": chosen.pop("prior").default}
        Observer.__init__(self, program, infer, chosen, settings=settings, **options)

    @property
    def name(self) -> str:
        """The model's name on the command line, or its program's if it is a researcher's own."""
        if type(self) is Observer:
            return getattr(self.definition.setup.world.program.function, "__name__", "own model")
        return re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()

    def with_settings(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        return type(self)(**{**self.arguments, **changes})

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Every parameter, by name."""
        return self.definition.parameters

    @property
    def coding(self) -> Coding:
        return self.definition.coding

    def scale(self, displays: Displays) -> Scale:
        """The size of the stimuli that default priors scale with: their standard deviation."""
        return binding.stimulus_spread(self.definition, displays)

    def prepare(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The trials as Step 3 reads them. A model may fill in missing columns here."""
        return trials

    def check(self, trials: pd.DataFrame) -> None:
        """Refuse trials that contradict the model's settings, before they are fitted."""

    def views(self, displays: Displays, conditions: list[str]) -> list[View]:
        """The slices of the data that predictive checks show. `conditions` are column names."""
        return default_views(self, displays, conditions)

    def shown(
        self, trials: pd.DataFrame, parameters: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The rows that have a stimulus or a response, and the `parameters` on those rows."""
        return without_instructions(trials, self.definition.setup.world.stimulus, parameters)

    def displays(self, trials: pd.DataFrame) -> Displays:
        check_size(trials)
        return Displays.of(
            self.prepare(trials), self.definition.setup.world.stimulus, self.definition.sized
        )

    @in_double
    def response_probability(self, trials: pd.DataFrame, **parameters: Any) -> np.ndarray:
        """Step 3: p(response | stimulus) = ∫ p(response | x) p(x | stimulus) dx, [trial, response].

        Each parameter is a number, an array [trial] or an array [trial, item], in the stimulus's
        units. With confidence ratings the columns run from the surest 0 to the surest 1.
        """
        return predictions.probability(self, trials, parameters)

    @in_double
    def response_density(self, trials: pd.DataFrame, values: Any, **parameters: Any) -> np.ndarray:
        """Step 3 for estimates: the density p(ŝ | stimulus) at `values`, [trial, value]."""
        return predictions.density(self, trials, values, parameters)

    @in_double
    def predict(self, trials: pd.DataFrame, **parameters: Any) -> pd.DataFrame:
        """The trials with a column `p_<response>` per response, or an estimate's mean and SD.

        Rows with no stimulus and no response, such as instructions, are left out.
        """
        return predictions.table(self, *self.shown(trials, parameters))

    @in_double
    def roc(self, trials: pd.DataFrame, points: int = 41, **parameters: Any) -> pd.DataFrame:
        """Hit and false-alarm rates over these trials, as the criterion moves by `shift`.

        The row with shift 0 is the observer as it is. The trials need the correct response.
        """
        trials, parameters = self.shown(trials, parameters)
        return predictions.roc(self, trials, points, parameters)

    @in_double
    def simulate(
        self, trials: pd.DataFrame | int, seed: int = 0, **parameters: Any
    ) -> pd.DataFrame:
        """A simulated experiment: the trials with responses, and stimuli too if they have none."""
        if isinstance(trials, pd.DataFrame):
            trials, parameters = self.shown(trials, parameters)
        return simulating.simulate(self, trials, np.random.default_rng(seed), parameters)

    @in_double
    def posterior(
        self,
        seen: Any,
        of: str | None = None,
        given: Mapping[str, int] | None = None,
        **arguments: Any,
    ) -> np.ndarray:
        """Step 2: p(site | x) for a discrete site, by default the inferred one: [..., value].

        `seen` is the measurement, [..., item] in a plate, or a mapping from each seen site to its
        values. `arguments` give parameters and columns, as numbers or arrays that broadcast to it.
        """
        return np.exp(query(self, "log_posterior", seen, arguments, of, given))

    @in_double
    def d(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: the log posterior ratio d = log p(1 | x) − log p(0 | x), [...]."""
        return query(self, "d", seen, arguments)

    def confidence(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: `|d|`, [...]."""
        return np.abs(self.d(seen, **arguments))

    @in_double
    def estimate(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: the read-out of the posterior over a continuous site, [...]."""
        return query(self, "estimate", seen, arguments)
