"""Carries a `Channel` over calls. Each says how many bytes went before it, so that a repeat adds none."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from rota._cluster.links import NodeUnreachableError
from rota._errors import RotaError
from rota._executors.node import DoorChannel, NodeRuns

_WAIT = 5.0  # seconds that a call waits on the node for bytes
_CALL_TIMEOUT = 20.0
_PATIENCE = 30.0  # with a node that does not answer
_RETRY = 0.1
_ABANDONED_AFTER = 600.0
_CLOSED = "The connection to the job has closed."


@dataclass(eq=False)
class _Door:
    channel: DoorChannel
    used_at: float = field(default_factory=time.monotonic)
    sending: threading.Lock = field(default_factory=threading.Lock)
    sent: int = 0
    receiving: threading.Lock = field(default_factory=threading.Lock)
    received: int = 0
    last: bytes = b""  # the end of what was received, until the server asks for what follows it


class Doors:
    """The agent's end."""

    def __init__(self, runs: NodeRuns) -> None:
        self._runs = runs
        self._lock = threading.Lock()
        self._doors: dict[str, _Door] = {}

    def methods(self) -> dict[str, Callable[..., Any]]:
        return {
            "door_open": self._open,
            "door_send": self._send,
            "door_receive": self._receive,
            "door_close": self._close,
        }

    def close_abandoned(self) -> None:
        """Their server died, so nobody else will end the commands behind them."""
        for name, door in self._doors.copy().items():
            if time.monotonic() - door.used_at > _ABANDONED_AFTER:
                self._close(name)

    def close(self) -> None:
        for name in self._doors.copy():
            self._close(name)

    def _open(self, name: str, job: int, attempt: int, rank: int) -> None:
        with self._lock:
            if name not in self._doors:
                self._doors[name] = _Door(self._runs.open_door((job, attempt), rank))

    def _send(self, name: str, offset: int, data: bytes) -> bool:
        """False if an earlier call is still waiting for the job to read."""
        door = self._use(name)
        if not door.sending.acquire(timeout=_WAIT):
            return False
        try:
            if offset == door.sent:
                door.channel.send(data)
                door.sent += len(data)
        finally:
            door.sending.release()
        return True

    def _receive(self, name: str, offset: int, wait: float) -> bytes | None:
        door = self._use(name)
        with door.receiving:
            if offset == door.received:
                if not (data := door.channel.receive(wait)):
                    return data
                door.last, door.received = data, offset + len(data)
            return door.last

    def _close(self, name: str) -> None:
        if door := self._doors.pop(name, None):
            door.channel.close()

    def _use(self, name: str) -> _Door:
        if (door := self._doors.get(name)) is None:
            raise RotaError(_CLOSED)
        door.used_at = time.monotonic()
        return door


def persist(call: Callable[[], Future[Any]], patience: float) -> Any:
    """Repeat a call until it is answered, or has failed for `patience` seconds since it first did."""
    deadline = None
    while True:
        try:
            return call().result()
        except NodeUnreachableError:
            deadline = deadline or time.monotonic() + patience
            if time.monotonic() >= deadline:
                raise
            time.sleep(_RETRY)


class RelayedChannel:
    """The server's end. `call` takes a method, its arguments and a timeout."""

    def __init__(self, call: Callable[..., Future[Any]], job: int, attempt: int, rank: int) -> None:
        self._name = secrets.token_hex(16)
        self._call_node = call
        self._sent = self._received = 0
        self._awaited: Future[Any] | None = None
        self._failing_since: float | None = None
        self._closed = False
        persist(lambda: self._call("door_open", job, attempt, rank), _WAIT)

    def send(self, data: bytes) -> None:
        while not self._closed:
            if persist(lambda: self._call("door_send", self._sent, data), _PATIENCE):
                self._sent += len(data)
                return
        raise RotaError(_CLOSED)

    def receive(self, timeout: float) -> bytes | None:
        deadline = time.monotonic() + timeout
        while not self._closed:
            self._awaited = self._awaited or self._call("door_receive", self._received, _WAIT)
            try:
                data: bytes | None = self._awaited.result(max(0, deadline - time.monotonic()))
                self._failing_since = None
            except TimeoutError:
                return None
            except NodeUnreachableError:
                data, self._failing_since = None, self._failing_since or time.monotonic()
                if time.monotonic() - self._failing_since > _PATIENCE:
                    break
                time.sleep(_RETRY)
            except RotaError:
                break
            self._awaited = None
            if data is not None:
                self._received += len(data)
                return data
            if time.monotonic() >= deadline:
                return None
        return b""

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._call("door_close")

    def _call(self, method: str, *arguments: Any) -> Future[Any]:
        return self._call_node(method, self._name, *arguments, timeout=_CALL_TIMEOUT)
