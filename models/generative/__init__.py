"""Step 1: running and reading a generative program; its noises and its parameters."""
