"""From a likelihood and a prior to converged, checked draws."""
