"""Runs an operator's short script, and says in a line how it failed."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rota._errors import visible
from rota._model.units import format_duration

KEPT_OUTPUT = 4096  # bytes, from the end

_LONGEST_EXCERPT = 300
_POLL = 0.02
_DYING_SECONDS = 1.0


class Script:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._command = command
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, environment: Mapping[str, str], timeout: float, abandoned: threading.Event) -> str:
        """Empty if it exited 0. Otherwise the rest of a sentence that begins with the script's name."""
        if self._process and self._process.poll() is None:  # as on a dead mount; more would only pile up
            return "is still stuck since its last run."
        try:
            return self._run(environment, timeout, abandoned)
        except (OSError, ValueError) as error:
            return f"could not be run: {error}."

    def _run(self, environment: Mapping[str, str], timeout: float, abandoned: threading.Event) -> str:
        source, sink = os.pipe()
        try:
            self._process = process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
            output, exited = _follow(process, source, time.monotonic() + timeout, abandoned)
            _end(process)
        finally:
            os.close(source)
            os.close(sink)
        return failure(process.returncode, output) if exited else overrun(timeout, output)


def failure(status: int, output: bytes) -> str:
    if not status:
        return ""
    return _with_output(f"exited with status {status}" if status > 0 else f"was ended by signal {-status}", output)


def overrun(timeout: float, output: bytes) -> str:
    return _with_output(f"did not end in {format_duration(timeout)}", output)


def _with_output(what: str, output: bytes) -> str:
    """On one line, and with nothing that a terminal or a log would act on."""
    text = visible(" ".join(output.decode(errors="replace").split()))
    if len(text) > _LONGEST_EXCERPT:
        text = f"...{text[-_LONGEST_EXCERPT:]}"
    return f'{what}: "{text}".' if text else f"{what}."


def _follow(
    process: subprocess.Popen[bytes], source: int, deadline: float, abandoned: threading.Event
) -> tuple[bytes, bool]:
    """The end of its output, and whether it exited in time. It is not reaped, so its group's id is not reused."""
    output, poll = b"", select.poll()
    poll.register(source, select.POLLIN)
    while True:
        exited = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        if poll.poll(0 if exited else 1000 * _POLL):
            output = (output + os.read(source, 1 << 16))[-KEPT_OUTPUT:]
        if exited or abandoned.is_set() or time.monotonic() > deadline:
            return output, exited


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_DYING_SECONDS)
