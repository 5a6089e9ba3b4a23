"""The reference itself, against closed forms, and a few generated programs against it."""

import ast
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from generated.examination import examine
from generated.grammar import generate
from numpyro import deterministic, plate, sample
from scipy import stats

from observerzoo.models import reference
from observerzoo.models.numerics.compiling import in_double


@in_double
def posterior(program, seen, infer, set_size=1, effort=4):
    runner = reference.Runner(lambda _: program(), set_size, {})
    return reference.posterior(
        runner, {"measurement": seen}, infer, np.random.default_rng(0), effort
    )


def test_it_shares_no_numerical_code_with_the_package():
    for file in Path(reference.__file__).parent.glob("*.py"):
        imports = [
            n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)
        ]
        outside = [n.module for n in imports if n.level > 1 or "observerzoo" in n.module]
        assert outside in ([], ["numerics.compiling"])


def test_a_narrow_likelihood_far_out_in_the_prior():
    def program():
        sample("measurement", dist.Normal(2 * sample("stimulus", dist.Normal(0, 100)), 0.01))

    np.testing.assert_allclose(
        posterior(program, 900.0, "stimulus").mean_and_sd(), [450, 0.005], 2e-3
    )


def test_shared_and_per_item_latents():
    def program():
        same, centre = sample("same", dist.Bernoulli(0.5)), sample("centre", dist.Normal(0, 5))
        with plate("items", 3):
            stimulus = jnp.where(same, centre, sample("own", dist.Normal(centre, 2)))
            sample("measurement", dist.Normal(deterministic("stimulus", stimulus), 1))

    x = np.array([3.0, 4, 6])
    odds = np.array([stats.multivariate_normal.pdf(x, cov=25 + v * np.eye(3)) for v in (5, 1)])
    np.testing.assert_allclose(posterior(program, x, "same", 3, 2).chance, odds / odds.sum(), 2e-3)


def test_importance_sampling_when_there_are_too_many_latents_for_grids():
    def program():
        total = sum(sample(name, dist.Normal(0, 1)) for name in "abc")
        sample("measurement", dist.Normal(total, 1))

    found = posterior(program, 2.0, "a")
    assert 0 < found.sampling_error < 0.02
    np.testing.assert_allclose(found.mean_and_sd(), [0.5, 0.75**0.5], atol=4 * found.sampling_error)


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_program(seed):
    examine(generate(seed))
