"""The pool's end of one worker process. Nothing here waits for the worker, except to bury it."""

import contextlib
import os
import select
import socket
import subprocess
import weakref

from rota._ensemble.frames import framed, take_whole
from rota._ensemble.work import processes
from rota._ensemble.work.board import ATTEMPT, BOARD_BYTES, CURRENT, READS, Board, WorkerSetup
from rota._ensemble.work.output import Capture, OutputFile
from rota._ensemble.work.parcels import Parcels

Report = tuple[int, Parcels, float, bool]  # count, results, seconds, whether the order is over

_READ_BYTES = 1024 * 1024  # as much as a pipe can be made to hold
_living: "weakref.WeakSet[WorkerHandle]" = weakref.WeakSet()


class WorkerHandle:
    def __init__(self, setup: WorkerSetup, file: OutputFile, poller: select.epoll) -> None:
        self.needs: tuple[int, tuple[str, ...]] | None = None  # cores and GPUs, once it has run a callable
        self.cpus: tuple[int, ...] = ()
        self._poller = poller
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self._socket, channel = socket.socketpair()
            ours.enter_context(self._socket)
            theirs.enter_context(channel)
            self.output, output = os.pipe()
            ours.callback(os.close, self.output)
            theirs.callback(os.close, output)
            lifeline, self._lifeline = os.pipe()
            ours.callback(os.close, self._lifeline)
            theirs.callback(os.close, lifeline)
            memory = os.memfd_create("rota-board")
            theirs.callback(os.close, memory)
            os.ftruncate(memory, BOARD_BYTES)
            self.board = Board(memory)
            passed = (channel.fileno(), lifeline, memory)
            self._process = subprocess.Popen(
                [*processes.python_running("worker", "main"), *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=passed,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
            self._descriptors = ours.pop_all()
        _living.add(self)
        self.channel = self._socket.fileno()
        self._socket.setblocking(False)
        os.set_blocking(self.output, False)
        poller.register(self.channel, select.EPOLLIN)
        poller.register(self.output, select.EPOLLIN)
        self._unsent, self._received = bytearray(), bytearray()
        self._awaiting_room = False
        stamp = b"\0" + os.urandom(11)
        self.capture = Capture(file, stamp)
        self.send((setup, stamp))

    def send(self, message: object) -> None:
        self._unsent += framed(message)
        self.send_more()

    def send_more(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent.clear()  # `receive` will find that it has died
        if self._awaiting_room != bool(self._unsent):
            self._awaiting_room = bool(self._unsent)
            self._poller.modify(self.channel, select.EPOLLIN | (select.EPOLLOUT if self._unsent else 0))

    def receive(self) -> list[Report] | None:
        """None once the worker has gone and all that it sent has been read."""
        try:
            data = self._socket.recv(65536 if len(self._received) < 65536 else _READ_BYTES)
        except BlockingIOError:
            return []
        except ConnectionError:
            return None
        if not data:
            return None
        self._received += data
        return take_whole(self._received)

    def read_output(self) -> None:
        data = b""
        self.board.numbers[READS] += 1
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.output, _READ_BYTES)
        self.board.numbers[READS] += 1
        self.capture.feed(data)

    def write_output_so_far(self) -> None:
        """Lets a long task's output be read before it ends."""
        cells = self.board.numbers
        on = cells[CURRENT], cells[ATTEMPT]
        self.read_output()
        if self.capture.has_unwritten and on == (cells[CURRENT], cells[ATTEMPT]):
            self.capture.write_so_far(*on)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def hang_up(self) -> None:
        """An idle worker then exits as a Python program does, closing the files that its tasks left open."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        processes.kill_family(self._process.pid)

    def bury(self) -> "subprocess.Popen[bytes]":
        """Kills what is left of it. The caller reaps the process, which a stuck device can delay for ever."""
        if self._process.returncode is None:
            self.kill()
        processes.kill_session(self._process.pid)
        self.read_output()
        self._poller.unregister(self.channel)
        self._poller.unregister(self.output)
        _living.discard(self)
        self._descriptors.close()
        return self._process


def _let_go_after_fork() -> None:
    """A fork of the submitter must not keep the workers alive."""
    for worker in list(_living):
        worker._descriptors.close()
    _living.clear()


os.register_at_fork(after_in_child=_let_go_after_fork)
