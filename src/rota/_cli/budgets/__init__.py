"""`rota budget` and `rota report`."""
