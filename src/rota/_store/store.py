"""The store as the server uses it. Each method is one transaction, unless it is called `at_one_moment`."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from rota._api.resubmission import KeptRequest
from rota._api.selection import JobFilter
from rota._health.machine import Saved
from rota._model.cluster import NodeState
from rota._model.jobs import JobState
from rota._plain import from_plain
from rota._scheduler.snapshot import Snapshot
from rota._store.batches import in_batches
from rota._store.databases.opening import failing_as
from rota._store.databases.postgres import is_postgres
from rota._store.databases.terms import fence
from rota._store.finding import all_matching_ids, matching_ids
from rota._store.health import read_health, record_moves
from rota._store.histories import read_histories
from rota._store.job_states import IS_LIVE
from rota._store.outbox import post_news
from rota._store.recorder import Recorder
from rota._store.rows import Environment, JobHistory, NodeChange, PlainReason, Step, StoredAttempt, StoredJob
from rota._store.schema import attempts, counters, environments, jobs, node_changes, nodes, requests, setups, steps
from rota._store.snapshots import read_snapshot
from rota._store.usage import record_usage
from rota._store.watch_notices import post_forfeits

Writer = Callable[[sa.Connection], None]  # adds to a transaction

# Building a statement takes longer than running it, so those that every job needs are built once.
_JOB = sa.select(jobs).where(jobs.c.id == sa.bindparam("job"))
_JOBS = sa.select(jobs).where(jobs.c.id.in_(sa.bindparam("ids")))
_JOB_BY_KEY = sa.select(jobs).where(jobs.c.owner == sa.bindparam("user"), jobs.c.request_key == sa.bindparam("key"))
_ANY_BY_KEY = sa.select(jobs.c.id).where(
    jobs.c.owner.in_(sa.bindparam("users")), jobs.c.request_key.in_(sa.bindparam("keys"))
)
_ATTEMPTS = sa.select(attempts).where(attempts.c.job_id == sa.bindparam("job")).order_by(attempts.c.number)
_ENVIRONMENT = sa.select(environments.c.variables).where(environments.c.job_id == sa.bindparam("job"))
_COUNTER = sa.select(counters.c.value).where(counters.c.name == sa.bindparam("name"))


class _Moment(threading.local):
    connection: sa.Connection | None = None


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._moment = _Moment()
        self.term = 0  # rises each time that a server takes over the database; 0 until this one has

    def close(self) -> None:
        self._engine.dispose()

    def record(self, step: Step) -> None:
        """Keep all of a step or none of it. After a StoreError it may be either."""
        with self.transaction() as connection:
            Recorder(connection, step).record()
            record_usage(connection, step.decisions)
            record_moves(connection, step.health)
            post_news(connection, step)
            post_forfeits(connection, step)

    def snapshot(self, since: float) -> Snapshot:
        """Unfinished jobs, and the usage and allocations that bear on the time from `since`."""
        with self.transaction() as connection:
            if is_postgres(connection):  # a step whose connection was lost may be committing still
                connection.exec_driver_sql("LOCK TABLE steps IN SHARE MODE")
            return read_snapshot(connection, since)

    def health(self) -> Saved:
        with self.transaction() as connection:
            return read_health(connection)

    def next_window_id(self) -> int:
        return self._next_id("window")

    def last_step_at(self) -> float | None:
        at: float | None = self._scalar(sa.select(steps.c.at).order_by(steps.c.id.desc()).limit(1))
        return at

    def next_job_id(self) -> int:
        """An id that no job has had. Recording a job takes it."""
        return self._next_id("job")

    def skip_job_ids(self, through: int) -> None:
        with self.transaction() as connection:
            behind = counters.update().where(counters.c.name == "job", counters.c.value < through)
            connection.execute(behind.values(value=through))

    def job(self, job_id: int) -> StoredJob | None:
        return next(iter(self._jobs(_JOB, job=job_id)), None)

    def job_requested_as(self, user: str, key: str) -> StoredJob | None:
        return next(iter(self._jobs(_JOB_BY_KEY, user=user, key=key)), None)

    def any_requested_as(self, users: Collection[str], keys: Collection[str]) -> bool:
        """Whether any of these users has used any of these keys."""
        return bool(keys) and self._scalar(_ANY_BY_KEY, users=list(users), keys=list(keys)) is not None

    def jobs_by_id(self, ids: Sequence[int]) -> dict[int, StoredJob]:
        return {job.spec.id: job for batch in in_batches(ids) for job in self._jobs(_JOBS, ids=batch)}

    def matching_ids(self, wanted: JobFilter, before: int | None = None, limit: int | None = None) -> list[int]:
        """Newest first, and below `before`."""
        with self.transaction() as connection:
            return matching_ids(connection, wanted, before, limit)

    def all_matching_ids(self, wanted: JobFilter) -> set[int]:
        with self.transaction() as connection:
            return all_matching_ids(connection, wanted)

    def kept_request(self, job_id: int) -> KeptRequest | None:
        plain = self._scalar(sa.select(requests.c.request).where(requests.c.job_id == job_id))
        return from_plain(KeptRequest, plain) if plain else None

    def histories(self, states: Collection[JobState], before: int | None, limit: int) -> list[JobHistory]:
        """Jobs in the given states, or in any, with ids below `before`; and how long each has run."""
        with self.transaction() as connection:
            return read_histories(connection, _newest(states, before, limit))

    def node_changes(self, after: int, limit: int) -> list[NodeChange]:
        query = sa.select(node_changes).where(node_changes.c.id > after).order_by(node_changes.c.id).limit(limit)
        with self.transaction() as connection:
            return [NodeChange(row.id, row.at, row.node, NodeState(row.state)) for row in connection.execute(query)]

    def last_node_change(self) -> int:
        """Its number, or 0 if no node has changed."""
        number: int = self._scalar(sa.select(sa.func.max(node_changes.c.id))) or 0
        return number

    def running_ids(self) -> list[int]:
        """The jobs that have a live attempt, stopping or not."""
        with self.transaction() as connection:
            return list(connection.scalars(sa.select(jobs.c.id).where(IS_LIVE).order_by(jobs.c.id)))

    def attempts(self, job_id: int) -> list[StoredAttempt]:
        with self.transaction() as connection:
            return [StoredAttempt.from_row(row) for row in connection.execute(_ATTEMPTS, {"job": job_id})]

    def environment(self, job_id: int) -> Environment:
        """A job's variables. They are kept only until it has ended for good."""
        return from_plain(Environment, self._scalar(_ENVIRONMENT, job=job_id) or {})

    def reasons_for_nodes_not_up(self) -> dict[str, PlainReason]:
        query = sa.select(nodes.c.name, nodes.c.reason).where(nodes.c.state != NodeState.UP).order_by(nodes.c.name)
        with self.transaction() as connection:
            return {row.name: row.reason for row in connection.execute(query)}

    def last_setup(self) -> dict[str, Any] | None:
        query = sa.select(setups.c.setup).order_by(setups.c.id.desc()).limit(1)
        setup: dict[str, Any] | None = self._scalar(query)
        return setup

    def last_setup_id(self) -> int:
        number: int = self._scalar(sa.select(sa.func.max(setups.c.id)))
        return number

    def last_setup_at(self) -> float | None:
        at: float | None = self._scalar(sa.select(sa.func.max(setups.c.at)))
        return at

    def record_setup(self, at: float, setup: Mapping[str, Any], also: Writer | None = None) -> None:
        with self.transaction() as connection:
            connection.execute(setups.insert(), {"at": at, "setup": setup})
            if also:
                also(connection)

    def _next_id(self, counter: str) -> int:
        last: int = self._scalar(_COUNTER, name=counter)
        return last + 1

    def _jobs(self, query: sa.Executable, **parameters: object) -> list[StoredJob]:
        with self.transaction() as connection:
            return [StoredJob.from_row(row) for row in connection.execute(query, parameters)]

    def _scalar(self, query: sa.Executable, **parameters: object) -> Any:
        with self.transaction() as connection:
            return connection.scalar(query, parameters)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Once another server has taken over, it commits nothing and raises DeposedError, even if it only read."""
        term = self.term
        with failing_as("The server cannot use its database"):
            if self._moment.connection:
                yield self._moment.connection
                return
            with self._engine.begin() as connection:
                yield connection
                if term:
                    fence(connection, term)

    @contextmanager
    def at_one_moment(self) -> Iterator[None]:
        """This thread's reads share one transaction, as each would cost more than the read. Nothing may write."""
        outer = self._moment.connection
        with self.transaction() as self._moment.connection:
            try:
                yield
            finally:
                self._moment.connection = outer


def _newest(states: Collection[JobState], before: int | None, limit: int) -> sa.Select[Any]:
    query = sa.select(jobs).order_by(jobs.c.id.desc()).limit(limit)
    if states:
        query = query.where(jobs.c.state.in_(states))
    return query if before is None else query.where(jobs.c.id < before)
