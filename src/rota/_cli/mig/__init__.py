"""`rota mig`."""
