"""Carries a snapshot's archive from the server's store to the ranks that have no copy of it yet."""

import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rota._errors import RotaError
from rota._executors.base import Launch
from rota._executors.folders import AttemptFolder
from rota._supervisor.code.preparation import UNPACK_PATIENCE, inbox_of

Archives = Callable[[int, str, int], bytes]  # given a job, a digest and an offset: the bytes that follow, or some
Deliver = Callable[[str, int, int, int, int, int, bytes], int | None]  # a node; a job and attempt; as for `receive`

NOT_PREPARED = -1
_AT_ONCE = 8  # ranks of one attempt; also pieces of all attempts
_HEAD_START = 10.0  # seconds that the first rank has to unpack, before the others are sent their own
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0

logger = logging.getLogger(__name__)


def receive(folder: AttemptFolder, rank: int, restarts: int, offset: int, piece: bytes) -> int | None:
    """On the node. How many bytes the rank now has, or NOT_PREPARED; None if it needs no more. Safe to repeat."""
    run = folder.rank(rank)
    start = run.read_start()
    if start is None or start.restarts < restarts:
        return None if folder.is_withdrawn() else NOT_PREPARED
    try:
        with inbox_of(run).open("r+b") as inbox:
            if offset <= os.fstat(inbox.fileno()).st_size:
                inbox.seek(offset)
                inbox.write(piece)
            return inbox.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return None


class Shipper:
    def __init__(self, archives: Archives | None, deliver: Deliver, is_live: Callable[[int, int], bool]) -> None:
        self._archives, self._deliver, self._is_live = archives, deliver, is_live
        self._closed = threading.Event()
        self._turns = threading.Semaphore(_AT_ONCE)

    def ship(self, launch: Launch) -> None:
        """Returns at once. A repeated launch takes up where an earlier one, or an earlier server, left off."""
        if launch.code and launch.code.snapshot:
            threading.Thread(target=self._ship, args=[launch], name="rota-snapshot", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _ship(self, launch: Launch) -> None:
        """The first rank goes alone: where storage is shared, its copy serves all."""
        ranks = [rank for rank, own in enumerate(launch.ranks) if not own.member.lost]
        for rank in ranks[:1]:
            self._serve(launch, _HEAD_START if ranks[1:] else 0, rank)
        with ThreadPoolExecutor(_AT_ONCE, "rota-snapshot") as pool:
            list(pool.map(partial(self._serve, launch, 0), ranks[1:]))

    def _serve(self, launch: Launch, linger: float, rank: int) -> None:
        assert launch.code and launch.code.snapshot
        snapshot, own = launch.code.snapshot, launch.ranks[rank]
        deliver = partial(self._deliver, own.member.node, launch.job, launch.attempt, rank, own.restarts)
        deadline = time.monotonic() + launch.settings.before_timeout + UNPACK_PATIENCE
        has, pause, complained = NOT_PREPARED, _FIRST_PAUSE, False
        while time.monotonic() < deadline and self._is_live(launch.job, launch.attempt):
            try:
                if self._archives and 0 <= has < snapshot.size:
                    with self._turns:
                        answer = deliver(has, self._archives(launch.job, snapshot.digest, has))
                else:
                    answer = deliver(0, b"")
            except (RotaError, OSError) as error:
                if not complained:
                    logger.warning("The snapshot of job %d is held up on its way to a node: %s", launch.job, error)
                answer, complained = has, True
            if answer is None:
                return
            if answer >= snapshot.size:
                deadline = min(deadline, time.monotonic() + linger)
            pause = 0 if answer > has else min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            has = answer
            if self._closed.wait(pause):
                return
