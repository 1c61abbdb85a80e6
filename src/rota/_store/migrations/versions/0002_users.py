"""Users, their roles and tokens, and the audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_users()
    _create_audit()


def _create_users() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.Text),
        sa.Column("account", sa.Text),
        sa.Column("project", sa.Text),
        sa.Column("operator", sa.Boolean, nullable=False),
        sa.Column("unseparated", sa.Boolean, nullable=False),
        sa.Column("removed_at", sa.Double),
        sa.PrimaryKeyConstraint("name", name="pk_users"),
    )
    op.create_table(
        "grants",
        sa.Column("user", sa.Text),
        sa.Column("role", sa.Text),
        sa.Column("budget", sa.Text),
        sa.PrimaryKeyConstraint("user", "role", "budget", name="pk_grants"),
        sa.ForeignKeyConstraint(["user"], ["users.name"], name="fk_grants_user"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", _SERIAL),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("revoked_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.ForeignKeyConstraint(["user"], ["users.name"], name="fk_tokens_user"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "server_tokens",
        sa.Column("server", sa.Text),
        sa.Column("digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("server", name="pk_server_tokens"),
    )


def _create_audit() -> None:
    op.create_table(
        "audit",
        sa.Column("id", _SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("token", sa.BigInteger),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_at", "audit", ["at"])
    op.create_index("ix_audit_user_id", "audit", ["user", "id"])
