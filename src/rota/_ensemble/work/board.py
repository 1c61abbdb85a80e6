"""What passes between a pool and one worker: orders, reports, and a few cells of shared memory.

The cells let the pool see which task a worker is on, and shorten its order, at almost no cost to the worker. They
also outlive it, so a crash is laid at the right task's door.
"""

import mmap
import os
import struct
import sys
from typing import NamedTuple

from rota._ensemble.work.parcels import Parcels

# Follows a task's output in the worker's output pipe: the worker's own random stamp, task, attempt, failed.
END_OF_OUTPUT = struct.Struct("=12sqq?")

# The cells. The worker writes these:
CURRENT = 0  # the task that it last turned to
ATTEMPT = 1
STARTED = 2  # when that task's Python code began, by the monotonic clock; 0 while none is running
PICKLING = 3  # 1 while it pickles results, which may be those of earlier tasks
# The pool writes these:
LIMIT = 4  # the first task that must not be started
READS = 5  # rises before and after each read of the output pipe, and so is odd during one
BOARD_BYTES = 64


class Board:
    def __init__(self, descriptor: int) -> None:
        memory = memoryview(mmap.mmap(descriptor, BOARD_BYTES))
        self.numbers = memory.cast("q")
        self.times = memory.cast("d")


class WorkerSetup(NamedTuple):
    """What all of an ensemble's workers share. It is made where the tasks are submitted."""

    path: tuple[str, ...]
    folder: str
    output: str | None  # a folder; without one, tasks write to the standard output of their node's manager
    mpi_launcher: str | None
    secret: bytes

    @classmethod
    def here(cls, output: str | os.PathLike[str] | None = None) -> "WorkerSetup":
        from pathlib import Path  # workers load this module, and have no use for it

        path = tuple(str(Path(entry).absolute()) for entry in sys.path if isinstance(entry, str))
        kept = None if output is None else str(Path(output).absolute())
        return cls(path, str(Path.cwd()), kept, os.environ.get("ROTA_MPI_LAUNCHER") or None, os.urandom(32))


class Gang(NamedTuple):
    """The nodes of a task that has several. The first runs the task, and the others its launcher's helpers."""

    addresses: tuple[str, ...]
    index: int  # type: ignore[assignment]


class Order(NamedTuple):
    """Tasks to run one after another."""

    first: int
    parcels: Parcels
    cpus: tuple[int, ...]
    gpus: str
    attempt: int
    retries: int
    time_limit: float | None
    gang: Gang | None
