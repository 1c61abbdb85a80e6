"""The lower half of a manager of managers: dealing work out, taking it back, and surviving the loss of a child."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush

from rota._ensemble.tree import stealing
from rota._ensemble.tree.actions import Send
from rota._ensemble.tree.backlog import NeedsQueue
from rota._ensemble.tree.child import CORES, GPUS, SLACK, Child, kind_of
from rota._ensemble.tree.level import Level
from rota._ensemble.tree.link import Link
from rota._ensemble.tree.messages import (
    Attach,
    Batch,
    Cancel,
    Cleared,
    Hello,
    Letter,
    Message,
    Needs,
    Release,
    Reserve,
    Results,
    Returned,
    Status,
    Steal,
    Welcome,
    Work,
)
from rota._ensemble.tree.outstanding import Outstanding, Piece
from rota._ensemble.tree.policies import Policies, TaskInfo
from rota._ensemble.tree.ranges import IdRange, IdSet
from rota._ensemble.tree.shape import Tree

STEAL_EVERY = 0.02  # seconds, and a little more for each child, since a look goes over them all
STEAL_EVERY_CHILD = 0.0001


class Hub(Level):
    def __init__(self, tree: Tree, policies: Policies, level: int, life: int) -> None:
        super().__init__(policies.order(level))
        self._policies, self._routing = policies, policies.routing(level)
        self.children = {child.name: Child(child, Link(tree.name, life)) for child in tree.children}
        self.child_of = {node.name: child for child in self.children.values() for node in child.tree.nodes}
        self.recovering = life > 0  # it has not yet been told what the ids that its children hold stand for
        self.on_gang: Callable[[float, NeedsQueue], bool] | None = None  # the root's: places a task of many nodes
        self.unplaceable: set[Needs] = set()  # queued, though no living node fits them
        self.lost: frozenset[str] = frozenset()
        self._reserved: frozenset[str] = frozenset()
        self._allowed: dict[Needs, dict[Child, None]] = {}
        self._open: tuple[dict[Child, None], ...] = ({}, {})  # children with room, for each kind
        self._busy: set[str] = set()
        self._touched: dict[Child, None] = {}  # may have a letter to be sent
        self._timers: list[tuple[float, str]] = []
        self._unreported: list[tuple[Child, int, int]] = []  # whose results are in `done`: child, its life, serial
        self._reported: deque[tuple[int, list[tuple[Child, int, int]]]] = deque()
        self._done_while_recovering: list[IdRange] = []
        self._speeds = self._timed_nodes = 0.0
        self._asked_for_parent: set[Child] = set()
        self._turn = 0
        self._steal_at, self._rest_ends, self._stole_at = math.inf, math.inf, -math.inf
        if self.recovering:
            for child in self.children.values():
                self._post(child, Hello())

    @property
    def idle(self) -> bool:
        return not self._busy

    @property
    def dry(self) -> bool:
        return not self.backlog.size and any(child.held[CORES] < child.capacity[CORES] for child in self._open[CORES])

    @property
    def heard_from_all(self) -> bool:
        return all(child.attached or child.gone for child in self.children.values())

    def status(self) -> Status:
        return Status(self._speeds / self._timed_nodes if self._timed_nodes else 0, self.lost, self._reserved)

    def handed_out(self) -> list[IdRange]:
        return [
            id_range
            for child in self.children.values()
            for id_range in (*child.outstanding.ranges(), *(child.claims or ()))
        ]

    def receive(self, now: float, letter: Letter) -> None:
        child = self.children.get(letter.sender)
        if child is None or letter.sender_life < child.link.peer_life + child.gone:
            return
        if letter.sender_life > child.link.peer_life:
            child.link.restart(letter.sender_life)
            child.attached = child.gone = False
            self._post(child, Hello())
            self._review(child)
        if child.link.is_current(letter):
            for message in child.link.open(now, letter):
                self._handle(now, child, message)
            self._review(child)
            self._touched[child] = None

    def _handle(self, now: float, child: Child, message: Message) -> None:
        if isinstance(message, Results):
            child.settle(message.ranges)
            self.done += message.ranges
            self.parcels += message.parcels
            if self.recovering:
                self._done_while_recovering += message.ranges
            self._unreported.append((child, child.link.peer_life, message.serial))
        elif isinstance(message, Status):
            self._update(child, message)
        elif isinstance(message, Returned):
            self._take_back(now, child, message)
        elif isinstance(message, Cleared):
            self.upward.append(message)
        elif isinstance(message, Attach):
            child.attached = True
            self._end_steal(child, now)
            child.claims, child.wants_welcome = IdSet(message.holds), message.new
            if not self.recovering:
                self._reconcile(child)

    def _reconcile(self, child: Child) -> None:
        """Leave with the child what it says it holds. The rest of what it was lent is queued again."""
        claims, child.claims = child.claims, None
        if claims is None:
            return
        missing = IdSet(child.outstanding.ranges())
        for id_range in claims:
            missing.take(*id_range)
        self._requeue(child.settle(list(missing)))
        if child.wants_welcome:
            self._post(child, Welcome([batch.cut(first, stop) for first, stop, batch in child.outstanding]))
        self._review(child)

    def welcome(self, batches: list[Batch]) -> None:
        ours = Outstanding()
        for batch in batches:
            ours.add(batch)
        for id_range in self._done_while_recovering:
            ours.take(*id_range)
        self.recovering = False
        for child in self.children.values():
            for id_range in child.claims or ():
                for first, stop, batch in ours.take(*id_range):
                    child.lend(batch.cut(first, stop))
            self._reconcile(child)
        self._requeue(ours)  # their holder has died, or given them back, since it claimed them

    def lose(self, now: float, name: str) -> None:
        child = self.children[name]
        child.attached, child.gone, child.claims = False, True, None
        child.link.restart(child.link.peer_life)
        self._end_steal(child, now)
        self._requeue(child.settle(child.outstanding.ranges()))
        self._update(child, Status(0, frozenset(node.name for node in child.tree.nodes), frozenset()))
        self._review(child)

    def _requeue(self, pieces: Iterable[Piece]) -> None:
        for first, stop, batch in pieces:
            self.backlog.add(batch.cut(first, stop))

    def _take_back(self, now: float, child: Child, message: Returned) -> None:
        pieces = child.settle(message.ranges)
        if child.asked:
            child.asked.difference_update(batch.needs for *_, batch in pieces)
        if child not in self._asked_for_parent:
            self._requeue(pieces)
        elif pieces:
            self.upward.append(Returned([(first, stop) for first, stop, _ in pieces], last=False))
        if message.last:
            self._end_steal(child, now)

    def _end_steal(self, child: Child, now: float) -> None:
        child.end_steal(now)
        if child in self._asked_for_parent:
            self._asked_for_parent.remove(child)
            if not self._asked_for_parent:
                self.upward.append(Returned([], last=True))

    def _update(self, child: Child, status: Status) -> None:
        before = child.status
        self._speeds += (status.speed - before.speed) * len(child.tree.nodes)
        self._timed_nodes += (bool(status.speed) - bool(before.speed)) * len(child.tree.nodes)
        child.update(status)
        if status.lost != before.lost:
            self.lost = self.lost - before.lost | status.lost
            self._allowed.clear()
        if status.reserved != before.reserved:
            self._reserved = self._reserved - before.reserved | status.reserved

    def _review(self, child: Child) -> None:
        for kind in (CORES, GPUS):
            if child.attached and child.room(kind) > SLACK:
                self._open[kind][child] = None
            else:
                self._open[kind].pop(child, None)
        if child.outstanding:
            self._busy.add(child.name)
        else:
            self._busy.discard(child.name)
        if self._policies.steal and self._steal_at == math.inf:
            self._steal_at = self._stole_at + STEAL_EVERY + STEAL_EVERY_CHILD * len(self.children)

    def reported(self, serial: int) -> None:
        """`done` has gone up under this serial."""
        self._reported.append((serial, self._unreported))
        self._unreported = []

    def confirm(self, now: float, serial: int) -> None:
        """Children keep their results until the root has them, so the death of a manager above loses none."""
        while self._reported and self._reported[0][0] <= serial:
            for child, life, theirs in self._reported.popleft()[1]:
                if child.link.peer_life == life and not child.gone:
                    child.link.confirm(now, theirs)
                    self._touched[child] = None

    def steal(self, now: float, counts: dict[Needs, int]) -> None:
        ranges, short = [], {}
        for needs, wanted in counts.items():
            batches = self.backlog.take_many(needs, wanted)
            ranges += [(batch.first, batch.stop) for batch in batches]
            short[needs] = wanted - sum(batch.size for batch in batches)
        steals = stealing.for_parent(now, self.children.values(), short)
        self._ask(steals)
        self._asked_for_parent.update(steals)
        self.upward.append(Returned(ranges, last=not self._asked_for_parent))

    def _ask(self, steals: stealing.Steals) -> None:
        for child, counts in steals.items():
            child.asked = set(counts)
            self._post(child, Steal(counts))

    def cancel(self, ranges: list[IdRange]) -> None:
        self.backlog.remove(IdSet(ranges))
        for name in sorted(self._busy):
            child = self.children[name]
            if pieces := child.settle(ranges):
                self._post(child, Cancel([(first, stop) for first, stop, _ in pieces]))
                self._review(child)

    def reserve(self, now: float, message: Reserve | Release) -> None:
        child = self.child_of[message.node]
        if child.attached:
            self._post(child, message)

    def allowed(self, needs: Needs) -> dict[Child, None]:
        if needs not in self._allowed:
            fitting = [child for child in self.children.values() if child.fits(needs)]
            chosen = fitting and self._routing.allowed(TaskInfo(*needs, None), fitting)
            # Only the root can fail a task, so a level below it must put what it was given somewhere.
            self._allowed[needs] = dict.fromkeys(chosen or ([] if self.on_gang else fitting))
        return self._allowed[needs]

    def dispatch(self, now: float) -> None:
        if not self.recovering:
            self._deal_all(now)
            if now >= min(self._steal_at, self._rest_ends):
                self._steal_for_idle(now)
        self._send_letters(now)
        timer = self._timers[0][0] if self._timers else math.inf
        self.wake_at = timer if self.recovering else min(timer, self._steal_at, self._rest_ends)

    def _deal_all(self, now: float) -> None:
        queues = list(self.backlog.queues.values())
        heapify(queues)
        self.unplaceable.clear()
        dealt: dict[Child, list[Batch]] = {}
        gangs_blocked = False
        while queues:
            queue = heappop(queues)
            if queue.needs.nodes > 1:
                # No later gang passes one that waits for nodes, or a large one might wait for ever.
                moved = not gangs_blocked and self.on_gang is not None and self.on_gang(now, queue)
                gangs_blocked = not moved
            else:
                moved = self._deal(queue, dealt)
            if moved and queue.size:
                heappush(queues, queue)
        for child, batches in dealt.items():
            if self._policies.batches:
                self._post(child, Work(batches))
            else:
                self._post_singly(now, child, batches)

    def _deal(self, queue: NeedsQueue, dealt: dict[Child, list[Batch]]) -> bool:
        """Deal the queue's first batch among the children with room. Returns whether any took some."""
        needs, head, kind = queue.needs, queue.head, kind_of(queue.needs)
        allowed = self.allowed(needs)
        if not allowed:
            self.unplaceable.add(needs)
        able = [child for child in self._open[kind] if child in allowed and child.room_for(head) > SLACK]
        if self._reserved:
            able = [child for child in able if child.fits_now(needs)]
        if not able:
            return False
        for child in able:
            child.load = child.held[kind] / child.capacity[kind]
        # Children that could start it at once come first under any policy, or a steal might be undone.
        able = [child for child in able if child.load < 1 - SLACK] or able
        each = queue.size / sum(child.capacity[kind] for child in able)
        moved = False
        for child in self._routing.rank(TaskInfo(*needs, head.estimate), able) or able:
            most = min(child.room_for(head) / child.weight(needs), each * child.capacity[kind])
            batch = self.backlog.take(queue, max(1, math.ceil(most - SLACK)))
            child.lend(batch)
            dealt.setdefault(child, []).append(batch)
            self._turn += 1
            child.turn, moved = self._turn, True
            self._review(child)
            if not queue.size or queue.head is not head:
                break
        return moved

    def _steal_for_idle(self, now: float) -> None:
        self._steal_at, self._rest_ends, self._stole_at = math.inf, math.inf, now
        if not any(self._open):
            return
        children = self.children.values()
        self._ask(stealing.for_idle(now, children, self.allowed))
        rests = (until for child in children for until, _ in child.rests.values())
        self._rest_ends = min((until for until in rests if until > now), default=math.inf)

    def _post(self, child: Child, message: Message) -> None:
        child.link.post(message)
        self._touched[child] = None

    def _post_singly(self, now: float, child: Child, batches: list[Batch]) -> None:
        for batch in batches:
            for task in range(batch.first, batch.stop):
                self._post(child, Work([batch.cut(task, task + 1)]))
                self._send(now, child)

    def _send_letters(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            at, name = heappop(self._timers)
            child = self.children[name]
            if child.timer == at:
                child.timer = math.inf
                self._touched[child] = None
        for child in self._touched:
            self._send(now, child)
            if (at := child.link.wake_at) < child.timer:
                child.timer = at
                heappush(self._timers, (at, child.name))
        self._touched.clear()

    def _send(self, now: float, child: Child) -> None:
        if letter := child.link.letter(now):
            self.actions.append(Send(child.name, letter))
