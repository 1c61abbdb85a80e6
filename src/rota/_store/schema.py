"""The tables as they are now. A change here needs a migration, and a new SCHEMA_VERSION.

Only types that SQLite and PostgreSQL share are used. What is searched by has a column; the rest is JSON,
so that a dataclass can gain a field with a default and need no migration.
"""

import sqlalchemy as sa

SCHEMA_VERSION = "0008"

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

_JSON = sa.JSON(none_as_null=True)
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite numbers only INTEGER keys itself

counters = sa.Table(
    "counters",  # apart from the rows they number, so that no id comes round again once those are deleted
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True, autoincrement=False),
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
    sa.UniqueConstraint("owner", "request_key"),
    # A search reads one of these, which are a small part of the size of the rows.
    sa.Index(None, "id", "state", "owner", "project", "name"),
    sa.Index(None, "state", "id", "owner", "project", "name"),
)

environments = sa.Table(
    "environments",  # apart from the jobs, as they hold secrets: read only to launch, and deleted at the end
    metadata,
    sa.Column("job_id", _SERIAL, sa.ForeignKey("jobs.id"), primary_key=True, autoincrement=False),
    sa.Column("variables", _JSON, nullable=False),
)

requests = sa.Table(
    "requests",  # each job's, as it was submitted but for the values of its variables
    metadata,
    sa.Column("job_id", _SERIAL, sa.ForeignKey("jobs.id"), primary_key=True, autoincrement=False),
    sa.Column("request", _JSON, nullable=False),
)

labels = sa.Table(
    "labels",  # to search by; a job's program has them too
    metadata,
    sa.Column("job_id", sa.BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Index(None, "key", "value", "job_id"),
)

notices = sa.Table(
    "notices",  # until they are sent
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("via", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("retry_at", sa.Double),
    sa.Column("error", sa.Text),
)

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("job_id", sa.BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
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
    sa.Column("ended_at", sa.Double, index=True),
    sa.Column("outcome", sa.Text),
    sa.Column("charge", sa.BigInteger),
    sa.Column("ending", _JSON),
    sa.Column("forfeit", _JSON),  # why its protection was ended early
)

utilisation = sa.Table(
    "utilisation",
    metadata,
    sa.Column("job_id", sa.BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("record", _JSON, nullable=False),
)

utilisation_spans = sa.Table(
    "utilisation_spans",  # the hours below, added up by day and by week
    metadata,
    sa.Column("hours", sa.Integer, primary_key=True),
    sa.Column("hour", sa.BigInteger, primary_key=True),  # its first
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("emulated", sa.Boolean, primary_key=True),
    sa.Column("measured", sa.Double, nullable=False),
    sa.Column("busy", sa.Double, nullable=False),
)

utilisation_hours = sa.Table(
    "utilisation_hours",  # in GPU-seconds
    metadata,
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("emulated", sa.Boolean, primary_key=True),
    sa.Column("measured", sa.Double, nullable=False),
    sa.Column("busy", sa.Double, nullable=False),
)

idle_notices = sa.Table(
    "idle_notices",  # the jobs whose idle GPUs have been told of
    metadata,
    sa.Column("job_id", _SERIAL, sa.ForeignKey("jobs.id"), primary_key=True, autoincrement=False),
)

usage_hours = sa.Table(
    "usage_hours",  # the funded attempts that have ended, added up, so that a restart need not read them all
    metadata,
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("express", sa.Boolean, primary_key=True),
    sa.Column("since", sa.BigInteger, nullable=False),  # milliseconds
    sa.Column("until", sa.BigInteger, nullable=False),
    sa.Column("amount", sa.BigInteger, nullable=False),  # unit-milliseconds
)

horizons = sa.Table(
    "horizons",  # how far each kind of record has been pruned
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),  # a `horizons.Kind`
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("last_job", sa.BigInteger, nullable=False),
)

allocations = sa.Table(
    "allocations",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("units_by_budget", _JSON, nullable=False),
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("reason", _JSON, nullable=False),
)

node_changes = sa.Table(
    "node_changes",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("node", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
)

node_health = sa.Table(
    "node_health",
    metadata,
    sa.Column("node", sa.Text, primary_key=True),
    sa.Column("record", _JSON, nullable=False),
)

windows = sa.Table(
    "windows",  # of maintenance, until they are over
    metadata,
    sa.Column("id", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("record", _JSON, nullable=False),
)

pauses = sa.Table(
    "pauses",  # of all starts; the last row is in force, and one with no reason ends a pause
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("reason", _JSON),
)

steps = sa.Table(
    "steps",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("events", _JSON, nullable=False),
    sa.Column("decisions", _JSON, nullable=False),
)

book_places = sa.Table(
    "book_places",  # one row: how far the steps have been read into the books behind the four measures
    metadata,
    sa.Column("revision", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("record", _JSON, nullable=False),
)

book_jobs = sa.Table(
    "book_jobs",  # those that had not ended at that step
    metadata,
    sa.Column("job_id", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("running", sa.Boolean, nullable=False, index=True),
    sa.Column("record", _JSON, nullable=False),
)

book_changes = sa.Table(
    "book_changes",  # with no foreign key, so that they can outlive their jobs
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.BigInteger, nullable=False, index=True),  # milliseconds
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("job_id", sa.BigInteger, nullable=False, index=True),
    sa.Column("amounts", _JSON, nullable=False),
)

book_accounts = sa.Table(
    "book_accounts",
    metadata,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, primary_key=True),
)

book_balances = sa.Table(
    "book_balances",
    metadata,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("at", sa.BigInteger, primary_key=True, index=True),  # milliseconds
    sa.Column("record", _JSON, nullable=False),
)

setups = sa.Table(
    "setups",  # what the server was started with, each time that changed
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("setup", _JSON, nullable=False),
)

users = sa.Table(
    "users",  # a removed one keeps their row, as their jobs keep their name
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("account", sa.Text),
    sa.Column("project", sa.Text),
    sa.Column("operator", sa.Boolean, nullable=False),
    sa.Column("unseparated", sa.Boolean, nullable=False),
    sa.Column("removed_at", sa.Double),
)

grants = sa.Table(
    "grants",
    metadata,
    sa.Column("user", sa.Text, sa.ForeignKey("users.name"), primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),  # manager or member
    sa.Column("budget", sa.Text, primary_key=True),
)

budget_changes = sa.Table(
    "budget_changes",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("due_at", sa.Double, index=True),  # to start or end, if it has yet to
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Column("record", _JSON, nullable=False),
)

budget_requests = sa.Table(
    "budget_requests",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("record", _JSON, nullable=False),
    sa.Index(None, "state", "id"),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("user", sa.Text, sa.ForeignKey("users.name"), nullable=False),
    sa.Column("digest", sa.Text, nullable=False, unique=True),  # SHA-256; the token itself is never stored
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("revoked_at", sa.Double),
)

secrets = sa.Table(
    "secrets",  # read only to launch
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", _JSON, nullable=False),  # JSON can hold bytes that are not UTF-8
    sa.Column("set_at", sa.Double, nullable=False),
)

archives = sa.Table(
    "archives",  # of jobs' snapshots
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("complete", sa.Boolean, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
)

archive_parts = sa.Table(
    "archive_parts",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

server_tokens = sa.Table(
    "server_tokens",  # of the token in each server's home, so that the owner's works on whichever leads
    metadata,
    sa.Column("server", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("token", sa.BigInteger),
    sa.Column("address", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Index(None, "user", "id"),
)
