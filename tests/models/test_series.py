import jax
import numpy as np
from scipy import special

from observerzoo.models.numerics import series
from observerzoo.models.numerics.compiling import computed_once, in_double


@in_double
def test_the_polynomials_equal_scipy_over_the_whole_range():
    x = np.exp(np.random.default_rng(0).uniform(-600, 600, 2000))
    np.testing.assert_allclose(series.log(x), np.log(x), rtol=1e-14)
    np.testing.assert_allclose(jax.vmap(jax.grad(series.log))(x), 1 / x)
    kappa = np.append(0, np.geomspace(1e-9, 1e12, 2000))
    np.testing.assert_allclose(series.log_i0e(kappa), np.log(special.i0e(kappa)), 0, 1e-12)
    assert np.isnan(series.log(np.array(np.nan)))


@in_double
def test_a_kept_value_is_the_value():
    x = np.array([-np.inf, -1e300, 0, 0.1, np.inf, np.nan])
    np.testing.assert_array_equal(jax.jit(computed_once)(x), x)
    assert jax.grad(computed_once)(0.3) == 1
