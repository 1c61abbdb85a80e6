"""Reaching into a run, for `rota exec`, `shell`, `attach` and `forward`."""
