"""Finds jobs by a filter, with the same answers from SQLite and PostgreSQL."""

import json
from collections.abc import Iterator

import sqlalchemy as sa

from rota._api.selection import JobFilter
from rota._store.arrays import is_task_of
from rota._store.databases.postgres import is_postgres
from rota._store.job_states import IS_FINISHED
from rota._store.schema import attempts, jobs, labels

_LIKE = str.maketrans({"*": "%", "?": "_", "%": "!%", "_": "!_", "!": "!!"})
_Condition = sa.ColumnElement[bool]


def matching_ids(
    connection: sa.Connection, wanted: JobFilter, before: int | None = None, limit: int | None = None
) -> list[int]:
    """Newest first. `wanted.mine` must have been turned into a user."""
    query = sa.select(jobs.c.id).where(*_conditions(wanted, is_postgres(connection)))
    if before is not None:
        query = query.where(jobs.c.id < before)
    return list(connection.scalars(query.order_by(jobs.c.id.desc()).limit(limit)))


def all_matching_ids(connection: sa.Connection, wanted: JobFilter) -> set[int]:
    """They come as one text. Each row would give up the interpreter's lock, and then wait to have it back."""
    joined = sa.func.aggregate_strings(sa.cast(jobs.c.id, sa.Text), ",")
    text = connection.scalar(sa.select(joined).where(*_conditions(wanted, is_postgres(connection))))
    return set(json.loads(f"[{text or ''}]"))


def _conditions(wanted: JobFilter, postgres: bool) -> Iterator[_Condition]:
    if wanted.user:
        # As an expression, or SQLite would go by the index of request keys, and read every row of a busy user's.
        yield (jobs.c.owner + "").in_(wanted.user)
    if wanted.state:
        yield jobs.c.state.in_(wanted.state)
    if wanted.project:
        yield sa.or_(*map(_under, wanted.project))
    if wanted.name:
        yield sa.or_(*(_named(pattern, postgres) for pattern in wanted.name))
    for label in wanted.label:
        key, has_value, value = label.partition("=")
        labelled = sa.select(labels.c.job_id).where(labels.c.key == key)
        yield jobs.c.id.in_(labelled.where(labels.c.value == value) if has_value else labelled)
    if wanted.array:
        yield sa.or_(*map(is_task_of, wanted.array))
    if wanted.node:
        counts = attempts.c.ended_at.is_(None) | IS_FINISHED
        yield sa.exists().where(attempts.c.job_id == jobs.c.id, counts, sa.or_(*map(_ran_on, wanted.node)))


def _under(budget: str) -> _Condition:
    prefix = f"{budget.rstrip('/')}/"
    return sa.func.substr(jobs.c.project + "/", 1, len(prefix)) == prefix


def _named(pattern: str, postgres: bool) -> _Condition:
    """SQLite's LIKE ignores case."""
    if postgres:
        return jobs.c.name.like(pattern.translate(_LIKE), escape="!")
    return jobs.c.name.bool_op("GLOB")(pattern.replace("[", "[[]"))


def _ran_on(node: str) -> _Condition:
    """Both databases keep JSON as it was written, and share no other way to search it."""
    members = sa.cast(attempts.c.members, sa.Text)
    return sa.func.replace(members, f'"node": {json.dumps(node)}', "") != members
