"""Runs attempts on many machines, over any `Links`."""
