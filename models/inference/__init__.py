"""Step 2: the observer's posterior given a measurement, and its read-out."""
