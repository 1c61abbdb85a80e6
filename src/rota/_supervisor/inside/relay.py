"""Serves one visitor at a supervisor's door, in a process of its own that ends with the run."""

import fcntl
import json
import os
import select
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from rota._supervisor.command import Surroundings, detach
from rota._supervisor.inside import frames, terminal_holder
from rota._supervisor.inside.forwarding import Forwarder
from rota._supervisor.inside.frames import CHUNK, Kind
from rota._supervisor.inside.link import Link
from rota._supervisor.inside.terminal import Screen, Terminal
from rota._supervisor.system import reaping
from rota._supervisor.system.descriptors import write_all
from rota._supervisor.system.processes import ProcessTable, shell_status

_REQUEST_PATIENCE = 60.0  # seconds
_RECHECK = 0.02


class _Visitor:
    def __init__(self, connection: int) -> None:
        self.descriptor = connection
        self.frames = frames.Reader()

    def receive(self) -> None:
        if not (data := os.read(self.descriptor, CHUNK)):
            raise ConnectionResetError
        self.frames.feed(data)

    def send(self, kind: Kind, content: bytes = b"") -> None:
        write_all(self.descriptor, frames.frame(kind, content))


def serve_visitor(connection: int, surroundings: Surroundings) -> None:
    reaping.die_with_parent()
    reaping.adopt_orphans(b"rota-relay")
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    visitor = _Visitor(connection)
    try:
        serve = _service(visitor, _read_request(visitor), surroundings)
    except ValueError as error:
        visitor.send(Kind.REFUSED, f"The job's supervisor refused the request: {error}.".encode())
        return
    try:
        serve()
    finally:
        _kill_descendants()


def _read_request(visitor: _Visitor) -> Mapping[str, object]:
    poll = select.poll()
    poll.register(visitor.descriptor, select.POLLIN)
    while not (first := visitor.frames.next()):
        if not poll.poll(1000 * _REQUEST_PATIENCE):
            raise ValueError("it did not come in time")
        visitor.receive()
    request = json.loads(first[1]) if first[0] == Kind.REQUEST else None
    if not isinstance(request, dict) or request.get("version") != frames.VERSION:
        raise ValueError(f"it speaks only version {frames.VERSION} of the protocol")
    return request


def _service(visitor: _Visitor, request: Mapping[str, object], surroundings: Surroundings) -> Callable[[], None]:
    """Raises ValueError for a request that cannot be served."""
    match request.get("service"):
        case "exec":
            command = _command(request)
            return lambda: _Exec(visitor, command, surroundings).serve()
        case "terminal":
            return partial(_run_on_terminal, visitor, _command(request), Screen.of(request), surroundings)
        case "attach":
            if not surroundings.spec.terminal:
                raise ValueError("the job has no terminal")
            with suppress(OSError):  # the job is just starting or ending, and the visitor will try again
                terminal_holder.hand_over(surroundings.spec.folder, visitor.descriptor, request)
            return lambda: None
        case "forward":
            port = request.get("port")
            if type(port) is not int or not 0 < port < 65536:
                raise ValueError("`port` must be from 1 to 65535")
            return lambda: Forwarder(visitor.descriptor, port, surroundings).serve()
    raise ValueError("the Rota that started the job has no such service")


def _command(request: Mapping[str, object]) -> list[str]:
    command = request.get("command")
    if not (isinstance(command, list) and command and all(isinstance(word, str) for word in command)):
        raise ValueError("there is nothing to run")
    return command


def _run_on_terminal(visitor: _Visitor, command: list[str], screen: Screen, surroundings: Surroundings) -> None:
    signals, terminal, spec = reaping.signals_as_pipe([signal.SIGCHLD]), Terminal(), surroundings.spec
    visitor.send(Kind.ACCEPTED, b"0")
    terminal.admit(Link(visitor.descriptor))
    terminal.start([*(spec.terminal_prefix or spec.exec_prefix), *command], surroundings, screen)
    while terminal.visitor and terminal.status is None:
        if terminal.serve([signals], _REQUEST_PATIENCE):
            os.read(signals, 4096)
    if terminal.status is not None:
        terminal.finish(terminal.status)


