"""The upper half of every manager but the root: reporting to the parent, and attaching to its replacement."""

import math
from collections import deque

from rota._ensemble.tree.actions import Send
from rota._ensemble.tree.hub import Hub
from rota._ensemble.tree.level import Level
from rota._ensemble.tree.link import Link
from rota._ensemble.tree.messages import (
    Attach,
    Cancel,
    Hello,
    Letter,
    Release,
    Reserve,
    Results,
    Returned,
    Status,
    Steal,
    Welcome,
    Work,
)
from rota._ensemble.tree.ranges import merged

# Reports go by the clock, so that the shorter the tasks, the larger the batches, and the parent's work is the same.
REPORT_EVERY = 0.1
REPORT_EVERY_IF_DRY = 0.02
PATIENCE = 30.0  # of a replacement, for its children to say what they hold
SPEED_CHANGE = 1.25  # worth telling


class Uplink:
    def __init__(self, link: Link, parent: str, below: Level, height: int, batches: bool) -> None:
        self._link, self.parent, self._below = link, parent, below
        self._hub = below if isinstance(below, Hub) else None
        self._batches = batches
        self._every = REPORT_EVERY * (height + 1)  # the longer results wait, the more of their ranges join up
        self._attached = False
        self._patience_ends: float | None = None
        self._unconfirmed: deque[Results] = deque()
        self._serial = 0
        self._reported_at = -math.inf
        self._told: Status | None = None
        self.wake_at = math.inf

    def receive(self, now: float, letter: Letter) -> None:
        link, below = self._link, self._below
        if letter.sender_life > link.peer_life:
            link.restart(letter.sender_life)
            link.post(Hello())
            self._attached = False
        if not link.is_current(letter):
            return
        while self._unconfirmed and self._unconfirmed[0].serial <= letter.confirmed:
            self._unconfirmed.popleft()
        if self._hub:
            self._hub.confirm(now, letter.confirmed)
        for message in link.open(now, letter):
            if isinstance(message, Work):
                for batch in message.batches:
                    below.backlog.add(batch)
            elif isinstance(message, Steal):
                below.steal(now, message.counts)
            elif isinstance(message, Cancel):
                below.cancel(message.ranges)
            elif isinstance(message, Reserve | Release):
                below.reserve(now, message)
            elif isinstance(message, Welcome) and self._hub and self._hub.recovering:
                self._hub.welcome(message.batches)

    def flush(self, now: float) -> None:
        below, link = self._below, self._link
        wake_at = math.inf if self._attached else self._attach(now)
        if self._attached:
            if below.parcels:
                wake_at = self._report(now)
            if self._hub:
                self._return_unplaceable(self._hub)
            if below.upward or self._hub or below.idle:
                self._tell_status()
                for message in below.upward:
                    link.post(message)
                below.upward.clear()
        self._send(now)
        self.wake_at = min(wake_at, link.wake_at)

    def _attach(self, now: float) -> float:
        """Returns when to try again, if it must wait."""
        below, new = self._below, bool(self._hub and self._hub.recovering)
        if self._hub and new and not self._hub.heard_from_all:
            if self._patience_ends is None:
                self._patience_ends = now + PATIENCE
            if now < self._patience_ends:
                return self._patience_ends
        finished = [id_range for results in self._unconfirmed for id_range in results.ranges]
        below.upward.clear()  # what was to be returned is not claimed, which comes to the same
        self._attached, self._told = True, None
        self._tell_status()
        self._link.post(Attach(merged([*below.backlog.ranges(), *below.handed_out(), *below.done, *finished]), new))
        for results in self._unconfirmed:
            self._link.post(results)
        return math.inf

    def _report(self, now: float) -> float:
        """Returns when the results that it holds back are due."""
        below = self._below
        due = self._reported_at + (REPORT_EVERY_IF_DRY if below.dry else self._every)
        if now < due and self._batches and not below.idle:
            return due
        self._reported_at = now
        self._serial += 1
        results = Results(self._serial, merged(below.done), below.parcels)
        below.done, below.parcels = [], []
        self._unconfirmed.append(results)
        self._tell_status()
        self._link.post(results)
        if self._hub:
            self._hub.reported(self._serial)
        return math.inf

    def _return_unplaceable(self, hub: Hub) -> None:
        for needs in hub.unplaceable:
            if not any(child.fits(needs) for child in hub.children.values()):
                batches = hub.backlog.take_many(needs, hub.backlog.size)
                hub.upward.append(Returned([(batch.first, batch.stop) for batch in batches], last=False))

    def _tell_status(self) -> None:
        told, status = self._told, self._below.status()
        if (
            told is None
            or not told.speed / SPEED_CHANGE <= status.speed <= told.speed * SPEED_CHANGE
            or (told.lost, told.reserved) != (status.lost, status.reserved)
        ):
            self._told = status
            self._link.post(status)

    def _send(self, now: float) -> None:
        if letter := self._link.letter(now):
            self._below.actions.append(Send(self.parent, letter))
