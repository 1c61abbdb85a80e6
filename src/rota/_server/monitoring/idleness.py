"""Commits what a round of samples came to. Each piece of work is short, as it runs on the control thread."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rota._model.reasons import Forfeited, IdleGpus
from rota._scheduler.events import ProtectionForfeited
from rota._server.control.controller import Controller
from rota._server.monitoring.sampling import Round
from rota._store import watch_notices
from rota._store.batches import in_batches
from rota._store.utilisation import Busyness, HourKey, Key, Trace, add_hours, trace_rows, write_traces

logger = logging.getLogger(__name__)

Work = Callable[[Controller], None]

_ROWS_AT_ONCE = 250
_JOBS_AT_ONCE = 50


def saving(traces: Sequence[tuple[Key, Trace]]) -> list[Work]:
    return [partial(_save_traces, trace_rows(batch)) for batch in in_batches(traces, _ROWS_AT_ONCE)]


class Idleness:
    """It remembers what it has acted on, only so as not to ask the store or the scheduler again in every round."""

    def __init__(self) -> None:
        self._flagged: set[Key] = set()
        self._forfeited: set[Key] = set()

    def work_for(self, outcome: Round) -> list[Work]:
        self._flagged.intersection_update(outcome.idle)
        self._forfeited.intersection_update(outcome.forfeits)
        flags = [(key, idle) for key, idle in outcome.idle.items() if key not in self._flagged]
        forfeits = [(key, reason) for key, reason in outcome.forfeits.items() if key not in self._forfeited]
        return [
            partial(_show, outcome.idle),
            *(partial(_add_hours, batch) for batch in in_batches(list(outcome.hours.items()), _ROWS_AT_ONCE)),
            *saving(outcome.traces),
            *(partial(self._flag, batch, outcome.owners) for batch in in_batches(flags, _JOBS_AT_ONCE)),
            *(partial(self._forfeit, batch) for batch in in_batches(forfeits, _JOBS_AT_ONCE)),
        ]

    def _flag(self, flags: Sequence[tuple[Key, IdleGpus]], owners: Mapping[Key, str], controller: Controller) -> None:
        by_job = {job: idle for (job, _), idle in flags}
        with controller.store.transaction() as connection:
            watch_notices.post_idle_once(connection, controller.setup.cluster.notices, controller.now(), by_job)
        for key, idle in flags:
            self._flagged.add(key)
            fields = {"job": key[0], "attempt": key[1], "user": owners[key]}
            logger.warning("Job %d holds idle GPUs. %s", key[0], idle.describe(), extra=fields)

    def _forfeit(self, forfeits: Sequence[tuple[Key, Forfeited]], controller: Controller) -> None:
        controller.order_jobs(*(ProtectionForfeited(*key, reason) for key, reason in forfeits))
        self._forfeited.update(key for key, _ in forfeits)


def _show(idle: Mapping[Key, IdleGpus], controller: Controller) -> None:
    controller.idle = idle


def _add_hours(sums: Sequence[tuple[HourKey, Busyness]], controller: Controller) -> None:
    with controller.store.transaction() as connection:
        add_hours(connection, sums)


def _save_traces(rows: Sequence[Mapping[str, object]], controller: Controller) -> None:
    with controller.store.transaction() as connection:
        write_traces(connection, rows)
