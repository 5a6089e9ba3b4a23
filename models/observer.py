"""The public route from a generative program to an observer."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from .experiments import predictions, simulating
from .experiments.definition import Definition, believing, define
from .experiments.queries import query
from .experiments.task import Task
from .generative.parameters import Parameter, Prior, Scale
from .generative.program import Program, is_packaged
from .generative.settings import signature
from .model import Model
from .numerics.compiling import in_double
from .responses import Choice, Estimate, Response
from .trials import angles, columns
from .trials.displays import MOST_TRIALS, Displays, check_size, is_shown, on_rows
from .trials.views import Statistic, View, default_views

Names = str | Sequence[str]

_OWN_MODELS_ONLY = {"self", "program", "infer", "settings"}


class Observer(Model):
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
        an argument to the parameter or number that stands in for it: `{"sigma": "assumed_sigma"}`.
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
    shared_options = (*Choice.options, *Estimate.options)
    """Those that the command line can set on any model."""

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
        beliefs: Callable[..., Any] | Mapping[str, str | float] | None = None,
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
        believed: Callable[..., Any] | None = None,
    ) -> None:
        """`Observer.__init__` for a named model: merge its own parts with the user's `options`.

        `heuristic` is the rule that a fitted criterion applies to. It takes the place of the
        Bayesian observer, and of that observer's belief `prior`. `believed` is the program that
        the observer assumes, if that is not the true one.
        """
        options, chosen = dict(options), dict(priors)
        own = signature(type(self).__init__).parameters.keys() - {"self", "options"}
        shared = signature(Observer.__init__).parameters.keys() - _OWN_MODELS_ONLY
        for name in sorted(options.keys() - shared):
            problem = f"{type(self).__name__} has no option '{name}'."
            raise TypeError(f"{problem} {columns.suggest(name, sorted(own | shared))}")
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
        if believed:
            own_belief = Program(believed, tuple(settings.items()))
            options["beliefs"] = believing(own_belief, options.get("beliefs"))
        Observer.__init__(self, program, infer, chosen, settings=settings, **options)

    @property
    def name(self) -> str:
        """The model's name on the command line, or its program's if it is a researcher's own."""
        if type(self) is Observer:
            return getattr(
                self.definition.integrand.world.program.function, "__name__", "own model"
            )
        return super().name

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Every parameter, by name."""
        return self.definition.parameters

    @property
    def response(self) -> Response:
        """The kind of response that it gives."""
        return self.definition.response

    @property
    def stimulus_sites(self) -> dict[str, bool]:
        """The sites that the experimenter sets, and whether each has a value per item."""
        world = self.definition.integrand.world
        sites = world.program.sites(self.definition.example())
        return {name: bool(sites[name].shape) for name in world.stimulus}

    @property
    def covariates(self) -> Mapping[str, bool]:
        """The other columns that its program or rule reads, and whether each is required."""
        return self.definition.columns

    @property
    def column_defaults(self) -> Mapping[str, float]:
        return self.definition.defaults

    @property
    def setting_names(self) -> set[str]:
        declared = signature(type(self).__init__).parameters
        own = {name for name, one in declared.items() if one.kind is not one.VAR_KEYWORD}
        # A class that passes no options on has only those that it names.
        shared = {*self.shared_options, "rule", "beliefs"} if len(own) < len(declared) else set()
        return own - {"self"} | shared

    @property
    def reads(self) -> set[str]:
        return {*self.covariates, *self.stimulus_sites}

    @property
    def uses(self) -> set[str]:
        sites = self.definition.integrand.world.program.sites(self.definition.example())
        return {*sites, *self.covariates, "set_size", "response", "confidence", "reliability"}

    @property
    def scoring(self) -> Any:
        return self.response.scoring

    @property
    def is_own(self) -> bool:
        parts = type(self), self.definition.integrand.world.program.function
        return not all(map(is_packaged, parts)) or any(map(callable, self.arguments.values()))

    @property
    def is_bayesian(self) -> bool:
        """Whether it decides by the posterior under its class's own beliefs."""
        derived = self.definition.integrand.decision.derived
        return bool(derived) and not callable(self.arguments.get("beliefs"))

    def scale(self, displays: Displays) -> Scale:
        """The size of the stimuli that default priors scale with: their standard deviation."""
        stimuli = np.sort(displays.flattened(self.stimulus_sites))  # the rows' order must not show
        return Scale(stimuli.std() if np.ptp(stimuli) else abs(stimuli[0]) or 1.0, stimuli.mean())

    def prepare(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The trials as Step 3 reads them. A model may fill in missing columns here."""
        return trials

    def check(self, trials: pd.DataFrame) -> None:
        """Refuse trials that contradict the model's settings, before they are fitted."""

    def views(self, displays: Displays, conditions: list[str]) -> list[View]:
        """The slices of the data that predictive checks show. `conditions` are column names."""
        return default_views(tuple(self.stimulus_sites), displays, conditions)

    def is_shown(self, trials: pd.DataFrame) -> np.ndarray:
        return is_shown(trials, self.stimulus_sites)

    def shown(
        self, trials: pd.DataFrame, parameters: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        kept = self.is_shown(trials)
        return trials if kept.all() else trials[kept], on_rows(parameters, len(trials), kept)

    @in_double
    def displays(self, trials: pd.DataFrame) -> Displays:
        check_size(trials)
        return Displays.of(self.prepare(trials), self.stimulus_sites, self.definition.sized)

    @in_double
    def task(self, trials: pd.DataFrame) -> Task:
        displays = self.displays(trials)
        return Task(self.definition, trials, displays, self.scale(displays), np.arange(len(trials)))

    def tasks(self, trials: pd.DataFrame) -> list[Task]:
        return [self.task(trials)]

    def validate(self, task: Task) -> None:
        world = self.definition.integrand.world
        period = world.program.sites(self.definition.example())[world.measurement[0]].period
        for name in self.stimulus_sites:
            angles.check_turns(task.trials, name, period)
        self.check(task.trials)

    def comparisons(
        self, task: Task, responses: Mapping[str, np.ndarray], conditions: list[str]
    ) -> Iterator[tuple[View, Statistic]]:
        sites = next(iter(self.stimulus_sites)), self.definition.integrand.decision.infer
        views = self.views(task.displays, conditions) or [View("all trials", 0.0 * task.rows)]
        statistics = self.response.statistics(responses, task.displays, *sites)
        yield from ((view, statistic) for statistic in statistics for view in views)
        first = statistics[0].values if self.response.continuous else responses["response"]
        yield from self.response.calibration(first)

    @in_double
    def response_probability(self, trials: pd.DataFrame, **parameters: Any) -> np.ndarray:
        """Step 3: p(response | stimulus) = ∫ p(response | x) p(x | stimulus) dx, [trial, response].

        Each parameter is a number, an array [trial] or an array [trial, item], in the stimulus's
        units. With confidence ratings the columns run from the surest 0 to the surest 1.
        """
        return predictions.probability(self.task(trials), parameters)

    @in_double
    def response_density(self, trials: pd.DataFrame, values: Any, **parameters: Any) -> np.ndarray:
        """Step 3 for estimates: the density p(ŝ | stimulus) at `values`, [trial, value]."""
        return predictions.density(self.task(trials), values, parameters)

    @in_double
    def predict(self, trials: pd.DataFrame, **parameters: Any) -> pd.DataFrame:
        """The trials with a column `p_<response>` per response, or an estimate's mean and SD.

        Rows with no stimulus and no response, such as instructions, are left out.
        """
        trials, parameters = self.shown(trials, parameters)
        return predictions.table(self.task(trials), parameters)

    @in_double
    def roc(self, trials: pd.DataFrame, points: int = 41, **parameters: Any) -> pd.DataFrame:
        """Hit and false-alarm rates over these trials, as the criterion moves by `shift`.

        The row with shift 0 is the observer as it is. The trials need the correct response.
        """
        trials, parameters = self.shown(trials, parameters)
        return predictions.roc(self.task(trials), points, parameters)

    @in_double
    def simulate(
        self, trials: pd.DataFrame | int, seed: int = 0, **parameters: Any
    ) -> pd.DataFrame:
        """A simulated experiment: the trials with responses, and stimuli too if they have none."""
        if isinstance(trials, int | np.integer):
            if not 0 < trials <= MOST_TRIALS:
                raise ValueError(f"Simulate 1 to {MOST_TRIALS:,} trials, not {trials:,}.")
            sized = {"set_size": self.usual_set_size} if self.definition.sized else {}
            trials = pd.DataFrame(sized, index=range(trials))
        (trials, parameters), rng = self.shown(trials, parameters), np.random.default_rng(seed)
        if not all(columns.has(trials, name) for name in self.stimulus_sites):
            trials = simulating.with_stimuli(self.definition, trials, rng, parameters)
        return simulating.with_responses(self.task(trials), rng, parameters)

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
        return np.exp(query(self.definition, "log_posterior", seen, arguments, of, given))

    @in_double
    def d(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: the log posterior ratio d = log p(1 | x) − log p(0 | x), [...]."""
        return query(self.definition, "d", seen, arguments)

    def confidence(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: `|d|`, [...]."""
        return np.abs(self.d(seen, **arguments))

    @in_double
    def estimate(self, seen: Any, **arguments: Any) -> np.ndarray:
        """Step 2: the read-out of the posterior over a continuous site, [...]."""
        return query(self.definition, "estimate", seen, arguments)
