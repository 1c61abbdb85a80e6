"""Arrays in the store. An array has no row: its tasks are the jobs that follow its id, and each names it."""

from collections.abc import Sequence

import sqlalchemy as sa

from rota._api.arrays import MOST_TASKS, JobArray, TaskState
from rota._model.jobs import ArrayTask, JobState
from rota._plain import from_plain
from rota._store.batches import in_batches
from rota._store.job_states import IS_UNFINISHED
from rota._store.schema import attempts, environments, jobs

_ARRAY_ID = jobs.c.spec["array"]["id"].as_integer()
_INDEX = jobs.c.spec["array"]["index"].as_integer()
_SPECS = sa.select(jobs.c.id, jobs.c.spec).where(jobs.c.id.in_(sa.bindparam("ids")))
_DROP_ENVIRONMENT = environments.delete().where(environments.c.job_id == sa.bindparam("holder"))


def is_task_of(array_id: int) -> sa.ColumnElement[bool]:
    named = sa.literal(array_id, sa.BigInteger)  # PostgreSQL would otherwise be told that it fits in 32 bits
    return sa.and_(among(range(array_id + 1, array_id + 1 + MOST_TASKS)), named == _ARRAY_ID)


def read_array(connection: sa.Connection, array_id: int) -> JobArray | None:
    first = connection.execute(sa.select(jobs).where(jobs.c.id == array_id + 1)).first()
    if first is None or (plain := first.spec.get("array")) is None or plain["id"] != array_id:
        return None
    task = from_plain(ArrayTask, plain)
    query = sa.select(jobs.c.id, _INDEX, jobs.c.state, jobs.c.attempt_count).where(among(task.task_ids))
    rows = connection.execute(query.order_by(jobs.c.id))
    tasks = tuple(TaskState(job_id, index, JobState(state), count) for job_id, index, state, count in rows)
    return JobArray(array_id, first.name, first.project, first.owner, task.limit, first.submitted_at, tasks)


def all_started_at(connection: sa.Connection, ids: range) -> float | None:
    """When the last of these jobs first started, or ended without a start. None while one has done neither."""
    unstarted = among(ids) & (jobs.c.attempt_count == 0)
    if connection.scalar(sa.select(sa.exists().where(unstarted, IS_UNFINISHED))):
        return None
    first_attempts = attempts.c.job_id.between(ids[0], ids[-1]) & (attempts.c.number == 1)
    started = connection.scalar(sa.select(sa.func.max(attempts.c.started_at)).where(first_attempts))
    ended = connection.scalar(sa.select(sa.func.max(jobs.c.since)).where(unstarted))
    return max(started or 0.0, ended or 0.0)


def all_ended(connection: sa.Connection, ids: range) -> bool:
    return not connection.scalar(sa.select(sa.exists().where(among(ids), IS_UNFINISHED)))


def unfinished_namesakes(connection: sa.Connection, user: str, name: str) -> list[int]:
    """The ids of a user's jobs of this name, with an array's id in place of its tasks'."""
    named = sa.func.coalesce(_ARRAY_ID, jobs.c.id)
    return sorted(
        set(connection.scalars(sa.select(named).where(IS_UNFINISHED, jobs.c.owner + "" == user, jobs.c.name == name)))
    )


def drop_environments(connection: sa.Connection, ended: Sequence[int]) -> None:
    """Of jobs that have just ended. An array's one environment goes with the last of its tasks."""
    holders, arrays = [], {}
    for batch in in_batches(ended):
        for job_id, spec in connection.execute(_SPECS, {"ids": batch}):
            if task := spec.get("array"):
                arrays[task["id"]] = task
            else:
                holders.append(job_id)
    for task in arrays.values():
        tasks = from_plain(ArrayTask, task).task_ids
        if all_ended(connection, tasks):
            holders.append(tasks[0])
    if holders:
        connection.execute(_DROP_ENVIRONMENT, [{"holder": holder} for holder in holders])


def among(ids: range) -> sa.ColumnElement[bool]:
    return jobs.c.id.between(ids[0], ids[-1])
