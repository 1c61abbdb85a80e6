"""Ensembles of commands, as `rota ensemble` reads, runs and remembers them."""
