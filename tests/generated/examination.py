"""Hold a generated program's answers against the reference, and against each other."""

import numpy as np
import pandas as pd
from scipy import special, stats

from observerzoo.models import reference
from observerzoo.models.experiments import checking
from observerzoo.models.numerics.compiling import in_double

ROWS = 6
MOST_DRAWS, FEWEST_DRAWS, WORK = 16384, 1024, 2e7
POSTERIOR_ERROR, ESTIMATE_ERROR = 1e-3, 5e-3
"""In a probability, and in posterior SDs."""
ERROR = 0.01
"""The general route's, in one probability."""


class Wrong(AssertionError):
    pass


def expect(what, got, expected, allowed):
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    if got.shape != expected.shape or not np.all(np.abs(got - expected) <= allowed):
        raise Wrong(f"{what}:\ngot {got}\nexpected {expected}\nallowed {allowed}")


class Examination:
    def __init__(self, case):
        self.case, self.rng = case, np.random.default_rng(case.seed)
        namespace = {}
        exec(case.source, namespace)
        self.model = namespace["model"]
        self.integrand = self.model.definition.integrand
        self.estimating = case.infer in ("stimulus", "source")
        self.period = case.period if self.estimating else None
        self.rows = [self.trial(row) for row in range(ROWS)]

    def wrapped(self, gap):
        return (
            gap if self.period is None else (gap + self.period / 2) % self.period - self.period / 2
        )

    def runner(self, row):
        values = {"sigma": self.case.parameters["sigma"], **row["columns"]}
        return reference.Runner(self.integrand.world.program, row["set_size"], values)

    def trial(self, number):
        """A display drawn from the program. The last has each column's rare value."""
        case, rng = self.case, self.rng
        columns = {name: float(pair[number == ROWS - 1]) for name, pair in case.columns.items()}
        row = {"columns": columns, "set_size": case.set_sizes[number % len(case.set_sizes)]}
        runner, held = self.runner(row), {"category": number // 2 % 2}
        row["category"] = held["category"]
        if any(kind.flat for kind in runner.kinds.values()):
            row["stimulus"] = case.origin + case.unit * rng.normal() * 10.0 ** (number % 3)
        else:
            row["stimulus"] = runner.respond(held, ("stimulus",), 1, rng)["stimulus"][0]
        return row

    def measurements(self, row, count):
        held = {"stimulus": row["stimulus"]}
        return self.runner(row).respond(held, ("measurement",), count, self.rng)["measurement"]

    def table(self):
        def cells(row):
            stimulus = (
                {"stimulus": float(row["stimulus"])}
                if np.ndim(row["stimulus"]) == 0
                else {f"stimulus_{i + 1}": value for i, value in enumerate(row["stimulus"])}
            )
            return {**stimulus, **row["columns"], "category": row["category"]}

        return pd.DataFrame(map(cells, self.rows))

    def step_2(self):
        """Posteriors or estimates, at the largest set size."""
        rows = [row for row in self.rows if row["set_size"] == max(self.case.set_sizes)]
        x = np.concatenate([self.measurements(row, 1) for row in rows])
        columns = {
            name: np.reshape([row["columns"][name] for row in rows], (-1,) + (1,) * (x.ndim - 1))
            for name in self.case.columns
        }
        ask = self.model.estimate if self.estimating else self.model.posterior
        answers = ask(x, sigma=self.case.parameters["sigma"], **columns)
        effort = 2 if self.case.task in ("hierarchy", "sameness") else 16
        for row, seen, answer in zip(rows, x, answers, strict=True):
            try:
                self.hold(row, seen, answer, effort)
            except Wrong:
                # The reference's grid has an error too. A finer one decides, and allows less.
                self.hold(row, seen, answer, 3 * effort)

    def hold(self, row, seen, answer, effort):
        question = self.runner(row), {"measurement": seen}, self.case.infer, self.rng
        if (exact := reference.posterior(*question, effort)) is None:
            raise Wrong(f"The reference finds {seen} impossible, but the answer is {answer}.")
        slack = 4 * exact.sampling_error
        if not self.estimating:
            allowed = POSTERIOR_ERROR * (1 + 4 / effort) + slack
            expect(f"posterior at {seen}", answer, exact.chance, allowed)
            return
        mean, sd = exact.mean_and_sd(self.period)
        if self.integrand.decision.readout == "map":
            near = np.abs(self.wrapped(exact.values - answer)) < 0.02 * sd
            highest = exact.log_density[near].max(initial=-np.inf)
            expect(f"height of the mode at {seen}", highest, exact.log_density.max(), 0.01)
        else:
            allowed = (ESTIMATE_ERROR + slack) * sd
            expect(f"estimate at {seen}", self.wrapped(answer - mean), 0, allowed)

    def variables(self, row):
        """The decision variable for NumPyro's draws of the measurement: [draw, ...]."""
        integrand, values = self.integrand.at(1), {**self.case.parameters, **row["columns"]}
        terms = integrand.terms({**values, "set_size": row["set_size"]})
        count = int(np.clip(WORK / ROWS / terms, FEWEST_DRAWS, MOST_DRAWS))
        arguments = {name: np.full(count, float(value)) for name, value in values.items()}
        seen = {"measurement": self.measurements(row, count)}
        return checking.decisions(integrand, row["set_size"], arguments, seen)["variable"]

    def chances(self, variable, criteria):
        """Each draw's chance of each response: [draw, response]."""
        if variable.ndim > 1:
            chance = 1.0 * (variable == variable.max(1, keepdims=True))
            chance /= chance.sum(1, keepdims=True)
        else:
            excess, blur = variable[:, None] - criteria, self.case.parameters.get("decision_noise")
            above = special.ndtr(excess / blur) if blur else np.heaviside(excess, 0.5)
            chance = -np.diff(above, prepend=1, append=0)
        lapse = self.case.parameters["lapse"]
        return (1 - lapse) * chance + lapse / chance.shape[1]

    def choices(self):
        parameters, table = self.case.parameters, self.table()
        step = parameters.get("step_2")
        criteria = np.array([-step, 0, step] if step else [0])
        variables = [self.variables(row) for row in self.rows]
        draws = min(map(len, variables))

        def allowed(p, count=draws):
            return 4.5 * np.sqrt(p * (1 - p) / count) + 5 / count + ERROR

        if self.case.question == "roc":
            curve = self.model.roc(table, points=5, **parameters)
            yes = np.array(
                [[self.chances(v, s)[:, 1].mean() for s in curve["shift"]] for v in variables]
            )
            for name, rows in (
                ("hit_rate", table.category == 1),
                ("false_alarm_rate", table.category == 0),
            ):
                expect(name, curve[name], yes[rows].mean(0), allowed(yes[rows].mean(0)))
            return
        each = [self.chances(variable, criteria).mean(0) for variable in variables]
        width = max(map(len, each))
        expected = np.array([np.pad(p, (0, width - len(p))) for p in each])
        if self.case.question == "simulate":
            made = self.model.simulate(table.loc[table.index.repeat(1024)], **parameters)
            number = self.model.response.read(self.model.displays(made)).reshape(ROWS, -1, 1)
            expect(
                "simulation", (number == np.arange(width)).mean(1), expected, allowed(expected, 680)
            )
            return
        got = self.model.response_probability(table, **parameters)
        expect("probabilities", got, expected, allowed(expected))
        expect("their sum", got.sum(1), np.ones(ROWS), 1e-6)
        # The rare trial among many others, in another order.
        order = self.rng.permutation(np.append(np.repeat(np.arange(ROWS - 1), 40), ROWS - 1))
        again = self.model.response_probability(table.loc[order], **parameters)
        expect("among other rows", again, got[order], 1e-3)

    def estimates(self):
        parameters, table = self.case.parameters, self.table()
        variables = np.array([self.variables(row) for row in self.rows])
        motor, lapse, draws = parameters["motor_noise"], parameters["lapse"], variables.shape[1]
        stimuli = table.filter(like="stimulus").to_numpy()
        low, high = (0, self.period) if self.period else (stimuli.min(), stimuli.max())
        if self.period:
            unit = self.period / (2 * np.pi)
            kappa = von_mises_concentration((unit / max(motor, 1e-5 * unit)) ** 2)
            noise = stats.vonmises(kappa, scale=unit)
        else:
            noise = stats.norm(0, motor + 1e-30)
        responses = variables + self.rng.normal(0, motor, variables.shape)
        if self.period:
            responses = variables + unit * self.rng.vonmises(0, kappa, variables.shape)
        guesses = self.rng.uniform(low, high, variables.shape)
        responses = np.where(self.rng.random(variables.shape) < lapse, guesses, responses)

        if self.case.question == "density":
            values = variables[:, :3] + motor * np.array([-1, 0, 1.5])
            each = noise.pdf(self.wrapped(values[..., None] - variables[:, None]))
            inside = True if self.period else (values >= low) & (values <= high)
            expected = (1 - lapse) * each.mean(-1) + lapse * inside / (high - low)
            allowed = 5 * each.std(-1) / np.sqrt(draws) + 0.02 * expected + 3 * noise.pdf(0) / draws
            expect(
                "density",
                self.model.response_density(table, values, **parameters),
                expected,
                allowed,
            )
        elif self.case.question == "simulate":
            made = self.model.simulate(table.loc[table.index.repeat(1024)], **parameters)
            for own, theirs in zip(
                made.response.to_numpy().reshape(ROWS, -1), responses, strict=True
            ):
                # A little jitter, so that rounding does not tell two equal point masses apart.
                a, b = (
                    self.wrapped(r - theirs[0]) + self.rng.normal(0, self.case.unit / 50, len(r))
                    for r in (own, theirs)
                )
                expect("simulation's p value", stats.ks_2samp(a, b).pvalue, 1, 1 - 1e-6)
        elif self.period:
            got = self.model.predict(table, **parameters)
            vector = np.exp(1j * got.response_mean / unit - (got.response_sd / unit) ** 2 / 2)
            each = np.exp(1j * responses / unit)
            expect(
                "mean vector",
                np.abs(vector - each.mean(1)),
                np.zeros(ROWS),
                each.std(1) * (5 / np.sqrt(draws) + 0.02) + 1e-6,
            )
        else:
            got, sd = self.model.predict(table, **parameters), responses.std(1)
            least = 0.01 * self.case.unit
            expect(
                "mean",
                got.response_mean,
                responses.mean(1),
                sd * (5 / np.sqrt(draws) + 0.01) + least,
            )
            kurtosis = np.nan_to_num(
                stats.kurtosis((responses - responses[:, :1]) / self.case.unit, 1, fisher=False),
                nan=3,
            )
            expect("SD", got.response_sd, sd, sd * (3 * np.sqrt(kurtosis / draws) + 0.02) + least)


def von_mises_concentration(information):
    kappa = np.geomspace(1e-3, 1e11, 20_000)
    return np.interp(information, kappa * special.i1e(kappa) / special.i0e(kappa), kappa)


@in_double
def examine(case):
    """Raises `Wrong` for a wrong number, and `ValueError` where the package refuses."""
    examination = Examination(case)
    examination.step_2()
    if case.question != "none":
        (examination.estimates if examination.estimating else examination.choices)()
