"""Changes to budgets, requests for more, and their history."""
