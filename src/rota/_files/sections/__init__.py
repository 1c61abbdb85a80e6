"""The parts of a cluster file: a reader for each, and its way back to plain data."""
