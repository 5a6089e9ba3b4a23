"""From a table of trials to arrays."""
