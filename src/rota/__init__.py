"""Rota: a GPU cluster scheduler built on budgets of GPU time."""
