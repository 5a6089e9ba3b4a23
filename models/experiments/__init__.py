"""An observer facing trials: Steps 1 to 3 put together, refined and checked."""
