"""The user's end of `rota forward`."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count

from rota._api.records import Job
from rota._client.lines import Line, Tracker
from rota._errors import InputError, RotaError
from rota._model.jobs import JobState
from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import NUMBER, Kind
from rota._supervisor.inside.tunnel import MOST_CONNECTIONS, Stream, Tunnel
from rota._supervisor.system import ports

_TICK = 0.1
_REPEAT_AFTER = 30.0  # seconds; a page that cannot load tries again and again
_LOOKS = 3  # a table that changes while it is read may skip a row


def listen(port: int) -> socket.socket:
    """On the loopback. Port 0 is any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=MOST_CONNECTIONS)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"--local-port: cannot listen on port {port}: {cause}. Leave it out for a free one.") from None
    if not ports.listeners(listener.getsockname()[1]):
        listener.close()
        raise RotaError("`rota forward` needs Linux's /proc/net/tcp, to keep other accounts away from its port.")
    listener.setblocking(False)
    return listener


class Forward:
    """Connections that come while the job cannot be reached wait in the listener's backlog."""

    def __init__(self, listener: socket.socket, job: Job, rank: int, port: int, tell: Callable[[str], None]) -> None:
        self._listener = listener
        self._tracker = Tracker(job)
        self._rank = rank
        self._port = port
        self._tell = tell
        self._accepted = False
        self._last_news = ""
        self._complained_at: dict[str, float] = {}

    def run(self) -> Job:
        """Returns the job once it has ended for good."""
        while (job := self._tracker.job).ended_at is None:
            if job.state in (JobState.HELD, JobState.QUEUED) and self._last_news != job.reason.kind:
                self._last_news = job.reason.kind
                self._tell(f"Job {job.id} is {job.state}, so connections wait. {job.reason.text}")
            if self._tracker.is_time_to_try():
                self._visit(job.id)
            else:
                time.sleep(_TICK)
        return job

    def _visit(self, job_id: int) -> None:
        self._accepted, numbers = False, count()
        line = Line(job_id, self._rank, frames.request("forward", port=self._port))
        with closing(line), closing(Tunnel(line, self._on_frame)) as tunnel:
            while not line.ended and self._tracker.job.ended_at is None:
                has_room = self._accepted and len(tunnel.streams) < MOST_CONNECTIONS
                if tunnel.serve([self._listener.fileno()] * has_room, _TICK) and (connection := self._accept()):
                    number = next(numbers)
                    line.send(Kind.OPEN, NUMBER.pack(number))
                    tunnel.add(number, Stream(connection))
        self._tracker.note_end_of(line, was_accepted=self._accepted)
        if line.error and not isinstance(line.error, InputError):  # that is, more than that the job is not running
            self._complain(f"{line.error} Still trying.")

    def _accept(self) -> socket.socket | None:
        with suppress(BlockingIOError, ConnectionAbortedError):
            connection, address = self._listener.accept()
            looks = (ports.owner(address, self._listener.getsockname()) for _ in range(_LOOKS))
            uid = next((each for each in looks if each is not None), None)
            if uid == os.geteuid():
                return connection
            connection.close()
            if uid is not None:
                self._complain(f"Refused a connection from another account on this machine (user id {uid}).")
        return None

    def _on_frame(self, kind: int, content: bytes) -> None:
        if kind == Kind.ACCEPTED:
            self._accepted, self._last_news, job = True, "", self._tracker.job
            node = job.attempts[-1].ranks[self._rank].node
            self._tell(f"Connected to job {job.id}{f' on {node}' if node else ''}.")
        elif kind == Kind.REFUSED:
            raise RotaError(content.decode(errors="replace"))
        elif kind == Kind.RESET and (why := content[NUMBER.size :]):
            self._complain(why.decode(errors="replace"))

    def _complain(self, sentence: str) -> None:
        now = time.monotonic()
        if sentence not in self._complained_at or now - self._complained_at[sentence] > _REPEAT_AFTER:
            self._complained_at[sentence] = now
            self._tell(sentence)
