"""Alembic runs this file. The caller passes its connection, and owns the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
