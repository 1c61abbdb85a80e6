"""A command on a pseudo-terminal, and the one visitor who has its screen and keyboard."""

import fcntl
import math
import os
import select
import signal
import struct
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rota._supervisor.command import Surroundings, detach
from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import CHUNK, Kind
from rota._supervisor.inside.link import Link
from rota._supervisor.system import reaping
from rota._supervisor.system.processes import shell_status

_WINDOW = 1 << 17  # of output; small, so that Ctrl-C stops a flood soon even on a slow line
_IUTF8 = 0o40000  # erase whole characters
_FAREWELL = 10.0  # seconds for the visitor to take the last output
_LAST_READS = 64  # more than a pty holds; something that the command left behind may go on writing


@dataclass(frozen=True)
class Screen:
    """What a visitor says of their own terminal."""

    size: bytes  # as frames.SIZE packs it
    term: str

    @classmethod
    def of(cls, request: Mapping[str, object]) -> "Screen":
        term = request.get("term", "")
        if not (isinstance(term, str) and term.isprintable() and len(term) <= 128):
            raise ValueError("`term` is not the name of a terminal")
        try:
            return cls(frames.SIZE.pack(request.get("rows", 24), request.get("columns", 80)), term)
        except struct.error:
            raise ValueError("`rows` and `columns` must be from 0 to 65535") from None


class Terminal:
    def __init__(self, on_output: Callable[[bytes], object] = lambda _: None) -> None:
        # The command's end stays open here too, so that a moment in which nothing else has it is no hang-up.
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        modes = termios.tcgetattr(self._slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        self._on_output = on_output
        self._typed = bytearray()
        self._untaken = 0
        self.pid: int | None = None
        self.status: int | None = None  # 128 + n for signal n
        self.visitor: Link | None = None
        self.heard_at = time.monotonic()  # from any visitor

    def start(self, command: Sequence[str], surroundings: Surroundings, screen: Screen) -> None:
        self.resize(screen.size)
        if pid := os.fork():
            self.pid = pid
            return
        try:
            detach(dict.fromkeys(range(3), self._slave))
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            os.fchmod(0, 0o600)
            if surroundings.account:
                os.fchown(0, surroundings.account.uid, -1)
            surroundings.join_groups()
            # A size in the environment would override the terminal's own.
            kept = {n: v for n, v in surroundings.spec.environment.items() if n not in ("COLUMNS", "LINES")}
            spec = replace(surroundings.spec, environment=kept | ({"TERM": screen.term} if screen.term else {}))
            replace(surroundings, spec=spec).run(command)
        finally:
            os._exit(126)

    def admit(self, visitor: Link) -> None:
        self.dismiss()
        self.visitor, self.heard_at, self._untaken = visitor, time.monotonic(), 0

    def dismiss(self) -> None:
        if self.visitor:
            self.visitor.close()
        self.visitor = None
        self._typed.clear()

    def show(self, output: bytes) -> None:
        if self.visitor and output:
            self.visitor.send(Kind.OUTPUT, output)
            self._untaken += len(output)

    def resize(self, size: bytes) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", *frames.SIZE.unpack(size), 0, 0))

    def redraw(self) -> None:
        self._signal_foreground(signal.SIGWINCH)

    def hang_up(self) -> None:
        """A shell then saves its history and passes the signal on to its jobs."""
        self._signal_foreground(signal.SIGHUP)
        if self.pid and self.status is None:
            os.kill(self.pid, signal.SIGHUP)

    def serve(self, others: Sequence[int], timeout: float) -> set[int]:
        """Wait for something to relay, and relay it. Returns those of the other descriptors that can be read."""
        poll = select.poll()
        for descriptor in others:
            poll.register(descriptor, select.POLLIN)
        has_room = not self.visitor or self._untaken < _WINDOW
        poll.register(self._master, select.POLLIN * has_room | select.POLLOUT * bool(self._typed))
        if self.visitor:
            poll.register(self.visitor.descriptor, self.visitor.events())
        ready = {descriptor for descriptor, _ in poll.poll(1000 * max(timeout, 0))}
        if self.visitor:
            self._hear(self.visitor)
        self._type()
        if has_room:
            self._read()
        if self.pid and (status := reaping.reap()[0].get(self.pid)) is not None:
            self.status = shell_status(status)
        return ready.intersection(others)

    def finish(self, status: int, by: float = math.inf) -> None:
        """Give the visitor the last output and the status, but wait no later than `by` on the monotonic clock."""
        for _ in range(_LAST_READS):
            if not self._read():
                break
        if not (visitor := self.visitor):
            return
        visitor.send(Kind.EXITED, b"%d" % status)
        # Closing with frames unread would reset the connection, so the visitor is left to close first.
        deadline = min(by, time.monotonic() + _FAREWELL)
        visitor.flush()
        while self.visitor and (left := deadline - time.monotonic()) > 0:
            poll = select.poll()
            poll.register(visitor.descriptor, visitor.events())
            poll.poll(1000 * left)
            self._hear(visitor)

    def _hear(self, visitor: Link) -> None:
        try:
            for kind, content in visitor.exchange():
                self.heard_at = time.monotonic()
                if kind == Kind.INPUT:
                    self._typed += content
                elif kind == Kind.TAKEN:
                    self._untaken -= int(content)
                elif kind == Kind.RESIZE:
                    self.resize(content)
        except (ValueError, struct.error):
            visitor.ended = True
        if visitor.ended or len(self._typed) > frames.WINDOW + CHUNK:
            self._type()
            self.dismiss()

    def _type(self) -> None:
        with suppress(BlockingIOError):
            if self._typed and self.visitor:
                taken = os.write(self._master, self._typed)
                del self._typed[:taken]
                self.visitor.send(Kind.TAKEN, b"%d" % taken)

    def _read(self) -> bool:
        try:
            output = os.read(self._master, CHUNK)
        except OSError:
            return False
        self._on_output(output)
        self.show(output)
        return bool(output)

    def _signal_foreground(self, number: int) -> None:
        with suppress(OSError):
            if (group := os.tcgetpgrp(self._master)) > 0:
                os.killpg(group, number)
