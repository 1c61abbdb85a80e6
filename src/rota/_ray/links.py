"""`Links` over Ray. The server's side: it imports no Ray, and keeps a driver running in a child process."""

import heapq
import itertools
import logging
import queue
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from rota._cluster.links import Listener, NodeUnreachableError
from rota._errors import InputError, RotaError
from rota._ray.children import Child
from rota._ray.plans import Plan
from rota._ray.processes import knock

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_RETRY_AFTER_FAILURE_SECONDS = 3.0
_START_PATIENCE_SECONDS = 40.0


class RayLinks:
    def __init__(self, plan: Plan) -> None:
        """With a plan for a head, the driver works through that head's node. Otherwise it starts one of its own."""
        self._plan = plan
        self._calls = _Calls()
        self._turn = threading.Lock()
        self._child: Child | None = None
        self._outbox: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._linked: set[str] = set()
        self._looked = threading.Event()
        self._closed = threading.Event()
        self._refusal = ""
        self._keeper: threading.Thread | None = None

    def start(self, listener: Listener) -> None:
        """Raises InputError if the cluster refuses this server. A head that does not answer is waited for."""
        self._keeper = threading.Thread(target=self._keep_driver, args=(listener,), name="ray-links", daemon=True)
        self._keeper.start()
        self._looked.wait(_START_PATIENCE_SECONDS)
        if self._refusal:
            self.close()
            raise InputError(self._refusal)

    def call(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]:
        call, future = self._calls.open(node, timeout)
        with self._turn:
            if linked := node in self._linked:
                self._outbox.put((call, node, method, arguments))
        if not linked:
            self._calls.lose(call, "it is not connected")
        return future

    def close(self) -> None:
        with self._turn:
            self._closed.set()
            if self._child:
                self._child.interrupt()
        if self._keeper:
            self._keeper.join()
        self._calls.close()

    def _keep_driver(self, listener: Listener) -> None:
        last_complaint = ""
        while not self._closed.is_set():
            if knock(self._plan.host, self._plan.port):
                why, worked = f"no head answers at {self._plan.head}", True
            else:
                why, worked = self._run_driver(listener)
            self._looked.set()
            if why != last_complaint and not self._closed.is_set():
                logger.warning("Not connected to Ray, and trying again: %s.", why.rstrip("."))
            last_complaint = why
            self._closed.wait(_RETRY_SECONDS if worked else _RETRY_AFTER_FAILURE_SECONDS)

    def _run_driver(self, listener: Listener) -> tuple[str, bool]:
        """Why it ended, and whether it ever worked."""
        with self._turn:
            if self._closed.is_set():
                return "", False
            try:
                self._child = child = Child("rota._ray.driver", self._plan)
            except OSError as error:
                return f"its driver cannot be started: {error.strerror}", False
            self._outbox = queue.SimpleQueue()
        sender = threading.Thread(target=self._send, args=(self._outbox, child), daemon=True)
        sender.start()
        why, worked = f"its driver has ended; see its logs in {self._plan.folder}", False
        while message := child.receive():
            match message:
                case ("surveyed",):
                    logger.info("Connected to Ray at %s.", self._plan.head)
                    worked = True
                    self._looked.set()
                case ("refused" | "ended" as kind, why):
                    if kind == "refused" and not self._looked.is_set():
                        self._refusal = why
                    break
                case _:
                    self._hear(message, listener)
        with self._turn:
            self._child = None
            self._outbox.put(None)
        child.end()
        sender.join()
        child.pipe.close()
        for node in sorted(self._linked):
            self._hear(("unlinked", node), listener)
        return why, worked

    def _hear(self, message: tuple[Any, ...], listener: Listener) -> None:
        match message:
            case ("answer", call, result):
                self._calls.settle(call, result)
            case ("error", call, text):
                self._calls.settle(call, RotaError(text))
            case ("lost", call, why):
                self._calls.lose(call, why)
            case ("complaint", sentence):
                logger.warning("%s", sentence)
            case ("linked", node):
                with self._turn:
                    self._linked.add(node)
                listener.on_linked(node)
            case ("unlinked", node):
                with self._turn:
                    self._linked.discard(node)
                self._calls.lose_all_to(node)
                if not self._closed.is_set():
                    listener.on_unlinked(node)

    def _send(self, outbox: "queue.SimpleQueue[tuple[Any, ...] | None]", child: Child) -> None:
        """From a thread of its own, so that a driver which is stuck holds up no caller."""
        with suppress(OSError):
            while message := outbox.get():
                if self._calls.is_open(message[0]):
                    child.pipe.send(message)


class _Calls:
    """The calls under way. Each fails at its deadline."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self._open: dict[int, tuple[str, Future[Any]]] = {}
        self._deadlines: list[tuple[float, int]] = []
        self._closed = False
        threading.Thread(target=self._expire, name="ray-deadlines", daemon=True).start()

    def open(self, node: str, timeout: float) -> tuple[int, Future[Any]]:
        future: Future[Any] = Future()
        with self._changed:
            call = next(self._numbers)
            self._open[call] = node, future
            heapq.heappush(self._deadlines, (time.monotonic() + timeout, call))
            if self._deadlines[0][1] == call:
                self._changed.notify()
        return call, future

    def is_open(self, call: int) -> bool:
        return call in self._open

    def settle(self, call: int, outcome: Any) -> None:
        with self._changed:
            entry = self._open.pop(call, None)
        if entry:
            with suppress(InvalidStateError):  # cancelled
                (entry[1].set_exception if isinstance(outcome, RotaError) else entry[1].set_result)(outcome)

    def lose(self, call: int, why: str) -> None:
        if entry := self._open.get(call):
            self.settle(call, NodeUnreachableError(f"Node {entry[0]} does not answer: {why}."))

    def lose_all_to(self, node: str) -> None:
        with self._changed:
            calls = [call for call, (callee, _) in self._open.items() if callee == node]
        for call in calls:
            self.lose(call, "the connection to it broke")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _expire(self) -> None:
        while True:
            with self._changed:
                if self._closed:
                    return
                wait = self._deadlines[0][0] - time.monotonic() if self._deadlines else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                _, call = heapq.heappop(self._deadlines)
            self.lose(call, "the call timed out")
