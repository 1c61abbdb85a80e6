"""The worker processes that run tasks on a node."""
