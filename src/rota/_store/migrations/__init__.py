"""Alembic migrations. Each is frozen once released, so it spells its tables out instead of importing them."""
