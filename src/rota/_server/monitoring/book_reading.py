"""The books' running totals at any moment: the last balances before it, and the changes since."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sa

from rota._measures import totals as measured
from rota._measures.books import CLUSTER, WANTED, Account, Books, Key, Totals, keys_of
from rota._model.units import UNITS_PER_GPU, milliseconds
from rota._server.monitoring.bookkeeping import by_time, read_unposted
from rota._store import books as stored
from rota._store.horizons import Kind, read_horizon
from rota._store.utilisation import Busyness

_MOST_UNPOSTED_STEPS = 4000


class BookReader:
    """Steps that have not been posted yet count too, unless there are very many. Then the books end before now."""

    def __init__(self, connection: sa.Connection, now: float) -> None:
        self.connection = connection
        unposted = read_unposted(connection, _MOST_UNPOSTED_STEPS)
        self._unposted = unposted.changes
        self.complete = unposted.stopped_at is None
        self.until = now if unposted.stopped_at is None else min(now, unposted.stopped_at)
        self.since = self.until if unposted.place.began is None else unposted.place.began / 1000
        self.pruned_until = read_horizon(connection, Kind.MEASURES).at
        self.since = max(self.since, self.pruned_until)
        self.keys = stored.account_keys(connection) | keys_of(self._unposted)

    def totals(self, times: Sequence[int], keys: Collection[Key]) -> list[dict[Key, Totals]]:
        """At each time, in rising order. The cluster's and the projects' come with those asked for."""
        return [books.totals(at) for at, books in self._books_at(times, keys)]

    def job_totals(self, times: Sequence[int], job: int) -> list[dict[Key, Totals]]:
        """The same, with the job's totals in the place of its user's."""
        changes = [*stored.changes_of(self.connection, job), *(each for each in self._unposted if each.job == job)]
        changes.sort(key=by_time, reverse=True)
        accounts = {(change.project, change.user): Account() for change in changes}
        moments = sorted({*times, *(change.at for change in changes if WANTED in change.by and change.at < times[-1])})

        def enter(before: int) -> None:
            while changes and changes[-1].at < before:
                change = changes.pop()
                accounts[change.project, change.user].add(change.at, change.by)

        totals_by_time = {}
        for at, books in self._books_at(moments, {(project, "") for project, _ in accounts}):
            others = books.totals(at)
            for (project, _), account in accounts.items():
                account.settle_within(books.accounts[project, ""])
            enter(at + (at == times[-1]))  # the preemption that ends a job is within its life
            totals_by_time[at] = others | {key: account.totals(at) for key, account in accounts.items()}
            enter(at + 1)
        return [totals_by_time[at] for at in times]

    def _books_at(self, times: Sequence[int], keys: Collection[Key]) -> Iterator[tuple[int, Books]]:
        keys = {CLUSTER, *keys, *((project, "") for project, _ in keys)}
        books, reached, unposted = None, 0, self._unposted
        for at in times:
            balanced_at = stored.balanced_at(self.connection, min(at, unposted[0].at) if unposted else at)
            if books is None or balanced_at > reached:
                books, reached = Books(stored.balances(self.connection, balanced_at, keys)), balanced_at
            fresh = unposted[bisect_left(unposted, reached, key=by_time) : bisect_left(unposted, at, key=by_time)]
            for change in sorted([*stored.changes_between(self.connection, reached, at), *fresh], key=by_time):
                books.enter(change)
            reached = at
            yield at, books


def add_busyness(totals: Totals, busyness: Busyness) -> None:
    totals[measured.MEASURED] += UNITS_PER_GPU * milliseconds(busyness.measured)
    totals[measured.BUSY] += UNITS_PER_GPU * milliseconds(busyness.busy)
    totals[measured.EMULATED] += busyness.emulated
