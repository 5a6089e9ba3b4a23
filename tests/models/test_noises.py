import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from observerzoo.models.generative import noises, quantiles
from observerzoo.models.numerics.compiling import in_double

KAPPAS = np.geomspace(1e-4, 1e6, 41)


@in_double
def test_concentration_inverts_the_fisher_information():
    information = KAPPAS * special.i1e(KAPPAS) / special.i0e(KAPPAS)
    np.testing.assert_allclose(noises.concentration(information), KAPPAS, rtol=1e-6)


@in_double
def test_circular_noise_has_the_von_mises_density_and_cdf():
    kappa = KAPPAS[:, None]
    angle = np.linspace(-1, 1, 201) * np.minimum(np.pi, 8 / np.sqrt(kappa))
    density = np.exp(noises.Circular(180.0, kappa, 180).log_prob(angle * 90 / np.pi))
    np.testing.assert_allclose(density * 90 / np.pi, stats.vonmises.pdf(angle, kappa), rtol=1e-7)
    cdf = noises.cdf(angle + 2 * np.pi, kappa**-0.5, 2 * np.pi)
    np.testing.assert_allclose(cdf - 1, stats.vonmises.cdf(angle, kappa), atol=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(dist.Gamma(a, 2.0), stats.gamma(a, scale=0.5)) for a in (0.05, 1.3, 400.0)]
    + [(dist.VonMises(0.0, k), stats.vonmises(k)) for k in (0.01, 2.7, 900.0)]
    + [(dist.Laplace(1.0, 2.0), stats.laplace(1, 2))],
)
@in_double
def test_draws_from_normal_numbers_are_quantiles(ours, theirs):
    z = np.linspace(-3, 3, 101)
    np.testing.assert_allclose(
        theirs.cdf(quantiles.from_normal(ours, z)), special.ndtr(z), atol=1e-3
    )
