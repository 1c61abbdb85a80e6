"""The main process of a job that has a terminal. It holds the terminal open while visitors come and go.

It is apart from the supervisor, which a visitor must never hold up. Relays hand it their connections.
Only what the terminal shows is kept or logged, never what is typed.
"""

import _socket
import json
import math
import os
import signal
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rota._supervisor.command import Surroundings
from rota._supervisor.inside.frames import Kind
from rota._supervisor.inside.link import Link
from rota._supervisor.inside.terminal import Screen, Terminal
from rota._supervisor.system import reaping, signalling
from rota._supervisor.system.descriptors import write_all
from rota._supervisor.system.processes import Process, ProcessTable

_SOCKET = "terminal"  # in the run's folder
_DESCRIPTOR = struct.Struct("i")
_REMEMBERED = 1 << 18  # bytes of output; more than can be on its way when a connection drops
_REPLAYED = 1 << 15
_SILENCE = 60.0  # seconds without a frame, after which a connection is taken to have dropped
_FIRST_VISIT = 300.0
_AFTER_HANG_UP = 2.0
_TICK = 0.25
_HUNG_UP = 128 + signal.SIGHUP


def hold_terminal(surroundings: Surroundings) -> NoReturn:
    os._exit(_Holder(surroundings).run())


def hand_over(folder: str, connection: int, request: Mapping[str, object]) -> None:
    """For a relay. Raises ValueError for a bad request, and OSError if the holder is not there yet, or gone."""
    screen, visitor, seen = Screen.of(request), request.get("visitor", ""), request.get("seen")
    if not (isinstance(visitor, str) and len(visitor) <= 64 and (seen is None or type(seen) is int)):
        raise ValueError("`visitor` must be a short text, and `seen` a number")
    message = json.dumps([screen.size.hex(), screen.term, visitor, seen]).encode()
    os.chdir(folder)  # a socket's path may have only 107 bytes
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _DESCRIPTOR.pack(connection))
    _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM).sendmsg([message], [rights], 0, _SOCKET)


class _Holder:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings, self._spec = surroundings, surroundings.spec
        self._signals = reaping.signals_as_pipe([signal.SIGCHLD, self._spec.stop_signal])
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        self._terminal = Terminal(self._remember)
        self._recent = bytearray()
        self._shown = 0  # bytes in all
        self._last_visitor = ""
        self._hang_up_at = self._end_by = math.inf  # set once it is told to stop
        self._saving: list[Process] = []  # programs that handle the stop signal
        self._arrivals = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        os.chdir(self._spec.folder)
        self._arrivals.bind(_SOCKET)
        Path(_SOCKET).chmod(0o600)

    def run(self) -> int:
        terminal = self._terminal
        while terminal.status is None and not self._is_over():
            self._serve()
        if terminal.pid and terminal.status is None:
            terminal.hang_up()
            deadline = min(time.monotonic() + _AFTER_HANG_UP, self._end_by)
            while terminal.status is None and time.monotonic() < deadline:
                self._serve()
        while self._is_saving() and time.monotonic() < self._hang_up_at:
            self._serve()
        status = _HUNG_UP if terminal.status is None else terminal.status
        terminal.finish(status, by=self._end_by)
        return status

    def _serve(self) -> None:
        terminal = self._terminal
        ready = terminal.serve([self._signals, self._arrivals.fileno()], _TICK)
        if self._signals in ready and self._spec.stop_signal in os.read(self._signals, 4096):
            self._begin_stopping()
        if self._arrivals.fileno() in ready:
            self._admit()
        if time.monotonic() - terminal.heard_at > _SILENCE:
            terminal.dismiss()

    def _is_over(self) -> bool:
        terminal, now = self._terminal, time.monotonic()
        if terminal.visitor:
            return now >= self._hang_up_at
        if self._hang_up_at < math.inf:  # with nobody there, the grace period is only for programs that use it
            return now >= self._hang_up_at or not self._is_saving()
        limit = self._spec.detached_limit if terminal.pid else _FIRST_VISIT
        if now - terminal.heard_at < limit:
            return False
        self._remember(f"\r\nrota: Hung up, as nobody was attached for {limit:g} s.\r\n".encode())
        return True

    def _is_saving(self) -> bool:
        return any(process.is_alive() for process in self._saving)

    def _begin_stopping(self) -> None:
        """The signal goes to what runs in the terminal. An interactive shell ignores it, so a hang-up follows."""
        if self._hang_up_at < math.inf:
            return
        grace, number, table = self._spec.grace, self._spec.stop_signal, ProcessTable()
        killed_at, margin = time.monotonic() + grace, min(_AFTER_HANG_UP, grace / 2)
        self._hang_up_at, self._end_by = killed_at - margin, killed_at - margin / 2
        for process, handles in signalling.recipients(table, table.children(os.getpid()), number).items():
            if handles and process.program() not in signalling.SHELLS:
                self._saving.append(process)
            process.send(number)

    def _admit(self) -> None:
        message, rights, _, _ = self._arrivals.recvmsg(4096, _socket.CMSG_SPACE(_DESCRIPTOR.size))
        if not rights:
            return
        link, terminal = Link(*_DESCRIPTOR.unpack(rights[0][2])), self._terminal
        size, term, visitor, seen = json.loads(message)
        screen, taken_over = Screen(bytes.fromhex(size), term), b"The terminal was attached to from somewhere else."
        if seen is not None and visitor != self._last_visitor:  # one who merely reconnects does not take it back
            link.send(Kind.REFUSED, taken_over)
            link.close()
            return
        if terminal.visitor:
            terminal.visitor.send(Kind.REFUSED, taken_over)
        terminal.admit(link)
        self._last_visitor = visitor
        missed = 0 if seen is None else max(0, min(self._shown - seen, len(self._recent)))
        link.send(Kind.ACCEPTED, b"%d" % (self._shown - missed))
        terminal.show(bytes(self._recent[len(self._recent) - missed :]))
        if terminal.pid is None:  # only now, so that it has the right size, and none of its output goes unseen
            terminal.start(self._spec.command, self._surroundings, screen)
            return
        terminal.resize(screen.size)
        if seen is None:
            link.send(Kind.REPLAY, self._last_screens())
            terminal.redraw()

    def _last_screens(self) -> bytes:
        tail = bytes(self._recent[-_REPLAYED:])
        return tail if len(tail) == self._shown else tail[tail.find(b"\n") + 1 :]

    def _remember(self, output: bytes) -> None:
        self._shown += len(output)
        self._recent += output
        del self._recent[:-_REMEMBERED]
        with suppress(OSError):  # the supervisor may have been killed
            write_all(1, output)
