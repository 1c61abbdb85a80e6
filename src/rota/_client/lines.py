"""What a long visit to a job needs: a line to its door, and news of the job. Neither makes the caller wait."""

import socket
import threading
import time
from contextlib import closing, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection

from rota._api.records import Job
from rota._client.client import Client
from rota._client.connection import Connection
from rota._client.door import opened
from rota._errors import AuthError, NotFoundError, RotaError, UnreachableError
from rota._home import Home
from rota._model.jobs import JobState
from rota._supervisor.inside.frames import CHUNK
from rota._supervisor.inside.link import Link

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0


class Line(Link):
    """A link to a rank's door, opened and carried by threads. If it cannot be opened it ends, with an `error`."""

    def __init__(self, job_id: int, rank: int, request: bytes) -> None:
        near, self._far = socket.socketpair()
        super().__init__(near.detach())
        self.error: RotaError | None = None
        self._path = f"/jobs/{job_id:d}/door?rank={rank:d}"
        self._thread = threading.Thread(target=self._carry_in, args=[request], name="rota-line", daemon=True)
        self._thread.start()

    def close(self) -> None:
        super().close()
        self._thread.join(1.0)  # for what was last sent, should the program be about to exit

    def _carry_in(self, request: bytes) -> None:
        # A new connection each time, so that the server is looked for anew.
        with self._far, closing(Connection(None, None, Home.locate())) as connection:
            try:
                with opened(connection, self._path) as websocket, suppress(ConnectionClosed, OSError):
                    websocket.send(request)
                    threading.Thread(target=self._carry_out, args=[websocket, self._far.dup()], daemon=True).start()
                    while True:
                        self._far.sendall(websocket.recv(decode=False))
            except RotaError as error:
                self.error = error
            finally:
                with suppress(OSError):
                    self._far.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _carry_out(websocket: ClientConnection, far: socket.socket) -> None:
        with far, suppress(ConnectionClosed, OSError):
            while data := far.recv(4 * CHUNK):
                websocket.send(data)
        websocket.close()


class Tracker:
    """Follows a job from a thread, through any outage, and says when to try its door."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._error: RotaError | None = None
        self._pause = _FIRST_PAUSE
        self._next_try = 0.0
        threading.Thread(target=self._watch, name="rota-tracker", daemon=True).start()

    @property
    def job(self) -> Job:
        if self._error:
            raise self._error
        return self._job

    def is_time_to_try(self) -> bool:
        return self.job.state in (JobState.RUNNING, JobState.STOPPING) and time.monotonic() >= self._next_try

    def note_end_of(self, line: Line, *, was_accepted: bool) -> None:
        """Raises what trying again cannot mend."""
        if isinstance(line.error, AuthError | NotFoundError):
            raise line.error
        self._pause = _FIRST_PAUSE if was_accepted else min(2 * self._pause, _LONGEST_PAUSE)
        self._next_try = time.monotonic() + self._pause

    def _watch(self) -> None:
        with Client() as client:
            while self._job.ended_at is None and not self._error:
                try:
                    for job in client.watch(self._job.id):
                        self._job = job
                except UnreachableError:
                    time.sleep(_LONGEST_PAUSE)
                except RotaError as error:
                    self._error = error
