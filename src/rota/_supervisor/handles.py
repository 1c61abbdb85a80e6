"""The executor's side: its hold on the launcher, and on each supervisor."""

import json
import os
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rota._supervisor import control
from rota._supervisor.leftovers import Leftovers
from rota._supervisor.records import End, RunFolder, RunSpec, Start, StopCause
from rota._supervisor.spawning import spawn
from rota._supervisor.system import processes

_LAUNCH_TIMEOUT = 60.0
_LOSSES = (StopCause.INTERRUPTED, StopCause.NODE_DOWN, StopCause.LEASE, StopCause.INSTANCE_GONE)


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a gang could not be prepared."""

    rank: int
    cause: str


class Launcher:
    """The warm launcher, started anew if it dies."""

    def __init__(self, lock: int) -> None:
        """The launcher shares `lock`, so that it is held until a launch that outlives the server is done."""
        self._lock = lock
        self._process = self._spawn()

    def launch(self, gang: Sequence[RunSpec], *, held: bool = False) -> Refusal | None:
        """If `held`, each run waits at its `Gate`.

        If the launcher died in the act, the gang may have started despite a refusal. Its folders tell.
        """
        try:
            if self._process.poll() is not None:
                self.close()
                self._process = self._spawn()
            answer = self._ask(json.dumps({"gang": [vars(spec) for spec in gang], "held": held}).encode())
        except OSError as error:
            self._process.kill()
            self._process.wait()
            return Refusal(0, f"the launcher failed ({error})")
        refusal = json.loads(answer)
        return Refusal(*refusal) if refusal else None

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            pass  # leaving the block closes its input and waits for it

    def _ask(self, request: bytes) -> bytes:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write(request + b"\n")
        requests.flush()
        poll = select.poll()
        poll.register(answers, select.POLLIN)
        if poll.poll(1000 * _LAUNCH_TIMEOUT) and (answer := answers.readline()):
            return answer
        raise ChildProcessError("it did not answer")

    def _spawn(self) -> subprocess.Popen[bytes]:
        return spawn("rota._supervisor.launcher", stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[self._lock])


@dataclass(frozen=True, slots=True)
class Result:
    """How a run ended."""

    at: float
    start: Start | None
    end: End | None
    launched: bool
    rebooted: bool = False  # known only if it left a start and no end

    @property
    def lost(self) -> bool:
        return self.launched and (self.end is None or self.end.stop_cause in _LOSSES)

    @property
    def succeeded(self) -> bool:
        return self.end is not None and self.end.status == 0 and self.end.stop_cause is None


class Supervised:
    """One run, whether this server launched it or an earlier one did."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._leftovers = Leftovers(folder)
        self._seen_alive = False
        self.descriptor: int | None = None  # while connected; polls as an error once the supervisor is gone
        self.result: Result | None = None

    def connect(self) -> None:
        """Afterwards `descriptor` is None only if the supervisor is gone."""
        self.descriptor = control.connect(self._folder)
        self._seen_alive |= self.descriptor is not None

    def disconnect(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def stop(self, cause: StopCause) -> None:
        if self.descriptor is not None:
            control.send(self.descriptor, cause)

    def settle(self) -> None:
        """Once the supervisor is gone, set `result`, or kill what it left and expect to be called again."""
        start, end = self._folder.read_start(), self._folder.read_end()
        if end:
            self.result = Result(end.at, start, end, launched=end.status is not None)
        elif self._leftovers.kill(start):
            self._seen_alive = True
        elif self._leftovers.clear_up(start):
            last_alive = None if self._seen_alive else self._folder.last_alive()
            launched = self._seen_alive or self._folder.has_started()
            rebooted = start is not None and start.boot_id != processes.boot_id()
            self.result = Result(last_alive or time.time(), start, None, launched, rebooted)
