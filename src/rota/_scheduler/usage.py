"""The funded attempts that have ended: the latest one by one, and the others summed by hour and user.

So a window of a million attempts takes no more room than a quiet one. A sum is exact. Only where a window's edge cuts
its hour is the use taken to be spread evenly.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from rota._model.units import HOUR, milliseconds
from rota._scheduler.snapshot import Usage

MOST_APART = 20_000  # attempts that are kept one by one
HOUR_MS = milliseconds(HOUR)
_SUMMED_AT_ONCE = 500


@dataclass(slots=True)
class SummedUsage(Usage):
    """Parts of several attempts within one hour. If it is `express`, all of it was granted in that lane."""

    amount: int  # unit-milliseconds; `units` is the mean, rounded down


class Portion(NamedTuple):
    """What somebody used within one hour. Times are milliseconds."""

    hour: int  # since 1970
    project: str
    user: str
    express: bool
    since: int
    until: int
    amount: int

    def as_usage(self) -> SummedUsage:
        units = self.amount // (self.until - self.since)
        return SummedUsage(
            self.project, self.user, units, self.since / 1000, self.until / 1000, self.express, self.amount
        )


def portions_of(usage: Usage, express_until: float) -> Iterator[Portion]:
    start, end = milliseconds(usage.start), milliseconds(usage.end)
    lane_end = min(end, milliseconds(express_until)) if usage.express else start
    while start < end:
        hour, express = start // HOUR_MS, start < lane_end
        until = min((hour + 1) * HOUR_MS, lane_end if express else end)
        yield Portion(hour, usage.project, usage.user, express, start, until, usage.units * (until - start))
        start = until


class PastUsage:
    def __init__(self, express_runtime: float) -> None:
        self._express_runtime = express_runtime
        self._latest: deque[Usage] = deque()
        self._sums: dict[tuple[object, ...], SummedUsage] = {}

    def __iter__(self) -> Iterator[Usage]:
        return chain(self._sums.values(), self._latest)

    def append(self, usage: Usage) -> None:
        self._latest.append(usage)

    def extend(self, ended: Iterable[Usage]) -> None:
        """With what an earlier one held."""
        for usage in sorted(ended, key=attrgetter("end")):
            if isinstance(usage, SummedUsage):
                self._sums[milliseconds(usage.start) // HOUR_MS, usage.project, usage.user, usage.express] = usage
            else:
                self._latest.append(usage)

    def sum_oldest(self) -> float | None:
        """If too many are kept apart. Returns when the last of those that it summed ended."""
        if len(self._latest) < MOST_APART + _SUMMED_AT_ONCE:
            return None
        oldest = [self._latest.popleft() for _ in range(len(self._latest) - MOST_APART)]
        for usage in oldest:
            for portion in portions_of(usage, usage.start + self._express_runtime):
                self._add(portion)
        return oldest[-1].end

    def forget(self, before: float) -> None:
        while self._latest and self._latest[0].end < before:
            self._latest.popleft()
        self._sums = {key: usage for key, usage in self._sums.items() if usage.end >= before}

    def _add(self, portion: Portion) -> None:
        if earlier := self._sums.get(key := portion[:4]):
            portion = portion._replace(
                since=min(portion.since, milliseconds(earlier.start)),
                until=max(portion.until, milliseconds(earlier.end)),
                amount=portion.amount + earlier.amount,
            )
        self._sums[key] = portion.as_usage()  # a new one, as a snapshot may hold the old
