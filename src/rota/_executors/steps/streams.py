"""Copying output from pipes to where it belongs."""

import os
import selectors
import threading
from collections.abc import Callable
from contextlib import suppress

from rota._supervisor.system.descriptors import write_all

Sink = Callable[[bytes], None]  # it is given no bytes at the end

_CHUNK = 1 << 20  # all that a pipe can hold
_LONGEST_LINE = 1 << 16
_LOG = 1


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def to_file(descriptor: int) -> Sink:
    """And to the rank's log, for `rota logs`. That goes on if the file fails."""
    failed = False

    def sink(data: bytes) -> None:
        nonlocal failed
        to_log(data)
        try:
            write_all(descriptor, data)
        except OSError as error:
            if not failed:
                to_log(f"rota: the output file lacks some of this: {error.strerror}\n".encode())
            failed = True

    return sink


def to_log(data: bytes) -> None:
    with suppress(OSError):
        write_all(_LOG, data)


def by_lines(sink: Sink, label: bytes, unbuffered: bool) -> Sink:
    """So that the lines of different tasks do not mix."""
    held, at_start = b"", True

    def lined(data: bytes) -> None:
        nonlocal held, at_start
        held += data
        whole = unbuffered or not data or len(held) > _LONGEST_LINE
        cut = len(held) if whole else max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        ready, held = held[:cut], held[cut:]
        if ready:
            sink(label * at_start + ready[:-1].replace(b"\n", b"\n" + label) + ready[-1:])
            at_start = ready.endswith(b"\n")
        if label and not data and not at_start:
            sink(b"\n")

    return lined


class Pump:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._finishing, self._finish = os.pipe()
        self._selector.register(self._finishing, selectors.EVENT_READ)

    def pipe_to(self, sink: Sink) -> int:
        """A descriptor to write to, and to close. Call it before `start`."""
        source, descriptor = os.pipe()
        os.set_blocking(source, False)
        self._selector.register(source, selectors.EVENT_READ, sink)
        return descriptor

    def start(self) -> None:
        self._thread = in_background(self._run)

    def finish(self) -> None:
        """Copy what has been written. A daemon may hold a pipe for ever, so its end is not waited for."""
        os.close(self._finish)
        self._thread.join()

    def _run(self) -> None:
        while self._finishing not in (ready := {key.fd: key.data for key, _ in self._selector.select()}):
            for source, sink in ready.items():
                if not _copy(source, sink):
                    self._drop(source)
        for key in list(self._selector.get_map().values()):
            if key.data:
                _copy(key.fd, key.data)
            self._drop(key.fd)
        self._selector.close()

    def _drop(self, source: int) -> None:
        if sink := self._selector.unregister(source).data:
            sink(b"")
        os.close(source)


def _copy(source: int, sink: Sink) -> bool:
    """False at the end."""
    with suppress(BlockingIOError):
        if not (data := os.read(source, _CHUNK)):
            return False
        sink(data)
    return True
