"""When a waiting job will start, found by running the real scheduler forward from a snapshot."""
