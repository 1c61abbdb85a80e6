"""Secrets, snapshots, labels, notices and orders about jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _create_secrets_and_archives()
    _add_requests_and_labels()
    _add_notices()
    _create_pauses()


def _add_requests_and_labels() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "requests",
        sa.Column("job_id", serial, autoincrement=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_requests"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_requests_job_id"),
    )
    op.create_table(
        "labels",
        sa.Column("job_id", sa.BigInteger),
        sa.Column("key", sa.Text),
        sa.Column("value", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "key", name="pk_labels"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_labels_job_id"),
    )
    op.create_index("ix_labels_key_value", "labels", ["key", "value"])


def _add_notices() -> None:
    op.create_table(
        "notices",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite")),
        sa.Column("at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("user", "via", "kind", "subject", "text")),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("retry_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_notices"),
    )


def _create_pauses() -> None:
    op.create_table(
        "pauses",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite")),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("reason", sa.JSON(none_as_null=True)),
        sa.PrimaryKeyConstraint("id", name="pk_pauses"),
    )


def _create_secrets_and_archives() -> None:
    op.create_table(
        "secrets",
        sa.Column("owner", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("value", sa.JSON, nullable=False),
        sa.Column("set_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("owner", "name", name="pk_secrets"),
    )
    op.create_table(
        "archives",
        sa.Column("owner", sa.Text),
        sa.Column("digest", sa.Text),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("owner", "digest", name="pk_archives"),
    )
    op.create_table(
        "archive_parts",
        sa.Column("owner", sa.Text),
        sa.Column("digest", sa.Text),
        sa.Column("number", sa.Integer),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("owner", "digest", "number", name="pk_archive_parts"),
    )
