"""The lower half of a node's manager: which worker runs what, on which cores and GPUs."""

import math
from heapq import heapify, heappop, heappush

from rota._ensemble.tree.actions import Placement, Recall, Start, Stop
from rota._ensemble.tree.backlog import NeedsQueue
from rota._ensemble.tree.level import Level
from rota._ensemble.tree.messages import Batch, Cleared, Needs, Release, Reserve, Returned, Status
from rota._ensemble.tree.outstanding import Outstanding
from rota._ensemble.tree.policies import Policies
from rota._ensemble.tree.ranges import IdRange, IdSet, gaps
from rota._ensemble.tree.shape import Node

BATCH_SECONDS = 0.01  # long enough to hide the cost of a message, short enough to keep the workers level
SMALL_BATCH, SMALL_BATCH_SECONDS = 64, 0.05  # few tasks share a batch's cost badly, so they may take longer
LARGEST_BATCH = 16384
OVERDUE = 0.1  # a worker reports at least twice in this time, if its tasks are ending
AHEAD_UNDER = 1.0  # seconds; after a longer task, the wait for the next is not worth hiding
LOOK_EVERY = 0.05  # for tasks that are stuck behind a long one
REMIND_EVERY = 2.0  # the root that this node is reserved, in case its release was lost with a manager
WHOLE_GPU = 1_000_000  # so that parts add up exactly
NONE: frozenset[str] = frozenset()


def _batch_for(seconds: float) -> int:
    small = min(SMALL_BATCH_SECONDS / seconds, SMALL_BATCH)
    return int(min(max(BATCH_SECONDS / seconds, small), LARGEST_BATCH)) or 1


class TaskTimes:
    """How long recent tasks took. Each report counts alike, so one slow task is felt at once."""

    __slots__ = ("batch", "seconds")

    def __init__(self) -> None:
        self.seconds = math.inf
        self.batch = 1

    def note(self, count: int, seconds: float) -> None:
        each = max(seconds / count, 1e-8)
        self.seconds = each if self.seconds == math.inf else 0.75 * self.seconds + 0.25 * each
        self.batch = min(_batch_for(self.seconds), 4 * self.batch)


class Share:
    """A worker at work, and the part of the node that it holds."""

    __slots__ = ("due", "gpus", "needs", "outstanding", "part", "pending", "placement", "recalled", "slots")

    def __init__(self, needs: Needs, slots: list[int], gpus: list[int], part: int, placement: Placement) -> None:
        self.needs, self.slots, self.gpus, self.part, self.placement = needs, slots, gpus, part, placement
        self.outstanding = Outstanding()
        self.pending = 0
        self.due = math.inf  # when it should have reported again
        self.recalled = False  # since it last finished a task


