"""Whether a fit can be trusted: convergence, predictive checks, LOO and the verdict."""
