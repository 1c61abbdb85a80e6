"""Executors carry out the scheduler's decisions with real processes. `base` is all that the server sees."""
