"""Real managers on a virtual clock, with workers and a network that are only simulated.

Each manager is a serial processor: what reaches it while it is busy waits, and is then handled together.
"""

import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

from rota._ensemble.tree.actions import Action, Deliver, Placement, Recall, Refuse, Send, Start, Stop
from rota._ensemble.tree.manager import Manager
from rota._ensemble.tree.messages import Batch, Letter, Results, Work
from rota._ensemble.tree.policies import Policies
from rota._ensemble.tree.ranges import size
from rota._ensemble.tree.shape import Tree

MOST_AT_ONCE = 64  # letters that a manager reads before it answers any


@dataclass(frozen=True)
class Costs:
    """In seconds. A manager pays for what it sends and again for what it receives."""

    letter: float = 0
    id_range: float = 0  # each batch of work, or range of results, in a letter
    task: float = 0  # the bytes of each task or result in a letter
    start: float = 0  # a leaf, for each batch that it gives a worker and has back
    latency: float = 0.0001

    def of(self, letter: Letter) -> float:
        cost = self.letter
        for message in letter.messages:
            if isinstance(message, Work):
                cost += self.id_range * len(message.batches) + self.task * sum(
                    [batch.size for batch in message.batches]
                )
            elif isinstance(message, Results):
                cost += self.id_range * len(message.ranges) + self.task * size(message.ranges)
        return cost


@dataclass(frozen=True)
class Network:
    """The chances that a letter is lost or comes twice, and the most that it is delayed."""

    loss: float = 0
    repeat: float = 0
    jitter: float = 0
    seed: int = 0


class _Worker:
    __slots__ = ("began", "ends", "placement", "seconds", "tasks")

    def __init__(self) -> None:
        self.tasks: deque[tuple[int, float]] = deque()  # id and length; the first is running
        self.placement = Placement(())
        self.began = self.seconds = 0.0
        self.ends: int | None = None  # the event that ends the running task


class _Host:
    def __init__(self, tree: Tree, parent: str | None, policies: Policies) -> None:
        self.tree, self.parent = tree, parent
        self.life = 0
        self.manager: Manager | None = Manager(tree, parent, policies)
        self.inbox: deque[Letter] = deque()
        self.workers: dict[int, _Worker] = {}
        self.free_at = 0.0
        self.step_at = math.inf
        self.slowness = 1.0
        self.spent = 0.0
        self.letters = 0


