"""Every model goes through the same checks. A new one joins with a line in CASES."""

import re
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
import pytest
from numpyro import handlers

from observerzoo import data, fitting, models
from observerzoo.models.numerics.compiling import in_double, jit_once
from observerzoo.models.trials.design import look_up

LINEAR, CROSSINGS, ITEMS = "closed form", "criterion crossings", "independent items"
PLANE, SOBOL = "crossings along lines", "quasi-Monte Carlo"
QUADRATURE = "quadrature over the measurement"
UNIFORM = {"distractor": "uniform", "period": 180}
MIXTURE = {"means": (-4, 5), "sds": (1, 2), "weights": (2, 1), "response_range": (-15, 15)}
RATINGS = {"step_2": 0.5, "step_3": 0.8}


class Case(NamedTuple):
    name: str
    route: str
    settings: dict
    parameters: dict
    slow: bool = False


# fmt: off
CASES = [
    Case("estimation", LINEAR, {"response_range": (0, 40)}, {"sigma": 3, "prior_mean": 20, "prior_sd": 4, "motor_noise": 1}),
    Case("estimation", QUADRATURE, {"noise": "weber", "motor": "weber", "response_range": (0, 2)}, {"sigma": 0.12, "prior_mean": 0.8, "prior_sd": 0.15, "motor_noise": 0.05}),
    Case("estimation", QUADRATURE, MIXTURE, {"sigma": 2.5, "motor_noise": 0.7}, slow=True),
    Case("estimation", QUADRATURE, MIXTURE | {"readout": "map"}, {"sigma": 2.5, "motor_noise": 0.7}),
    Case("cue-combination", LINEAR, {"response_range": (-40, 40)}, {"sigma": 3, "motor_noise": 1}),
    Case("cue-combination", LINEAR, {"report": "choice", "confidence": 3}, {"sigma": 8, "boundary": 1, **RATINGS}),
    Case("discrimination", LINEAR, {"decision_noise": True, "confidence": 3}, {"sigma": 1.2, "prior": 0.6, "decision_noise": 0.5, **RATINGS}),
    Case("classification", CROSSINGS, {"means": (0, 0), "sds": (3, 12), "confidence": 3}, {"sigma": 3, "prior": 0.45, **RATINGS}),
    Case("classification", CROSSINGS, {"means": (-6, 0, 4), "sds": (2, 9, 3)}, {"sigma": 2, "prior": 0.4}),
    Case("classification", ITEMS, {"means": (0, 0), "sds": (3, 12), "decision_noise": True}, {"sigma": 3, "prior": 0.5, "decision_noise": 0.7}, slow=True),
    Case("classification", CROSSINGS, {"means": (0, 0), "sds": (3, 12), "criterion": "quadratic"}, {"sigma": 3, "criterion": 0.5, "slope": 0.1}, slow=True),
    Case("discounting", CROSSINGS, {}, {"sigma": 0.12, "prior": 0.4}),
    Case("visual-search", ITEMS, {}, {"sigma": 6, "prior": 0.45}),
    Case("visual-search", ITEMS, {"period": 180, "confidence": 3, "decision_noise": True}, {"sigma": 6, "prior": 0.5, "decision_noise": 0.4, **RATINGS}, slow=True),
    Case("visual-search", ITEMS, UNIFORM | {"precision": "variable"}, {"sigma": 7, "tau": 0.04, "prior": 0.55}),
    Case("visual-search", ITEMS, UNIFORM | {"precision": "variable", "rule": "max"}, {"sigma": 7, "tau": 0.04, "criterion": 1.2}),
    Case("visual-search", ITEMS, UNIFORM | {"precision": "variable", "report": "location"}, {"sigma": 9, "tau": 0.02}),
    Case("visual-search", ITEMS, {"report": "location"}, {"sigma": 7}, slow=True),
    Case("visual-search", ITEMS, {"distractor": 5, "spread": 15}, {"sigma": 3, "prior": 0.5}, slow=True),
    Case("visual-search", ITEMS, {"distractor": 0, "spread": 20, "period": 180}, {"sigma": 3, "prior": 0.5}, slow=True),
    Case("visual-search", CROSSINGS, UNIFORM | {"rule": "max"}, {"sigma": 7, "criterion": 1.2}),
    Case("visual-search", CROSSINGS, {"rule": "max-measurement"}, {"sigma": 5, "criterion": -2}, slow=True),
    Case("visual-search", LINEAR, {"rule": "sum"}, {"sigma": 5, "criterion": -6}, slow=True),
    Case("visual-search", SOBOL, UNIFORM | {"rule": "sum"}, {"sigma": 25, "criterion": 0.3}, slow=True),
    Case("visual-search", SOBOL, {"distractor": 0, "spread": 12, "shared": True}, {"sigma": 3, "prior": 0.5}),
    Case("causal-inference", PLANE, {}, {"sigma": 4, "prior": 0.45}),
    Case("sameness", SOBOL, {}, {"sigma": 4, "prior": 0.5}),
    Case("change-detection", SOBOL, {}, {"sigma": 8, "prior": 0.5}),
]
# fmt: on


