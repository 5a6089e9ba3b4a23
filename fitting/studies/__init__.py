"""Many fits at once: rival models over subjects, and recovery on simulated data."""
