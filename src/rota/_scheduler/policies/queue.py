"""One project's waiting jobs, grouped so that finding the next one does not depend on how many there are."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from rota._model.units import NEVER
from rota._scheduler.ledger import Account
from rota._scheduler.lineup import Block, Entry, Line
from rota._scheduler.placement import may_fit
from rota._scheduler.planner import Planner
from rota._scheduler.state import Form, Job
from rota._scheduler.tallies import NodeSet, Tally

Rank = tuple[int, int, float, float, float]

MAIN_RUNS = 2
_OVERDUE, _DUE, _RESUMING = range(3)
_OVERDUE_LAGS = 2.1
_BACKFILL_DEPTH = 16  # how far into one user's jobs to look for one short enough


class Bucket:
    """Jobs that fit in just the same places, but for the length of their protection."""

    __slots__ = ("by_user", "first", "form", "grace", "runtimes")

    def __init__(self, form: Form, grace: float) -> None:
        self.form = form
        self.grace = grace
        self.by_user: dict[Account, list[Entry]] = {}
        self.runtimes: list[float] = []  # sorted
        self.first: tuple[Rank, Job] | None = None  # remembered until something changes


class Queue:
    """Ordered by priority; then first attempts, and jobs that have long waited to resume; then the user's share."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._resume_lag = planner.settings.resume_lag
        self._buckets: dict[tuple[Form, float], Bucket] = {}
        self._entries: dict[Job, Entry] = {}
        self._tick = -1
        self._head: tuple[Rank, Job] | None = None  # remembered until something changes

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, job: Job) -> bool:
        return job in self._entries

    def add(self, job: Job) -> None:
        key = job.form, job.spec.grace
        if (bucket := self._buckets.get(key)) is None:
            bucket = self._buckets[key] = Bucket(*key)
        since = job.queued_at + self._resume_lag if job.attempts and not job.gave_way else job.queued_at
        entry = self._entries[job] = (-job.spec.priority, since, job.id, job)
        insort(bucket.by_user.setdefault(job.user, []), entry)
        insort(bucket.runtimes, job.min_runtime)
        if bucket.first or self._head:
            ranked = self._rank(entry), job
            bucket.first = bucket.first and min(bucket.first, ranked)
            self._head = self._head and min(self._head, ranked)

    def remove(self, job: Job) -> None:
        entry, key = self._entries.pop(job), (job.form, job.spec.grace)
        bucket = self._buckets[key]
        entries = bucket.by_user[job.user]
        del entries[bisect_left(entries, entry[:3])]
        del bucket.runtimes[bisect_left(bucket.runtimes, job.min_runtime)]
        if not entries:
            del bucket.by_user[job.user]
            if not bucket.by_user:
                del self._buckets[key]
        # The user's standing is about to rise, so their other jobs may lose their places.
        self._head = None
        for other in self._buckets.values():
            if other.first and other.first[1].user is job.user:
                other.first = None

    def _rank(self, entry: Entry) -> Rank:
        priority, since, job_id, job = entry
        planner = self._planner
        if since > planner.now:
            tier = _RESUMING
        elif job.attempts and planner.now - job.queued_at > _OVERDUE_LAGS * self._resume_lag and self._is_main_run(job):
            tier = _OVERDUE
        else:
            tier = _DUE
        return priority, tier, planner.ledger.user_standing(job.user), since, job_id

    def _is_main_run(self, job: Job) -> bool:
        """One of few such jobs of its user's. Were a deep queue to go by age, it would shut colleagues out."""
        return len(self._buckets[job.form, job.spec.grace].by_user[job.user]) <= MAIN_RUNS

    def _first(self, bucket: Bucket) -> tuple[Rank, Job]:
        if bucket.first is None:
            bucket.first = self._work_out_first(bucket)
        return bucket.first

    def _work_out_first(self, bucket: Bucket) -> tuple[Rank, Job]:
        return min([(self._rank(entries[0]), entries[0][3]) for entries in bucket.by_user.values()])

    def _forget_order(self) -> None:
        self._tick, self._head = self._planner.ledger.tick, None
        for bucket in self._buckets.values():
            bucket.first = None

    def head(self) -> Job | None:
        if self._tick != self._planner.ledger.tick:
            self._forget_order()
        if self._head is None and self._buckets:
            self._head = min([bucket.first or self._first(bucket) for bucket in self._buckets.values()])
        return self._head[1] if self._head else None

    def peek(self) -> Job | None:
        """The head, for an answer. Ranks move with time, so remembering one now would change a later decision."""
        fresh = self._tick == self._planner.ledger.tick
        firsts = [(fresh and bucket.first) or self._work_out_first(bucket) for bucket in self._buckets.values()]
        return min(firsts)[1] if firsts else None

    def part_of(self, user: Account) -> float:
        """The part of the project that is a user's, if only those who wait here want the rest."""
        users = {other: None for bucket in self._buckets.values() for other in bucket.by_user if other is not user}
        rivals = sum([other.share for other in users])
        return user.share / (user.share + rivals) if rivals else 1.0

    def heads(self) -> list[Job]:
        """The first job of each kind, in order."""
        if self._tick != self._planner.ledger.tick:
            self._forget_order()
        return [job for _, job in sorted([bucket.first or self._first(bucket) for bucket in self._buckets.values()])]

    def fitting(self, reach: Tally, nodes: NodeSet, longest: float) -> list[Job]:
        """The first job of each kind that may fit within `reach`, reservations allowing, in order.

        `longest` is a minimum runtime known to be the most that could fit.
        """
        if self._tick != self._planner.ledger.tick:
            self._forget_order()
        fleet, now = self._planner.fleet, self._planner.now
        found = []
        for bucket in self._buckets.values():
            part = bucket.form.parts[0]  # a test of the first role alone turns most kinds away
            if bucket.runtimes[0] > longest or ((reach + part.lift) & nodes).bit_count() < part.count:
                continue
            form, first = bucket.form, bucket.first or self._first(bucket)
            runtime, shortest = first[1].min_runtime, bucket.runtimes[0]
            if may_fit(form, reach, nodes & fleet.usable(now + runtime, bucket.grace)):
                found.append(first)
                if form.cuts and shortest < runtime and fleet.reservations:  # no quick test shows a promised instance
                    found += self._shortest(bucket, runtime)
            elif shortest < runtime and may_fit(form, reach, nodes & fleet.usable(now + shortest, bucket.grace)):
                found += sorted(self._backfill(bucket, reach, nodes, runtime))[:1]
        return [job for _, job in sorted(found)] if found else []

    def _shortest(self, bucket: Bucket, too_long: float) -> list[tuple[Rank, Job]]:
        near = (entry for entries in bucket.by_user.values() for entry in entries[:_BACKFILL_DEPTH])
        shorter = [(entry[3].min_runtime, self._rank(entry), entry[3]) for entry in near]
        runtime, rank, job = min(shorter)
        return [(rank, job)] if runtime < too_long else []

    def _backfill(self, bucket: Bucket, reach: Tally, nodes: NodeSet, too_long: float) -> list[tuple[Rank, Job]]:
        fleet, now = self._planner.fleet, self._planner.now
        found, fits = [], bucket.runtimes[0]
        for entries in bucket.by_user.values():
            for entry in entries[:_BACKFILL_DEPTH]:
                runtime = entry[3].min_runtime
                if runtime >= too_long:
                    continue
                if runtime <= fits or may_fit(bucket.form, reach, nodes & fleet.usable(now + runtime, bucket.grace)):
                    fits = max(fits, runtime)
                    found.append((self._rank(entry), entry[3]))
                    break
                too_long = runtime
        return found

    def line(self, project: Account, head: Callable[[], Job | None] = lambda: None, *, funded: bool) -> Line:
        """With the job that `head` gives first, whatever its rank."""
        return Line(project, funded, len(self), lambda: self._blocks(head()), self._kinds)

    def _kinds(self) -> Iterator[list[Entry]]:
        return (entries for bucket in self._buckets.values() for entries in bucket.by_user.values())

    def _blocks(self, head: Job | None) -> list[Block]:
        """One for each priority, tier and standing, as within those the entries themselves give the order."""
        lists: dict[tuple[int, int, float], list[list[Entry]]] = {}
        beside_head = head and self._buckets[head.form, head.spec.grace].by_user[head.user]
        for entries in self._kinds():
            for stretch in self._stretches(entries):
                rank = self._rank(stretch[0])[:3]
                kept = [entry for entry in stretch if entry[3] is not head] if entries is beside_head else stretch
                if kept:
                    lists.setdefault(rank, []).append(kept)
        first = [Block([[self._entries[head]]])] if head else []
        return [*first, *(Block(lists[rank]) for rank in sorted(lists))]

    def _stretches(self, entries: list[Entry]) -> Iterator[list[Entry]]:
        """One user's like jobs, cut wherever the priority or the tier changes."""
        if len(entries) == MAIN_RUNS and self._rank(entries[1]) < self._rank(entries[0]):
            priority, since, job_id, _ = entries[0]  # the second is overdue, but only the first is ever tried
            yield [entries[0], (priority, since, job_id + 0.5, entries[1][3])]
        elif len(entries) <= MAIN_RUNS:
            yield from ([entry] for entry in entries)
        else:
            start, now = 0, self._planner.now
            while start < len(entries):
                priority, since = entries[start][:2]
                stop = bisect_left(entries, (priority, now if since <= now else NEVER, NEVER), start)
                yield entries[start:stop]
                start = stop
