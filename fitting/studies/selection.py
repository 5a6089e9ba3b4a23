"""Random-effects model selection: each subject may follow a different model.

Model frequencies r ~ Dirichlet(1), and each subject's model ~ Categorical(r). The posterior over r
is approximated by a Dirichlet (Stephan et al. 2009). Exceedance probabilities are then protected
against the chance that all frequencies are equal (Rigoux et al. 2014).
"""

from typing import NamedTuple

import numpy as np
from scipy import special


class Selection(NamedTuple):
    """The result of random-effects model selection."""

    frequency: np.ndarray
    """[model]: the expected share of subjects that follow it."""
    exceedance: np.ndarray
    """[model]: the probability that it is the most frequent."""
    omnibus_risk: float
    """The probability that all models are equally frequent."""

    @property
    def protected(self) -> np.ndarray:
        return self.exceedance + self.omnibus_risk * (1 / len(self.exceedance) - self.exceedance)


def select(log_evidence: np.ndarray) -> Selection:
    """`log_evidence` is [subject, model], in nats."""
    log_evidence = log_evidence - log_evidence.max(1, keepdims=True)
    alpha = np.ones(models := log_evidence.shape[1])
    for _ in range(10_000):
        last, alpha = alpha, 1 + special.softmax(log_evidence + special.digamma(alpha), 1).sum(0)
        if np.abs(alpha - last).max() < 1e-9:
            break
    log_r = special.digamma(alpha) - special.digamma(alpha.sum())
    log_norm = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum() - special.gammaln(models)
    unequal = special.logsumexp(log_evidence + log_r, 1).sum() - log_norm - (alpha - 1) @ log_r
    equal = np.sum(special.logsumexp(log_evidence, 1) - np.log(models))
    return Selection(alpha / alpha.sum(), exceedance(alpha), float(special.expit(equal - unequal)))


def exceedance(alpha: np.ndarray) -> np.ndarray:
    """P(rₖ is the largest) under Dirichlet(alpha): that of the largest of independent gammas."""
    quantiles = special.gammaincinv(alpha[:, None], (np.arange(2000) + 0.5) / 2000)
    found = [
        special.gammainc(np.delete(alpha, k)[:, None], own).prod(0).mean()
        for k, own in enumerate(quantiles)
    ]
    return np.array(found) / np.sum(found)
