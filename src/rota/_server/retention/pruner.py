"""One pass over all that has a retention setting, as a series of small pieces of work."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path

from rota._care.repairs import remove_old_repairs
from rota._errors import RotaError
from rota._executors.base import Executor
from rota._executors.old_runs import Listed, OldRuns
from rota._model.retention import RetentionSettings
from rota._model.units import NEVER
from rota._store import pruning
from rota._store.batches import in_batches
from rota._store.horizons import Kind, move_horizon, read_horizon
from rota._store.store import Store, Writer

_LISTED_AT_ONCE = 10_000
_REMOVED_AT_ONCE = 50

logger = logging.getLogger(__name__)


def prune(
    store: Store, executor: Executor, repairs: Path, retention: RetentionSettings, now: float
) -> Iterator[Writer | None]:
    """Commit each Writer before asking for the next. None only marks a place at which the pass may be given up."""
    if retention.jobs < NEVER:
        yield from pruning.prune_jobs(store, now - retention.jobs)
    if retention.events < NEVER:
        yield from pruning.prune_events(store, now - retention.events)
    if retention.measures < NEVER:
        yield from pruning.prune_measures(store, now - retention.measures)
    if retention.logs < NEVER:
        yield partial(move_horizon, kind=Kind.LOGS, at=now - retention.logs)
    if (logs := min(retention.logs, retention.jobs)) < NEVER:
        remove_old_repairs(repairs, now - logs)
        yield from _remove_runs(store, executor)


def _remove_runs(store: Store, executor: Executor) -> Iterator[None]:
    """It goes by what each node has, so one that was away, or cut short, catches up in a later pass."""
    with store.transaction() as connection:
        jobs, logs = read_horizon(connection, Kind.JOBS), read_horizon(connection, Kind.LOGS)
    if through := max(jobs.last_job, pruning.last_job_before(store, logs.at)):
        for machine, runs in executor.old_runs().items():
            try:
                yield from _remove_from(runs, store, through)
            except (RotaError, CancelledError) as error:
                logger.info("Old logs on %s are left until the next pass: %s", machine, error)


def _remove_from(runs: OldRuns, store: Store, through: int) -> Iterator[None]:
    after: Listed | None = (0, "")
    while after:
        listed = runs.listed(after, through, _LISTED_AT_ONCE)
        past = pruning.jobs_past_their_logs(store, [job for job, _ in listed])
        names = [name for job, name in listed if job in past]
        for batch in in_batches(names, _REMOVED_AT_ONCE):
            yield None
            runs.remove(batch)
        after = listed[-1] if len(listed) == _LISTED_AT_ONCE else None
        yield None
