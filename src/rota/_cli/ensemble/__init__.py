"""`rota ensemble`."""
