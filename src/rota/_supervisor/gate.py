"""Holds a prepared run until the ranks on other machines are prepared too.

The gate is a named pipe in the run's folder, so whoever takes over from a dead agent can still open it. The
supervisor removes it before the command runs: a folder that has one never ran its command.
"""

import os
import select
from contextlib import suppress

from rota._supervisor.lease import Lease
from rota._supervisor.records import RunFolder

_GO, _GIVE_UP = b"g", b"x"
_LEASE_CHECK_MS = 1000


class Gate:
    def __init__(self, folder: RunFolder) -> None:
        self._pipe = folder.path / "gate"
        self._reached = folder.path / "gate.reached"

    def is_shut(self) -> bool:
        return self._pipe.exists()

    def is_reached(self) -> bool:
        """The run is ready, and waits only to be let through."""
        return self._reached.exists()

    def open(self) -> None:
        self._tell(_GO)

    def turn_back(self) -> None:
        """No effect on a run that was let through first."""
        self._tell(_GIVE_UP)

    def shut(self) -> int:
        """For the supervisor, before it records its start. The result is for `wait`."""
        self._remove()
        os.mkfifo(self._pipe, 0o600)
        return os.open(self._pipe, os.O_RDWR)

    def wait(self, descriptor: int, lease: Lease) -> bool:
        """For the supervisor. False if the run is given up, or the node's lease runs out first."""
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        try:
            self._reached.touch(0o600)
            while not poll.poll(_LEASE_CHECK_MS):
                if lease.has_run_out():
                    return False
            if os.read(descriptor, 1) != _GO:
                return False
            self._remove()
        except OSError:
            return False
        finally:
            os.close(descriptor)
        return True

    def _remove(self) -> None:
        self._pipe.unlink(missing_ok=True)
        self._reached.unlink(missing_ok=True)

    def _tell(self, word: bytes) -> None:
        with suppress(OSError):  # it has gone through, or is dead
            descriptor = os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(descriptor, word)
            finally:
                os.close(descriptor)
