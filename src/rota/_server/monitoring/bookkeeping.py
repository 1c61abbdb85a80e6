"""Brings the books up to date from the journal. All but the commit can be done on any thread."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

import sqlalchemy as sa

from rota._measures.books import Books, Change, keys_of
from rota._measures.journal import JournalReader, LiveJob, Place
from rota._measures.rates import Rates
from rota._model.cluster import ClusterSpec
from rota._model.units import HOUR, milliseconds
from rota._plain import to_plain
from rota._server.config.setup import Setup
from rota._store import books as stored
from rota._store.books import Posting, Row
from rota._store.store import Store

_STEPS_IN_POSTING = 500  # which bounds what the control thread has to write at once
_CHANGES_BETWEEN_BALANCES = 500  # in a busy hour; it bounds the work at the ragged ends of a period
_HOUR = milliseconds(HOUR)
_END_OF_TIME = 1 << 62

by_time = attrgetter("at")


@dataclass(frozen=True, slots=True)
class Unposted:
    """What the steps that are not yet in the books come to."""

    revision: int
    place: Place
    changes: list[Change]  # by time
    jobs_read: Sequence[int]
    jobs: dict[int, LiveJob]
    moved: bool
    stopped_at: float | None  # the time of the last step read, if there are more


def read_unposted(connection: sa.Connection, most_steps: int) -> Unposted:
    revision, place = stored.read_place(connection)
    steps = stored.steps_after(connection, place.step, most_steps)
    stopped_at = steps[-1].at if len(steps) == most_steps else None
    setups = deque(stored.setups_after(connection, place.setup))
    if not steps and not setups:
        return Unposted(revision, place, [], (), {}, False, None)
    decisions = [decision for step in steps for decision in step.decisions]
    named = sorted({decision["job"] for decision in decisions if "job" in decision})
    jobs = stored.live_jobs(connection, named, and_running=any(each["type"] == "NodeMoved" for each in decisions))
    jobs_read = list(jobs)
    reader = JournalReader(place, jobs, _rates(stored.setup_text(connection, place.setup)))

    def read_setups(until: float | None) -> None:
        while setups and (until is None or setups[0][1] <= until):
            number, at = setups.popleft()
            reader.read_setup(number, at, _rates(stored.setup_text(connection, number)))

    for step in steps:
        read_setups(step.at)
        reader.read_step(step.id, step.at, step.events, step.decisions)
    read_setups(stopped_at)
    return Unposted(revision, place, sorted(reader.changes, key=by_time), jobs_read, jobs, True, stopped_at)


def prepare_posting(store: Store, now: float) -> tuple[Posting | None, bool]:
    """The next posting, if there is anything to post, and whether more steps wait behind it."""
    with store.transaction() as connection:
        new = read_unposted(connection, _STEPS_IN_POSTING)
        valid_until = stored.balanced_at(connection, new.changes[0].at if new.changes else _END_OF_TIME)
        changes = sorted([*stored.changes_between(connection, valid_until, _END_OF_TIME), *new.changes], key=by_time)
        balances: list[Row] = []
        if batches := list(_due_batches(changes, milliseconds(now if new.stopped_at is None else new.stopped_at))):
            books = Books(stored.balances(connection, valid_until, keys_of(changes)))
            balances = [row for at, batch in batches for row in _strike(books, batch, at)]
        if not (new.moved or balances):
            return None, False
        accounts = keys_of(new.changes) - stored.account_keys(connection)
    posting = Posting(
        revision=new.revision,
        place=to_plain(new.place),
        changes=stored.change_rows(new.changes),
        stale_jobs=new.jobs_read,
        jobs=[
            {"job_id": job_id, "running": job.units is not None, "record": to_plain(job)}
            for job_id, job in new.jobs.items()
        ],
        accounts=[{"project": project, "user": user} for project, user in sorted(accounts)],
        valid_until=valid_until,
        balances=balances,
    )
    return posting, new.stopped_at is not None


def commit_posting(store: Store, posting: Posting) -> bool:
    with store.transaction() as connection:
        return stored.post(connection, posting)


def _due_batches(changes: Sequence[Change], now: int) -> Iterator[tuple[int, Sequence[Change]]]:
    """Changes in the batches after which balances are struck, each with that time. The latest may be left over."""
    first = 0
    for index, change in enumerate(changes, start=1):
        busy = index - first >= _CHANGES_BETWEEN_BALANCES
        due = change.at + 1 if busy else (change.at // _HOUR + 1) * _HOUR
        if due <= (min(now, changes[index].at) if index < len(changes) else now):
            yield due, changes[first:index]
            first = index


def _strike(books: Books, batch: Sequence[Change], at: int) -> list[Row]:
    for change in batch:
        books.enter(change)
    return [
        {"project": project, "user": user, "at": at, "record": to_plain(books.accounts[project, user])}
        for project, user in sorted(keys_of(batch))
    ]


@lru_cache(maxsize=2)
def _rates(setup: str | None) -> Rates:
    return Rates(Setup.from_dict(json.loads(setup)).cluster if setup else ClusterSpec("", (), ()))