class Simulation:
    """A batch's payload is the length of each of its tasks in seconds. A result's parcel is its task's id."""

    def __init__(
        self, tree: Tree, policies: Policies | None = None, costs: Costs | None = None, network: Network | None = None
    ) -> None:
        self._policies, self._costs, self._network = policies or Policies(), costs or Costs(), network
        self._draw = random.Random(network.seed if network else 0)
        self._hosts = {part.name: _Host(part, parent, self._policies) for part, parent in tree.walk()}
        self._top = self._hosts[tree.name]
        self._events: list[tuple[float, int, Callable[..., None], Any, Any]] = []
        self._serials = count()
        self._sources: deque[Iterator[Batch]] = deque()
        self._gone: set[str] = set()
        assert self._top.manager
        self.root = self._top.manager
        self.now = 0.0
        self.busy = 0.0  # core-seconds spent on tasks that ran to their end
        self.delivered = 0
        self.on_action: Callable[[str, Action], None] | None = None
        self.on_end: Callable[[str, int, float, Placement], None] | None = None  # manager, task, when it began, where
        for host in self._hosts.values():
            self._wake(host, 0)

    @property
    def root_seconds(self) -> float:
        return self._top.spent

    @property
    def root_letters(self) -> int:
        return self._top.letters

    @property
    def quiet(self) -> bool:
        """No task runs, no letter travels and no manager waits to be woken."""
        return not self._events

    def feed(self, batches: Iterable[Batch]) -> None:
        """They are submitted as the root has room."""
        self._sources.append(iter(batches))
        self._wake(self._top, self.now)

    def cancel(self, first: int, stop: int) -> None:
        self.root.cancel([(first, stop)])
        self._wake(self._top, self.now)

    def at(self, when: float, call: Callable[[], None]) -> None:
        self._schedule(when, lambda *_: call(), None, None)

    def slow_down(self, name: str, factor: float) -> None:
        for part, _ in self._hosts[name].tree.walk():
            self._hosts[part.name].slowness = factor

    def kill(self, name: str, replace_after: float | None) -> None:
        """End a manager, and a leaf's workers with it. One that is not replaced is reported to its parent as lost."""
        host = self._hosts[name]
        if host.manager is None:
            return
        host.manager, host.step_at = None, math.inf
        host.inbox.clear()
        for worker in host.workers.values():
            worker.ends = None
        host.workers = {}
        if replace_after is None:
            self._gone.add(name)
            assert host.parent
            self._report_lost(self._hosts[host.parent])
        else:
            self.at(self.now + replace_after, partial(self._replace, host))

    def run(self, until: float = math.inf, settle: bool = False) -> None:
        """Until every result is delivered, or with `settle` until nothing more happens at all."""
        events = self._events
        while events and (settle or self._sources or self.root.unfinished):
            if events[0][0] > until:
                self.now = until
                return
            self.now, serial, call, first, second = heappop(events)
            call(first, second, serial)

    def _replace(self, host: _Host) -> None:
        host.life += 1
        host.manager = Manager(host.tree, host.parent, self._policies, host.life)
        self._report_lost(host)

    def _report_lost(self, host: _Host) -> None:
        if host.manager:
            for child in host.tree.children:
                if child.name in self._gone:
                    host.manager.lose(self.now, child.name)
            self._wake(host, self.now)

    def _schedule(self, when: float, call: Callable[..., None], first: Any, second: Any) -> int:
        serial = next(self._serials)
        heappush(self._events, (when, serial, call, first, second))
        return serial

    def _wake(self, host: _Host, when: float) -> None:
        when = max(when, host.free_at, self.now)
        if when < host.step_at:
            host.step_at = when
            self._schedule(when, self._step, host, None)

    def _arrive(self, host: _Host, letter: Letter, _: int) -> None:
        if host.manager:
            host.inbox.append(letter)
            self._wake(host, self.now)

    def _step(self, host: _Host, *_: object) -> None:
        manager, now, costs = host.manager, self.now, self._costs
        if manager is None or host.step_at != now:
            return
        host.step_at, clock = math.inf, now
        for _letter in range(min(len(host.inbox), MOST_AT_ONCE)):
            letter = host.inbox.popleft()
            manager.receive(now, letter)
            clock += costs.of(letter)
            host.letters += 1
        again = host is self._top and self._submit()
        for action in manager.flush(now):
            if isinstance(action, Start):
                clock += costs.start
                self._start(host, action, clock)
            elif isinstance(action, Send):
                clock += costs.of(action.letter)
                host.letters += 1
                self._send(action, clock)
            elif isinstance(action, Recall | Stop):
                self._take_back(host, manager, action)
                again = True
            elif isinstance(action, Deliver | Refuse):
                self.delivered += size(action.ranges) if isinstance(action, Deliver) else 0
                again = bool(self._sources)
            if self.on_action:
                self.on_action(host.tree.name, action)
        host.free_at = clock
        host.spent += clock - now
        wake_at = now if again or host.inbox else manager.wake_at
        if wake_at is not None:
            self._wake(host, wake_at)

    def _submit(self) -> bool:
        room, submitted = self.root.room() if self._sources else 0, False
        while room > 0 and self._sources:
            if batch := next(self._sources[0], None):
                self.root.submit(batch)
                room, submitted = room - batch.size, True
            else:
                self._sources.popleft()
        return submitted

    def _send(self, send: Send, clock: float) -> None:
        host, when, network, draw = self._hosts[send.to], clock + self._costs.latency, self._network, self._draw.random
        if network is None:
            self._schedule(when, self._arrive, host, send.letter)
        elif draw() >= network.loss:
            for _ in range(1 + (draw() < network.repeat)):
                self._schedule(when + draw() * network.jitter, self._arrive, host, send.letter)

    def _start(self, host: _Host, start: Start, clock: float) -> None:
        if start.placement.index:
            return  # it only helps the first node of its task
        worker = host.workers.get(start.worker) or host.workers.setdefault(start.worker, _Worker())
        worker.placement = start.placement
        worker.tasks.extend(enumerate(start.batch.payload, start.batch.first))
        if worker.ends is None:
            self._begin(host, start.worker, worker, clock)

    def _begin(self, host: _Host, number: int, worker: _Worker, clock: float) -> None:
        worker.began, worker.seconds = clock, worker.tasks[0][1] * host.slowness
        worker.ends = self._schedule(clock + worker.seconds, self._end, host, number)

    def _end(self, host: _Host, number: int, serial: int) -> None:
        worker = host.workers.get(number)
        if worker is None or worker.ends != serial or host.manager is None:
            return
        task, placement, worker.ends = worker.tasks.popleft()[0], worker.placement, None
        self.busy += worker.seconds * len(placement.cores) * (len(placement.nodes) or 1)
        if self.on_end:
            self.on_end(host.tree.name, task, worker.began, placement)
        host.manager.finished(self.now, number, task, 1, task, worker.seconds)
        if worker.tasks:
            self._begin(host, number, worker, self.now)
        self._wake(host, self.now)

    def _take_back(self, host: _Host, manager: Manager, action: Recall | Stop) -> None:
        worker = host.workers.get(action.worker)
        if worker is None or not worker.tasks:
            return
        running = worker.tasks[0][0]
        stop = isinstance(action, Stop) and any(first <= running < end for first, end in action.ranges)
        while len(worker.tasks) > (0 if stop else 1):
            manager.returned(action.worker, worker.tasks.pop()[0], 1)
        if stop:
            worker.ends = None
