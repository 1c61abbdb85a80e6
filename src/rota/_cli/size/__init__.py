"""`rota size`."""
