"""Plain descriptions of jobs, nodes and budgets, shared by every other part."""
