"""A database as a whole, in SQLite or PostgreSQL: opening, checking, leading, migrating, copying and restoring it."""
