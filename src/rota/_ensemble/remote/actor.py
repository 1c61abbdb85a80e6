"""A manager's Ray actor. It starts the manager's process, carries its messages, and ends with it."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import ray

from rota._ensemble.remote.courier import Courier
from rota._ensemble.remote.wire import CRASH, MAIL, encoded, next_frame
from rota._ensemble.tree.shape import ROOT
from rota._ensemble.work.processes import how_it_ended
from rota._ray.processes import living_in_session
from rota._ray.worker import exit_with_raylet, shed_marks_of_a_worker

_END_SECONDS = 10.0
_LOOK_SECONDS = 0.5


class ManagerActor:
    def __init__(self, name: str, life: int, spec: bytes, variables: dict[str, str]) -> None:
        """`life` is higher for a replacement."""
        shed_marks_of_a_worker()
        exit_with_raylet()
        self._courier = Courier(name, life, _find)
        self._stamp_by_sender: dict[str, tuple[int, int]] = {}
        self._for_root: list[bytes] = []
        self._collected = 0
        self._crash = ""
        self._cause = ""  # of the manager's end, once nothing of it is left
        self._news = asyncio.Event()
        self._link, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.manager", str(theirs.fileno()), name],  # named for `ps`
                stdin=subprocess.DEVNULL,
                cwd="/",
                env=os.environ | variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # it outlives a killed actor for long enough to end its workers
            )
        self._link.sendall(encoded(spec))
        self._opening: asyncio.Task[asyncio.StreamWriter] | None = None

    async def deliver(self, sender: str, stamp: tuple[int, int], messages: list[bytes]) -> None:
        """An old stamp is that of a repeated call, or of a sender that has been replaced."""
        writer = await self._writer()
        if stamp > self._stamp_by_sender.get(sender, (-1, 0)) and not writer.is_closing():
            self._stamp_by_sender[sender] = stamp
            writer.write(b"".join(encoded(MAIL, sender, message) for message in messages))

    async def collect(self, received: int) -> tuple[list[bytes], str]:
        """Waits for messages to the root past the first `received`, or for the cause of the manager's end."""
        await self._writer()
        del self._for_root[: received - self._collected]
        self._collected = received
        while not (self._for_root or self._cause):
            self._news.clear()
            await self._news.wait()
        return list(self._for_root), self._cause

    async def end(self) -> None:
        (await self._writer()).write_eof()
        await asyncio.wait([self._carrying], timeout=_END_SECONDS)
        await asyncio.to_thread(self._end_session)

    async def _writer(self) -> asyncio.StreamWriter:
        """The constructor runs outside the actor's loop, so the first call opens the link."""
        self._opening = self._opening or asyncio.create_task(self._open())
        return await self._opening

    async def _open(self) -> asyncio.StreamWriter:
        reader, writer = await asyncio.open_connection(sock=self._link)
        self._carrying = asyncio.create_task(self._carry(reader))
        self._watching = asyncio.create_task(self._watch())
        return writer

    async def _carry(self, reader: asyncio.StreamReader) -> None:
        while frame := await next_frame(reader):
            if frame[0] == CRASH:
                self._crash = frame[1]
            elif frame[1] == ROOT:
                self._for_root.append(frame[2])
                self._news.set()
            else:
                self._courier.send(*frame[1:])

    async def _watch(self) -> None:
        """The link may outlast the manager, in a worker that was forked."""
        while not (self._carrying.done() or self._has_ended()):
            await asyncio.wait([self._carrying], timeout=_LOOK_SECONDS)
        self._cause = await asyncio.to_thread(self._bury)
        self._news.set()

    def _has_ended(self) -> "os.waitid_result | None":
        """It is never reaped, so that no other session can come by its id."""
        return os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def _bury(self) -> str:
        deadline = time.monotonic() + _END_SECONDS
        while not (ended := self._has_ended()) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._end_session()
        if not ended:
            return "it stopped listening"
        if ended.si_code != os.CLD_EXITED:
            return f"it {how_it_ended(-ended.si_status)}"
        return self._crash or f"it {how_it_ended(ended.si_status)}"

    def _end_session(self) -> None:
        for pid in living_in_session(self._process.pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


async def _find(name: str) -> Any:
    try:
        return await asyncio.to_thread(ray.get_actor, name)
    except (ValueError, TimeoutError):
        return None
