"""Taking jobs in, orders about them, and answers about them."""
