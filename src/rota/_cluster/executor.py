"""The executor for many machines: a thread for the dispatcher, and the calls that wait for a node."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rota._cluster.attempts import Attempt, Seat
from rota._cluster.channels import RelayedChannel, persist
from rota._cluster.dispatcher import Dispatcher
from rota._cluster.fence import Fence
from rota._cluster.links import Links, NodeUnreachableError
from rota._cluster.old_runs import OldRunsThere
from rota._errors import RotaError
from rota._executors.base import Channel, Launch, NodeNews, Report, RunInfo
from rota._executors.node import Key
from rota._executors.old_runs import OldRuns
from rota._executors.shipping import Archives, Shipper
from rota._executors.verdict import run_info
from rota._executors.watcher import guarded
from rota._model.cluster import ClusterSpec
from rota._model.readings import Held, Reading
from rota._plain import from_plain, to_plain
from rota._supervisor.records import Start

_TICK = 0.1
_SETTLE_PATIENCE = 3.0  # seconds for which a node that is linked but does not answer may hold up a start or stop
_CALL_TIMEOUT = 10.0
_RETRY_FOR = 3.0
_INFOS_KEPT = 10_000


class ClusterExecutor:
    """An `Executor` over agents. It orders nothing until `recover` has said which attempts are live.

    `term` must be higher than that of every earlier server. `locate` gives the seats of a job's attempt as they
    were committed, in rank order; it is called from any thread. The fence command runs in `folder`.
    """

    def __init__(
        self,
        links: Links,
        *,
        term: int,
        locate: Callable[[int, int], Sequence[Seat]],
        folder: Path = Path("/"),
        archives: Archives | None = None,
    ) -> None:
        self.term = term
        self._links = links
        self._locate = locate
        self._fence = Fence(folder)
        self._dispatcher = Dispatcher(self, self._fence)
        self._shipper = Shipper(archives, self._deliver, lambda *key: bool(self._dispatcher.node_of(key, 0)))
        self._tasks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._loop, name="rota-cluster", daemon=True)
        self._closed = False
        self._settling: list[threading.Event] = []
        self._infos: dict[Key, RunInfo] = {}
        self._asking: set[Key] = set()

    def start(self, on_ended: Callable[[Report], None], on_node: Callable[[NodeNews], None] = lambda _: None) -> None:
        self._on_ended, self._on_node = on_ended, on_node
        self._thread.start()
        self._links.start(self)

    def configure(self, cluster: ClusterSpec) -> None:
        self.submit(partial(self._dispatcher.configure, cluster))

    def recover(self, live: Iterable[Key]) -> None:
        self.submit(partial(self._dispatcher.recover, {key: self.seats(key) for key in live}))
        self._settle()

    def launch(self, launch: Launch) -> None:
        self.submit(partial(self._dispatcher.launch, launch))
        self.submit(partial(self._shipper.ship, launch))

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        self.submit(partial(self._dispatcher.change, (job, attempt), partial(Attempt.stop, terminate=terminate)))

    def fail_node(self, job: int, attempt: int, node: str) -> None:
        self.submit(partial(self._dispatcher.change, (job, attempt), partial(Attempt.fail_node, node=node)))

    def declare_off(self, node: str) -> None:
        self.submit(partial(self._dispatcher.declare_off, node))

    def read_log(self, job: int, attempt: int, rank: int, offset: int = 0, limit: int = 1 << 20) -> bytes:
        """Raises NodeUnreachableError if the rank's node is away.

        The log of a bygone attempt says so instead: its node may never return, and the reader must get past it.
        """
        if (node := self._node_of((job, attempt), rank)) is None:
            return b""
        read = partial(self.call, node, "read_log", job, attempt, rank, offset, limit, timeout=_CALL_TIMEOUT)
        with suppress(NodeUnreachableError):
            if not self._dispatcher.is_silent(node):
                return bytes(persist(read, _RETRY_FOR))
        away = f"The log of rank {rank} of job {job}, attempt {attempt}, is on node {node}, which does not answer."
        if self._dispatcher.is_silent(node) and any(seat.bygone for seat in self.seats((job, attempt))):
            return b"" if offset else f"rota: {away}\n".encode()
        raise NodeUnreachableError(f"{away} It can be read when the node is back.")

    def inspect(self, job: int, attempt: int) -> RunInfo | None:
        """For an attempt that ended under an earlier server, the first call only sends for the answer."""
        if (info := self._infos.get((job, attempt))) is None:
            self.submit(partial(self._ask_for_info, (job, attempt)))
        return info

    def open_channel(self, job: int, attempt: int, rank: int) -> Channel:
        if (node := self._dispatcher.node_of((job, attempt), rank)) is None:
            raise RotaError(f"Rank {rank} of job {job} is not running.")
        with suppress(NodeUnreachableError):
            if not self._dispatcher.is_silent(node):
                return RelayedChannel(partial(self.call, node), job, attempt, rank)
        raise NodeUnreachableError(f"Rank {rank} of job {job} is on node {node}, which does not answer.")

    def lacking_account(self, account: str) -> dict[str, str]:
        ask = partial(self.call, timeout=_CALL_TIMEOUT)
        answers = {node: ask(node, "why_not_account", account) for node in self._dispatcher.answering()}
        why_by_node = {}
        for node, answer in answers.items():
            with suppress(NodeUnreachableError):
                if why := answer.result():
                    why_by_node[node] = why
        return why_by_node

    def read_gpus(self, ranks: Mapping[str, Sequence[Held]], window: float) -> dict[str, list[Reading]]:
        ask, nodes = partial(self.call, timeout=window + _CALL_TIMEOUT), ranks.keys() & self._dispatcher.answering()
        answers = {node: ask(node, "read_gpus", to_plain(ranks[node]), window) for node in nodes}
        readings = {}
        for node, answer in answers.items():
            with suppress(RotaError, CancelledError):  # also from a node whose Rota is too old to know the question
                readings[node] = list(map(tuple, answer.result()))
        return readings

    def read_ensembles(self, attempts: Mapping[str, Sequence[Key]]) -> dict[str, list[list[str]]]:
        ask, nodes = partial(self.call, timeout=_CALL_TIMEOUT), attempts.keys() & self._dispatcher.answering()
        answers = {node: ask(node, "read_ensembles", to_plain(attempts[node])) for node in nodes}
        reports = {}
        for node, answer in answers.items():
            with suppress(RotaError, CancelledError):
                reports[node] = answer.result()
        return reports

    def old_runs(self) -> dict[str, OldRuns]:
        return {node: OldRunsThere(partial(self.call, node)) for node in self._dispatcher.answering()}

    def call(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]:
        """As `Links.call`, but refused once the node has heard from a later server."""
        return self._links.call(node, method, self.term, *arguments, timeout=timeout)

    def close(self) -> None:
        if self._thread.is_alive():
            self._settle()
            self._shipper.close()
            self._closed = True
            self.submit(lambda: None)
            self._thread.join()
            self._fence.close()
            self._links.close()

    # For the links and the dispatcher

    def on_linked(self, node: str) -> None:
        self.submit(partial(self._dispatcher.link, node, True))

    def on_unlinked(self, node: str) -> None:
        self.submit(partial(self._dispatcher.link, node, False))

    def submit(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)

    def seats(self, key: Key) -> Sequence[Seat]:
        return self._locate(*key)

    def tell(self, news: Report | NodeNews) -> None:
        if isinstance(news, NodeNews):
            self._on_node(news)
        else:
            self._on_ended(news)

    def remember(self, key: Key, info: RunInfo) -> None:
        self._infos[key] = info
        if len(self._infos) > _INFOS_KEPT:
            del self._infos[next(iter(self._infos))]

    def _loop(self) -> None:
        tick_at = 0.0
        while not self._closed:
            with suppress(queue.Empty):
                guarded(self._tasks.get(timeout=max(0, tick_at - time.monotonic())))
            for _ in range(self._tasks.qsize()):  # together, so that a gang is reviewed once for many answers
                guarded(self._tasks.get())
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK
                guarded(self._dispatcher.tick)
            guarded(self._advance)

    def _advance(self) -> None:
        self._dispatcher.advance()
        if self._settling and self._dispatcher.is_settled():
            while self._settling:
                self._settling.pop().set()

    def _settle(self) -> None:
        settled = threading.Event()
        self.submit(partial(self._settling.append, settled))
        if not settled.wait(_SETTLE_PATIENCE):
            self.submit(self._settling.clear)

    def _deliver(self, node: str, *arguments: Any) -> int | None:
        has: int | None = self.call(node, "take_snapshot", *arguments, timeout=_CALL_TIMEOUT).result()
        return has

    def _node_of(self, key: Key, rank: int) -> str | None:
        if node := self._dispatcher.node_of(key, rank):
            return node
        seats = self.seats(key)
        return seats[rank].node if rank < len(seats) else None

    def _ask_for_info(self, key: Key) -> None:
        if key in self._asking or self._dispatcher.node_of(key, 0) or not (seats := self.seats(key)):
            return
        self._asking.add(key)
        ask = partial(self.call, timeout=_CALL_TIMEOUT)
        answers = [ask(seat.node, "read_start", *key, rank) for rank, seat in enumerate(seats)]
        for answer in answers:
            answer.add_done_callback(lambda _: self.submit(partial(self._collect_info, key, answers)))

    def _collect_info(self, key: Key, answers: Sequence[Future[Any]]) -> None:
        if key in self._asking and all(answer.done() for answer in answers):
            self._asking.remove(key)
            plain = (None if answer.exception() else answer.result() for answer in answers)
            if info := run_info([start and from_plain(Start, start) for start in plain]):
                self.remember(key, info)
