"""The server's side of every node and attempt. One thread drives it, and nothing here waits."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from rota._cluster.attempts import Attempt, Seat
from rota._cluster.fence import Fence
from rota._cluster.links import NodeUnreachableError
from rota._cluster.messages import Hello, Order, Renewal, RunOrder, RunState, Share, Status
from rota._cluster.silence import Contact, Silence
from rota._executors.base import CardsSeen, Ended, Launch, NodeNews, NodeSeen, NodeSilent, Report, RunInfo
from rota._executors.node import Key
from rota._executors.verdict import never_ran
from rota._model.cluster import ClusterSpec
from rota._model.sightings import CardSeen
from rota._plain import from_plain, to_plain
from rota._supervisor.records import StopCause

_RETRY = 0.2  # seconds after a call that failed; doubled for each further one
_LONGEST_WATCH = 5.0
_ENDS_KEPT = 10_000

logger = logging.getLogger(__name__)


class Outside(Protocol):
    """All that the dispatcher does to the world."""

    term: int

    def call(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]: ...

    def submit(self, task: Callable[[], object]) -> None:
        """Run it on the dispatcher's thread."""

    def seats(self, key: Key) -> Sequence[Seat]: ...

    def tell(self, news: Report | NodeNews) -> None: ...

    def remember(self, key: Key, info: RunInfo) -> None: ...


@dataclass(eq=False)
class _Node:
    name: str
    linked: bool = False
    hello: Hello | None = None  # of the agent whose answers count
    stamp: float = 0.0
    version: int = -1
    shares: dict[Key, Share] = field(default_factory=dict)
    cards: tuple[CardSeen, ...] = ()  # as last announced
    skews: deque[float] = field(default_factory=lambda: deque(maxlen=8))  # the least had the shortest journey
    calling: set[str] = field(default_factory=set)  # at most one call of each method is under way
    failures: int = 0
    retry_at: float = 0.0
    last_error: str = ""
    seen: bool = False  # it has been announced since it was last silent
    silent: bool = False  # likewise
    attempts: set[Key] = field(default_factory=set)