class _Exec:
    """One command beside the job, with its three streams relayed."""

    def __init__(self, visitor: _Visitor, command: list[str], surroundings: Surroundings) -> None:
        self._visitor = visitor
        self._signals = reaping.signals_as_pipe([signal.SIGCHLD])
        (reads, feed), (output, writes), (errors, complains) = os.pipe(), os.pipe(), os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                detach({0: reads, 1: writes, 2: complains})
                surroundings.join_groups()
                surroundings.run([*surroundings.spec.exec_prefix, *command])
            finally:
                os._exit(126)
        for descriptor in (reads, writes, complains):
            os.close(descriptor)
        for descriptor in (feed, output, errors):
            os.set_blocking(descriptor, False)
        self._feed: int | None = feed
        self._kind_by_stream = {output: Kind.OUTPUT, errors: Kind.ERRORS}
        self._unfed = bytearray()
        self._input_ended = False
        self._untaken = 0  # bytes of output

    def serve(self) -> None:
        self._visitor.send(Kind.ACCEPTED)
        while (status := self._reap()) is None:
            self._read_frames()
            self._feed_command()
            ready = self._wait()
            if self._signals in ready:
                os.read(self._signals, 4096)
            if self._visitor.descriptor in ready:
                self._visitor.receive()
            for stream in ready & self._kind_by_stream.keys():
                self._relay(stream, CHUNK)
        _kill_descendants()
        for stream in list(self._kind_by_stream):
            self._relay(stream, fcntl.fcntl(stream, fcntl.F_GETPIPE_SZ))
        self._visitor.send(Kind.EXITED, b"%d" % shell_status(status))

    def _wait(self) -> set[int]:
        poll = select.poll()
        streams = self._kind_by_stream if self._untaken < frames.WINDOW else ()
        for descriptor in (self._visitor.descriptor, self._signals, *streams):
            poll.register(descriptor, select.POLLIN)
        if self._feed is not None and self._unfed:
            poll.register(self._feed, select.POLLOUT)
        return {descriptor for descriptor, _ in poll.poll()}

    def _read_frames(self) -> None:
        while received := self._visitor.frames.next():
            kind, content = received
            if kind == Kind.INPUT:
                self._unfed += content
                self._input_ended |= not content
            elif kind == Kind.TAKEN:
                self._untaken -= int(content)
        if len(self._unfed) > frames.WINDOW + CHUNK:
            raise ValueError("the visitor sent more input than it may")

    def _feed_command(self) -> None:
        if self._feed is None:
            return
        if self._unfed:
            try:
                taken = os.write(self._feed, self._unfed)
            except BlockingIOError:
                return
            except BrokenPipeError:  # with nothing TAKEN from now on, the visitor stops sending
                self._close_feed()
                return
            del self._unfed[:taken]
            self._visitor.send(Kind.TAKEN, b"%d" % taken)
        if self._input_ended and not self._unfed:
            self._close_feed()

    def _close_feed(self) -> None:
        assert self._feed is not None
        os.close(self._feed)
        self._feed = None

    def _relay(self, stream: int, most: int) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(stream, min(most, frames.LARGEST)):
                self._visitor.send(self._kind_by_stream[stream], chunk)
                self._untaken += len(chunk)
            else:
                del self._kind_by_stream[stream]

    def _reap(self) -> int | None:
        return reaping.reap()[0].get(self._pid)


def _kill_descendants() -> None:
    while reaping.reap()[1]:
        for process in ProcessTable().descendants([os.getpid()]):
            process.send(signal.SIGKILL)
        time.sleep(_RECHECK)
