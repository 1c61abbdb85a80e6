"""A worker process: takes orders from its pool, one at a time, until the pool goes away."""

# Importing pathlib would slow the start of every worker.
# ruff: noqa: PTH109, PTH208

import contextlib
import faulthandler
import itertools
import os
import pickle
import signal
import sys
import time
from typing import TYPE_CHECKING, Any, BinaryIO

from rota._ensemble.frames import LENGTH
from rota._ensemble.work import processes
from rota._ensemble.work.board import Board, Order, WorkerSetup
from rota._ensemble.work.parcels import COMMANDS, Parcel, count_of
from rota._ensemble.work.reporter import Reporter
from rota._ensemble.work.spawning import Spawner, pinning_variables

if TYPE_CHECKING:
    from rota._ensemble.work.calling import Caller


def main() -> None:
    channel, lifeline, memory = map(int, sys.argv[1:])
    del sys.argv[1:]
    for descriptor in (channel, lifeline, memory):
        os.set_inheritable(descriptor, False)
    processes.tie_group(lifeline, os.getpid())
    processes.arm_lifeline(lifeline)
    faulthandler.enable()
    orders = os.fdopen(channel, "rb")
    with contextlib.suppress(EOFError, ConnectionError):
        setup, stamp = _receive(orders)
        worker = _Worker(channel, lifeline, Board(memory), setup, stamp)
        while True:
            worker.carry_out(Order(*_receive(orders)))


def _receive(orders: BinaryIO) -> Any:
    header = orders.read(LENGTH.size)
    if len(header) < LENGTH.size:
        raise EOFError
    return pickle.loads(orders.read(LENGTH.unpack(header)[0]))


def _likeness(parcel: Parcel) -> tuple[int, type, Any]:
    """Tasks submitted one by one come in a parcel each. Those that are alike are run as if they had shared one."""
    return parcel[0], type(parcel[2]), parcel[4]


class _Worker:
    def __init__(self, channel: int, lifeline: int, board: Board, setup: WorkerSetup, stamp: bytes) -> None:
        self._board, self._setup, self._lifeline = board, setup, lifeline
        self._reporter = Reporter(channel, board, stamp)
        self._spawner = Spawner(board, self._reporter, setup, lifeline)
        self._caller: Caller | None = None
        self._cpus: tuple[int, ...] = ()
        with contextlib.suppress(OSError):  # a node without the submitter's folder uses its manager's
            os.chdir(setup.folder)
        self._folder = os.getcwdb()
        self._sit_out_stop_signals()

    def carry_out(self, order: Order) -> None:
        self._reporter.begin()
        if order.cpus != self._cpus:
            self._pin(order.cpus)
        first = order.first
        for (kind, _, shared), alike in itertools.groupby(order.parcels, _likeness):
            parcels = list(alike)
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
            if kind == COMMANDS:
                commands = [command for each in parcels for command in each[2]]
                with processes.sweeping_up(self._lifeline):
                    ended = self._spawner.run(commands, shared, first, order)
            else:
                ended = (self._caller or self._become_caller(order)).run(parcels, first, order)
            if not ended:
                break
            first += count_of(parcels)
        self._reporter.report(last=True)

    def _become_caller(self, order: Order) -> "Caller":
        """Libraries read these variables once, so from now on the pool sends only callables with the same needs."""
        from rota._ensemble.work.calling import Caller

        os.environ.update(pinning_variables(order._replace(gang=None)))
        sys.path[:] = dict.fromkeys([*self._setup.path, *sys.path])
        self._caller = Caller(self._board, self._reporter)
        return self._caller

    def _pin(self, cpus: tuple[int, ...]) -> None:
        self._cpus = cpus
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError):  # the thread has ended, or the CPU was taken away
                os.sched_setaffinity(int(thread), cpus)

    def _sit_out_stop_signals(self) -> None:
        """Handled, not ignored: commands would inherit that, and Rota's signal stops at a process that handles it."""

        def note(*_: object) -> None:
            self._spawner.last_stop_signal = time.monotonic()

        def restore() -> None:
            for number in numbers:
                if signal.getsignal(number) is note:
                    signal.signal(number, signal.SIG_DFL)

        numbers = processes.stop_signals()
        for number in numbers:
            signal.signal(number, note)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it was inherited as ignored, statuses would be lost
        os.register_at_fork(after_in_child=restore)