def label(case):
    return "-".join([case.name, *(re.sub(r"\W", "", f"{k}{v}") for k, v in case.settings.items())])[
        :70
    ]


def marked(case):
    return pytest.param(case, id=label(case), marks=[pytest.mark.slow] * case.slow)


@cache
def made(number):
    case = CASES[number]
    return models.ZOO[case.name](**case.settings), {**case.parameters, "lapse": 0.04}


def test_every_model_of_the_zoo_has_a_case_and_an_example():
    assert {case.name for case in CASES} == set(models.ZOO) == set(data.examples())


def numpyro_responses(experiment, levels, samples):
    """Responses before lapses, [trial, sample], with NumPyro's own samplers making the noise."""
    integrand, design = experiment.integrand.at(1), experiment.design
    values = look_up({**experiment.columns, **levels}, design.index)

    def respond(key, arguments, stimuli):
        arguments = {**arguments, "set_size": int(design.set_size[0])}
        program = handlers.substitute(handlers.seed(integrand.world.program, key), stimuli)
        trace = handlers.trace(program).get_trace(arguments)
        variable = integrand.decision.variable(
            arguments, {n: trace[n]["value"] for n in integrand.world.seen}
        )
        z = jax.random.normal(jax.random.fold_in(key, 1))
        if integrand.decision.response.continuous:
            return variable + z * integrand.motor_noise(arguments, variable)
        if integrand.decision.response.by_scores:
            return variable.argmax()
        return (
            variable + z * arguments.get("decision_noise", 0)
            > integrand.decision.thresholds(arguments)
        ).sum()

    keys = jax.random.split(jax.random.key(0), (len(design), samples))
    run = jit_once(jax.vmap(jax.vmap(respond, (0, None, None))))
    return np.asarray(run(keys, values, design.stimuli))


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
@in_double
def test_step_3_sums_to_one_matches_the_program_and_has_true_gradients(case):
    model, parameters = made(CASES.index(case))
    trials = model.simulate(10, seed=2, **parameters)
    displays = model.displays(trials)
    experiment, levels = model.task(trials).at(parameters)
    assert experiment.route.name == case.route

    behaviour, response = (
        experiment.behaviour(2 if case.route == ITEMS else 1),
        model.response.read(displays),
    )
    samples = 4000
    simulated = numpyro_responses(experiment, levels, samples)
    attentive = {**levels, "lapse": np.zeros(1)}

    @jit_once
    def evaluate(levels):
        def log_likelihood(levels):
            responses = behaviour(levels)
            return responses.log_prob(response).sum(), responses

        return jax.value_and_grad(log_likelihood, has_aux=True)(levels)

    responses = evaluate(attentive)[0][1]
    if model.response.continuous:
        edges = np.quantile(simulated, [0.1, 0.3, 0.5, 0.7, 0.9], axis=1).T
        computed = np.diff(
            responses.cdf(np.pad(edges, ((0, 0), (1, 1)), constant_values=(-1e9, 1e9)))
        )
        frequency = np.array([0.1, 0.2, 0.2, 0.2, 0.2, 0.1])
    else:
        computed = np.asarray(responses.probability)
        frequency = (simulated[..., None] == np.arange(computed.shape[1])).mean(1)
    np.testing.assert_allclose(computed.sum(1), 1, atol=1e-9)
    assert computed.min() >= 0
    allowed = 0.012 if case.route == SOBOL else 0.003
    assert np.all(
        np.abs(computed - frequency) < allowed + 4 * np.sqrt(computed * (1 - computed) / samples)
    )

    gradient = evaluate(levels)[1]
    for name, value in levels.items():
        step = 1e-3 * value
        ahead, behind = (evaluate({**levels, name: value + s})[0][0] for s in (step, -step))
        # Per unit of log parameter. Grids follow the parameters without being differentiated.
        assert (gradient[name] * value).item() == pytest.approx(
            float(ahead - behind) / 2e-3, rel=0.01, abs=0.01
        ), name


QUICK_RECOVERY = (
    "estimation",
    "cue-combination",
    "discrimination",
    "classification",
    "causal-inference",
)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n not in QUICK_RECOVERY)) for n in models.ZOO],
)
def test_each_example_gives_back_its_true_parameters(name):
    example = data.example(name)
    fit = fitting.fit(
        models.ZOO[name](**example.settings), example.trials, example.formulas, progress=False
    )
    assert_recovered(fit, example.truth)
    assert "data:image/png" in fit.report()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=label)
def test_simulated_parameters_are_recovered(case):
    model, parameters = made(CASES.index(case))
    trials = model.simulate(600, seed=3, **parameters)
    assert_recovered(fitting.fit(model, trials, ["sigma ~ 1"], progress=False), parameters)


def assert_recovered(fit, truth):
    assert fit.converged, fit.verdict
    summary = fit.summary()
    assert set(summary.index) == set(truth)
    for name, value in truth.items():
        assert abs(summary.loc[name, "mean"] - value) < 3.5 * summary.loc[name, "sd"], summary