class Leaf(Level):
    def __init__(self, node: Node, policies: Policies, level: int) -> None:
        super().__init__(policies.order(level))
        self._node = node
        self._batches = policies.batches
        self._free = list(range(len(node.cores)))
        self._free_parts = [WHOLE_GPU] * len(node.gpus)
        self._shares: dict[int, Share] = {}
        self._running_low: dict[int, Share] = {}  # may be handed their next batch
        self._times: dict[Needs, TaskTimes] = {}
        self._all_times = TaskTimes()
        self._cancelled = IdSet()  # and still with a worker
        self._look_at = self._remind_at = math.inf
        self._reserved: Reserve | None = None
        self._joined = False  # the task that the node is reserved for has been started

    @property
    def idle(self) -> bool:
        return not self._shares

    def status(self) -> Status:
        return Status(1 / self._all_times.seconds, NONE, frozenset([self._node.name]) if self._reserved else NONE)

    def handed_out(self) -> list[IdRange]:
        return [id_range for share in self._shares.values() for id_range in share.outstanding.ranges()]

    def finished(self, now: float, worker: int, first: int, count: int, parcel: object, seconds: float) -> None:
        share = self._shares.get(worker)
        if share is None or not (taken := share.outstanding.take(first, first + count)):
            return
        times = self._times[share.needs]
        times.note(count, seconds)
        self._all_times.note(count, seconds)
        self.parcels.append(parcel)
        for start, stop, _ in taken:
            share.pending -= stop - start
            self.done += self._not_cancelled(start, stop) if self._cancelled else [(start, stop)]
        share.recalled = False
        share.due = now + OVERDUE + 2 * times.seconds
        if not share.pending:
            self._free_share(worker)
        elif share.pending <= times.batch:
            self._running_low[worker] = share

    def returned(self, worker: int, first: int, count: int) -> None:
        if share := self._shares.get(worker):
            for start, stop, batch in share.outstanding.take(first, first + count):
                share.pending -= stop - start
                if batch.needs.nodes < 2:
                    for id_range in self._not_cancelled(start, stop):
                        self.backlog.add(batch.cut(*id_range))
                elif not share.placement.index:
                    self._joined = False
            if not share.pending:
                self._free_share(worker)

    def steal(self, now: float, counts: dict[Needs, int]) -> None:
        batches = [batch for needs, most in counts.items() for batch in self.backlog.take_many(needs, most)]
        self.upward.append(Returned([(batch.first, batch.stop) for batch in batches], last=True))

    def cancel(self, ranges: list[IdRange]) -> None:
        ids = IdSet(ranges)
        self.backlog.remove(ids)
        for worker, share in self._shares.items():
            if hit := [id_range for held in share.outstanding.ranges() for id_range in ids.within(*held)]:
                for id_range in hit:
                    self._cancelled.add(*id_range)
                self.actions.append(Stop(worker, hit))

    def reserve(self, now: float, message: Reserve | Release) -> None:
        held = self._reserved
        if held and held.ticket == message.ticket and isinstance(message, Reserve):
            self._reserved = message if message.task else held
            return
        if held and held.ticket > message.ticket:
            return
        share = self._shares.get(0)
        if share and share.needs.nodes > 1:
            self.actions.append(Stop(0, share.outstanding.ranges()))
            self._free_share(0)
        self._reserved = message if isinstance(message, Reserve) else None
        self._joined, self._remind_at = False, now if self._reserved else math.inf
        if self._reserved:
            self._recall(now, wanted=True)

    def dispatch(self, now: float) -> None:
        if self._reserved:
            self._serve_reservation(now, self._reserved)
            return
        queues = self.backlog.queues
        if queues and self._free:
            self._fill(now)
        if queues and self._running_low:
            self._hand_ahead(now)
        if now >= self._look_at:
            self._recall(now, wanted=bool(self._free) and not queues)
        self.wake_at = self._look_at

    def _fill(self, now: float) -> None:
        """Start what fits. A task that does not fit keeps what it needs from those behind it."""
        queues = list(self.backlog.queues.values())
        heapify(queues)
        kept_cores, gpus_kept = 0, False
        while queues and len(self._free) > kept_cores:
            queue = heappop(queues)
            needs = queue.needs
            cores = len(self._node.cores) if needs.nodes else needs.cores
            if needs.gpus and gpus_kept:
                continue
            share = self._claim(needs, cores) if cores <= len(self._free) - kept_cores else None
            if share is None:
                kept_cores += cores
                gpus_kept = gpus_kept or bool(needs.gpus)
                continue
            self._hand(now, share, queue)
            if queue.size:
                heappush(queues, queue)

    def _hand_ahead(self, now: float) -> None:
        """Only from the first queue: a worker that is always handed more would never give way to a larger task."""
        low, self._running_low = self._running_low, {}
        queues = self.backlog.queues
        for worker, share in low.items():
            queue = queues.get(share.needs)
            if queue is None or (len(queues) > 1 and min(queues.values()) is not queue):
                self._running_low[worker] = share
            elif not share.recalled and (queue.head.estimate or self._times[share.needs].seconds) < AHEAD_UNDER:
                self._hand(now, share, queue)

    def _hand(self, now: float, share: Share, queue: NeedsQueue) -> None:
        times = self._times[share.needs]
        most = times.batch if self._batches else 1
        if most > 1:
            most = min(most, math.ceil(queue.size * share.needs.cores / len(self._node.cores)))
            if estimate := queue.head.estimate:
                most = min(most, _batch_for(estimate))
        worker, was_idle = share.slots[0], not share.pending
        if was_idle:
            share.due = now + OVERDUE + 2 * min(times.seconds, AHEAD_UNDER)
            if times.seconds < AHEAD_UNDER:
                self._running_low[worker] = share
        self._start(share, self.backlog.take(queue, most))
        if share.pending > 1 and self._look_at == math.inf:
            self._look_at = now + LOOK_EVERY

    def _start(self, share: Share, batch: Batch) -> None:
        share.pending += batch.size
        for first, stop, _ in share.outstanding.add(batch):
            share.pending -= stop - first
        self.actions.append(Start(share.slots[0], batch, share.placement))

    def _recall(self, now: float, wanted: bool) -> None:
        """Take back what waits behind an overdue task, or behind any task if it is wanted elsewhere."""
        self._look_at = math.inf
        for worker, share in self._shares.items():
            if share.pending > 1 and not share.recalled:
                if wanted or now >= share.due:
                    share.recalled = True
                    self.actions.append(Recall(worker))
                else:
                    self._look_at = now + LOOK_EVERY

    def _serve_reservation(self, now: float, reserved: Reserve) -> None:
        if self.backlog.size:
            self.upward.append(Returned([(batch.first, batch.stop) for batch in self.backlog.take_all()], last=False))
        if self._shares and not self._joined:
            self.wake_at = math.inf
            return
        if reserved.task and not self._joined:
            self._joined = True
            share = self._claim(reserved.task.needs, len(self._node.cores))
            assert share  # the node is empty, and the root chose it because the task fits
            share.placement = share.placement._replace(
                nodes=reserved.nodes, index=reserved.nodes.index(self._node.name)
            )
            self._start(share, reserved.task)
        if now >= self._remind_at:
            self._remind_at = now + REMIND_EVERY
            self.upward.append(Cleared(self._node.name, reserved.ticket))
        self.wake_at = self._remind_at

    def _claim(self, needs: Needs, cores: int) -> Share | None:
        node, gpus, part = self._node, [], WHOLE_GPU
        if wanted := len(node.gpus) if needs.nodes else math.ceil(needs.gpus):
            if needs.gpus < 1 and not needs.nodes:
                part = int(needs.gpus * WHOLE_GPU) or 1
            # The fullest GPU that fits, so that parts leave whole GPUs whole.
            fitting = sorted((free, at) for at, free in enumerate(self._free_parts) if free >= part)
            if len(fitting) < wanted:
                return None
            gpus = [at for _, at in fitting[:wanted]]
            for at in gpus:
                self._free_parts[at] -= part
        slots = self._free[:cores]
        del self._free[:cores]
        placement = Placement(
            tuple([node.cores[at] for at in slots]),
            tuple([node.gpus[at] for at in gpus]),
            (node.name,) if needs.nodes else (),
        )
        if needs not in self._times:
            self._times[needs] = TaskTimes()
        share = self._shares[slots[0]] = Share(needs, slots, gpus, part, placement)
        return share

    def _free_share(self, worker: int) -> None:
        share = self._shares.pop(worker)
        self._running_low.pop(worker, None)
        self._free += share.slots
        self._free.sort()
        for at in share.gpus:
            self._free_parts[at] += share.part

    def _not_cancelled(self, first: int, stop: int) -> list[IdRange]:
        return gaps(first, stop, self._cancelled.take(first, stop))