class Dispatcher:
    def __init__(self, outside: Outside, fence: Fence) -> None:
        self._outside = outside
        self._fence = fence
        self._silence = Silence()
        self._nodes: dict[str, _Node] = {}
        self._configured: set[str] = set()
        self._attempts: dict[Key, Attempt] = {}
        self._ends: dict[Key, Ended] = {}  # the latest, to repeat to a server that repeats itself
        self._recovered = False  # until then it cannot tell which attempts were given up
        self._unreviewed: set[Key] = set()
        self._suspects: set[Key] = set()  # of a stall
        self._untended: set[str] = set()

    # For any thread

    def node_of(self, key: Key, rank: int) -> str | None:
        attempt = self._attempts.get(key)
        return attempt.node_of(rank) if attempt else None

    def answering(self) -> list[str]:
        return [node.name for node in self._nodes.copy().values() if node.hello and not node.silent]

    def is_silent(self, name: str) -> bool:
        node = self._nodes.get(name)
        return node is None or node.silent

    # Tasks

    def link(self, name: str, linked: bool) -> None:
        if linked or name in self._nodes:
            node = self._node(name)
            node.linked, node.retry_at, node.failures = linked, 0.0, 0
            if linked:  # a call over the old link may hang until it times out
                node.calling = set()
            self._untended.add(name)

    def configure(self, cluster: ClusterSpec) -> None:
        self._silence.configure(cluster.faults)
        self._configured = {node.name for node in cluster.nodes}
        for node in cluster.nodes:
            self._node(node.name)

    def recover(self, live: Mapping[Key, Sequence[Seat]]) -> None:
        self._recovered = True
        for key, seats in live.items():
            if key not in self._attempts and seats:
                self._attend(Attempt(key, seats, time.time(), new=False))
        self._untended.update(self._nodes)

    def launch(self, launch: Launch) -> None:
        key = launch.job, launch.attempt
        if key in self._ends:
            self._outside.tell(self._ends[key])
            return
        seats = [Seat(rank.member.node, rank.restarts, rank.member.lost) for rank in launch.ranks]
        attempt = self._attempts.get(key) or Attempt(key, seats, time.time(), new=True)
        attempt.describe(launch)
        self._attend(attempt)

    def change(self, key: Key, change: Callable[[Attempt], None]) -> None:
        if key in self._attempts:
            change(self._attempts[key])
            self._unreviewed.add(key)
        elif key in self._ends:
            self._outside.tell(self._ends[key])
        elif seats := self._outside.seats(key):
            change(attempt := Attempt(key, seats, time.time(), new=False))
            self._attend(attempt)
        else:
            self._end(never_ran(*key, time.time()))

    def declare_off(self, name: str) -> None:
        self._silence.vouch(name, Contact.DECLARED_OFF, time.monotonic())

    def is_settled(self) -> bool:
        """Whether every node that can be reached has answered, and has been told all."""
        reachable = (node for node in self._nodes.values() if node.linked and not node.silent)
        return all(node.version >= 0 and "obey" not in node.calling and not self._orders(node) for node in reachable)

    def tick(self) -> None:
        """Deal with the passing of time."""
        self._unreviewed |= self._suspects
        self._suspects.clear()
        for name in self._silence.review(time.monotonic()):
            node = self._nodes[name]
            self._unreviewed |= node.attempts
            if (contact := self._silence.contact(name)).is_silent:
                self._note_silence(node, contact)
        for node in list(self._nodes.values()):
            if node.linked and node.failures:
                self._untended.add(node.name)
            elif node.silent and not (node.linked or node.attempts or node.name in self._configured):
                del self._nodes[node.name]
                self._silence.forget(node.name)
        self.advance()
        for node in self._nodes.values():
            if self._needs_fencing(node):
                fenced = partial(self._silence.vouch, node.name, Contact.FENCED, time.monotonic())
                self._fence.begin(node.name, self._silence.settings, partial(self._outside.submit, fenced))

    def advance(self) -> None:
        """Act on all that the tasks since the last call have changed."""
        while self._unreviewed:
            if attempt := self._attempts.get(self._unreviewed.pop()):
                self._review(attempt)
        for name in sorted(self._untended):  # in an order that a simulation can repeat
            self._untended.remove(name)
            if node := self._nodes.get(name):
                self._tend(node)

    # Attempts

    def _attend(self, attempt: Attempt) -> None:
        self._attempts[attempt.key] = attempt
        for name in attempt.nodes:
            node = self._node(name)
            node.attempts.add(attempt.key)
            self._show(node, attempt.key)
        self._unreviewed.add(attempt.key)

    def _review(self, attempt: Attempt) -> None:
        self._untended.update(attempt.nodes)
        reports = attempt.review(self._silence.contact, self._last_heard, time.time())
        if attempt.may_have_stalled:
            self._suspects.add(attempt.key)
        if info := attempt.info():
            self._outside.remember(attempt.key, info)
        for report in reports:
            if isinstance(report, Ended):
                self._end(report)
            else:
                self._outside.tell(report)

    def _end(self, ended: Ended) -> None:
        key = ended.job, ended.attempt
        if self._attempts.pop(key, None):
            for node in self._nodes.values():
                node.attempts.discard(key)
                if key in node.shares:  # also one that a member was lost from
                    self._untended.add(node.name)
        self._ends[key] = ended
        if len(self._ends) > _ENDS_KEPT:
            del self._ends[next(iter(self._ends))]
        self._outside.tell(ended)

    def _orders(self, node: _Node) -> list[Order]:
        if not self._recovered:
            return []
        orders = list(self._clearing_orders(node))
        if node.seen or not self._strays(node):  # the GPUs of a stray may be the very ones that a launch names
            orders += filter(
                None, (self._attempts[key].order(node.name, self._share(node, key)) for key in node.attempts)
            )
        return orders

    def _share(self, node: _Node, key: Key) -> Share | None:
        """What the node has of an attempt. A new or restored database may use the id of an older job again."""
        share, attempt = node.shares.get(key), self._attempts.get(key)
        return None if share and attempt and attempt.new and share.term not in (None, self._outside.term) else share

    def _strays(self, node: _Node) -> dict[Key, list[RunState]]:
        """Runs that are alive, though the server has given them up or never knew of them."""
        strays = {}
        for key, share in node.shares.items():
            attempt = self._attempts.get(key) if self._share(node, key) else None
            runs = [run for run in share.runs if not run.result and not (attempt and attempt.wants(node.name, run))]
            if runs:
                strays[key] = runs
        return strays

    def _clearing_orders(self, node: _Node) -> Iterator[Order]:
        strays, kill = self._strays(node), StopCause.NODE_DOWN.value
        for key in node.shares:
            if untold := [run for run in strays.get(key, ()) if run.told != kill]:
                yield Order(*key, runs=tuple(RunOrder(run.rank, run.restarts, stop=kill) for run in untold))
            elif key not in strays and key not in self._attempts:
                yield Order(*key, forget=True)

    # Nodes

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            self._nodes[name] = _Node(name)
            self._silence.expect(name, time.monotonic())
        return self._nodes[name]

    def _last_heard(self, name: str) -> float:
        return time.time() - (time.monotonic() - self._silence.heard_at(name))

    def _needs_fencing(self, node: _Node) -> bool:
        alone = node.silent and self._silence.contact(node.name) is Contact.SILENT
        return alone and any(self._attempts[key].awaits(node.name) for key in node.attempts)

    def _note_silence(self, node: _Node, contact: Contact) -> None:
        if contact is Contact.SUSPECTED:
            text = "Node %s is silent with many others. Its jobs are left as they are."
            logger.warning(text, node.name, extra={"node": node.name})
        if not node.silent:
            node.silent, node.seen = True, False
            node.hello, node.version, node.shares = None, -1, {}
            self._untended.add(node.name)
            self._outside.tell(NodeSilent(node.name, self._last_heard(node.name)))

    def _tend(self, node: _Node) -> None:
        hello, settings = node.hello, self._silence.settings
        if hello and node.version >= 0 and self._recovered and not node.seen and not self._strays(node):
            node.seen = True
            facts = hello.gpu_ids, hello.emulated, hello.separates_accounts, hello.versions
            self._outside.tell(NodeSeen(replace(hello.node, name=node.name), *facts))
        if not node.linked or time.monotonic() < node.retry_at:
            return
        wait = min(settings.silence / 6, _LONGEST_WATCH)
        if hello is None:
            self._call(node, "hello", self._on_hello, timeout=2 * wait + 1)
            return
        renewal = to_plain(Renewal(hello.agent, node.stamp, settings.lease))
        on_status = partial(self._on_status, settings.lease)
        self._call(node, "watch", on_status, renewal, node.version, wait, timeout=2 * wait + 1)
        if node.version >= 0 and "obey" not in node.calling and (orders := self._orders(node)):
            arguments = renewal, self._outside.term, to_plain(orders)
            self._call(node, "obey", on_status, *arguments, timeout=settings.silence / 2 + 1)

    def _call(
        self, node: _Node, method: str, on_answer: Callable[[_Node, Any], None], *arguments: Any, timeout: float
    ) -> None:
        if method not in node.calling:
            node.calling.add(method)
            finish = partial(self._finish_call, node, partial(node.calling.discard, method), on_answer)
            answer = self._outside.call(node.name, method, *arguments, timeout=timeout)
            answer.add_done_callback(lambda done: self._outside.submit(partial(finish, done)))

    def _finish_call(
        self, node: _Node, free: Callable[[], None], on_answer: Callable[[_Node, Any], None], done: Future[Any]
    ) -> None:
        free()
        self._untended.add(node.name)
        try:
            on_answer(node, done.result())
        except Exception as error:
            if not isinstance(error, NodeUnreachableError) and str(error) != node.last_error:
                node.last_error = str(error)
                logger.warning("A call to node %s failed: %s", node.name, error, extra={"node": node.name})
            longest = min(self._silence.settings.silence / 10, _LONGEST_WATCH)
            node.retry_at = time.monotonic() + min(_RETRY * 2 ** min(node.failures, 10), longest)
            node.failures += 1
        else:
            if time.monotonic() >= node.retry_at:
                node.failures = 0

    def _on_hello(self, node: _Node, answer: Any) -> None:
        if node.hello is None:
            node.hello = from_plain(Hello, answer)
            node.stamp, node.version, node.shares, node.seen = node.hello.stamp, -1, {}, False
            for key in node.attempts:
                self._attempts[key].forget_pulses(node.name)
            self._hear(node, None)

    def _on_status(self, lease: float, node: _Node, answer: Any) -> None:
        status = from_plain(Status, answer)
        if node.hello is None or status.agent != node.hello.agent:
            node.hello, node.version, node.shares = None, -1, {}
            return
        node.stamp = max(node.stamp, status.stamp)
        node.skews.append(time.time() - status.time)
        self._hear(node, lease)
        if status.shares is not None and status.version > node.version:
            node.version, node.shares = status.version, {(share.job, share.attempt): share for share in status.shares}
            if status.cards != node.cards:
                node.cards = status.cards
                self._outside.tell(CardsSeen(node.name, status.cards))
            for key in node.attempts:
                self._show(node, key)

    def _hear(self, node: _Node, lease: float | None) -> None:
        if self._silence.contact(node.name) is not Contact.ANSWERING:
            self._unreviewed |= node.attempts
        self._silence.hear(node.name, time.monotonic(), lease)
        node.silent = False

    def _show(self, node: _Node, key: Key) -> None:
        if node.hello and (share := self._share(node, key)):
            self._attempts[key].take(node.name, node.hello.address, share, time.time(), min(node.skews))
            self._unreviewed.add(key)
