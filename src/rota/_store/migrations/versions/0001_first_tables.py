"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_JSON = sa.JSON(none_as_null=True)
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_jobs()
    _create_attempts()
    _create_cluster_history()
    _create_health()


def _create_jobs() -> None:
    counters = op.create_table(
        "counters",
        sa.Column("name", sa.Text),
        sa.Column("value", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    op.bulk_insert(counters, [{"name": "job", "value": 0}, {"name": "window", "value": 0}])
    op.create_table(
        "jobs",
        sa.Column("id", _SERIAL, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("request_key", sa.Text),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("spec", _JSON, nullable=False),
        sa.Column("program", _JSON, nullable=False),
        sa.Column("emulated", sa.Boolean, nullable=False),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("reason", _JSON),
        sa.Column("attempt_count", sa.Integer, nullable=False),
        sa.Column("promise", _JSON),
        sa.Column("voided", _JSON),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("owner", "request_key", name="uq_jobs_owner_request_key"),
    )
    op.create_index("ix_jobs_state_id", "jobs", ["state", "id"])
    op.create_table(
        "environments",
        sa.Column("job_id", _SERIAL, autoincrement=False),
        sa.Column("variables", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_environments"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_environments_job_id"),
    )


def _create_attempts() -> None:
    op.create_table(
        "attempts",
        sa.Column("job_id", sa.BigInteger),
        sa.Column("number", sa.Integer),
        sa.Column("members", _JSON, nullable=False),
        sa.Column("spares", _JSON, nullable=False),
        sa.Column("losses", _JSON, nullable=False),
        sa.Column("units", sa.BigInteger, nullable=False),
        sa.Column("express", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("start_reason", _JSON, nullable=False),
        sa.Column("protected_until", sa.Double, nullable=False),
        sa.Column("stopped_at", sa.Double),
        sa.Column("stop_reason", _JSON),
        sa.Column("ended_at", sa.Double),
        sa.Column("outcome", sa.Text),
        sa.Column("charge", sa.BigInteger),
        sa.Column("ending", _JSON),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_attempts"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_attempts_job_id"),
    )
    op.create_index("ix_attempts_ended_at", "attempts", ["ended_at"])


def _create_health() -> None:
    op.create_table(
        "node_health",
        sa.Column("node", sa.Text),
        sa.Column("record", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("node", name="pk_node_health"),
    )
    op.create_table(
        "windows",
        sa.Column("id", _SERIAL, autoincrement=False),
        sa.Column("record", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_windows"),
    )


def _create_cluster_history() -> None:
    op.create_table(
        "allocations",
        sa.Column("id", _SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("units_by_budget", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_allocations"),
    )
    op.create_index("ix_allocations_at", "allocations", ["at"])
    op.create_table(
        "nodes",
        sa.Column("name", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_nodes"),
    )
    op.create_table(
        "node_changes",
        sa.Column("id", _SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("node", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_node_changes"),
    )
    op.create_table(
        "steps",
        sa.Column("id", _SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("events", _JSON, nullable=False),
        sa.Column("decisions", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_steps"),
    )
    op.create_table(
        "setups",
        sa.Column("id", _SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("setup", _JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_setups"),
    )
