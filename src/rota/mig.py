"""Plan how tasks share the MIG slices of a GPU."""
