"""Starts a shell command on an instance."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from rota._hardware.cards import Instance
from rota._supervisor.system.processes import shell_status

_PACKAGES = str(Path(__file__).parents[3])
_GUARD = f"import sys; sys.path.append({_PACKAGES!r}); from rota._mig.running.guard import main; main()"
_TAIL_BYTES = 4096


class Command:
    """It runs under a guard, so it and all that it starts end if this process dies. It hears no Ctrl-C of its own."""

    def __init__(self, line: str, instance: Instance, output: IO[Any], variables: Mapping[str, str] = {}) -> None:
        given = {"CUDA_VISIBLE_DEVICES": instance.uuid, "ROTA_SLICES": str(instance.spot.size), **variables}
        self._guard = subprocess.Popen(
            [sys.executable, "-ISc", _GUARD, line],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | given,
            bufsize=0,
            start_new_session=True,
        )
        assert self._guard.stdin
        self._lifeline = self._guard.stdin

    def ask_to_stop(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has ended
            self._lifeline.write(b"!")

    def kill(self) -> None:
        self._lifeline.close()

    def wait(self) -> int:
        """The exit status, which is 128 + n for signal n, once all its processes are gone."""
        # The guard may itself have been killed. Until it is reaped, its number names no other group.
        os.waitid(os.P_PID, self._guard.pid, os.WEXITED | os.WNOWAIT)
        with contextlib.suppress(OSError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        status = self._guard.wait()
        return shell_status(status)


def last_lines(output: IO[bytes], count: int) -> list[str]:
    """Of what a command wrote."""
    output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return output.read().decode(errors="replace").strip().splitlines()[-count:]
