"""The built-in checks on this machine's GPUs."""

import json
import select
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from rota._health.records import Finding
from rota._model.units import format_duration

_POLL = 0.1  # seconds between looks at whether the answer is still wanted
_DYING_SECONDS = 2.0


class GpuWatch:
    """Keeps a probe running between checks. Any thread may call it."""

    def __init__(self, uuids: Sequence[str]) -> None:
        self._uuids = uuids
        self._lock = threading.Lock()
        self._probe: subprocess.Popen[bytes] | None = None

    def check(self, timeout: float, abandoned: threading.Event) -> list[Finding]:
        with self._lock:
            try:
                faults = self._ask(timeout, abandoned)
            except OSError as error:
                faults = [("gpus", f"The GPUs could not be checked: {error}.")]
            if faults or abandoned.is_set():
                self._end()  # whoever comes to reset a GPU must not find it held
        texts = defaultdict(list)
        for check, text in faults:
            texts[check].append(text)
        return [Finding(check, " ".join(each), lasting=check == "xid") for check, each in texts.items()]

    def let_go(self) -> None:
        """Leave the driver alone until the next check, as a GPU that is held open cannot be reset."""
        with self._lock:
            self._end()

    def _ask(self, timeout: float, abandoned: threading.Event) -> list[tuple[str, str]]:
        if abandoned.is_set():
            return []
        probe = self._running_probe()
        assert probe.stdin and probe.stdout
        probe.stdin.write(b"\n")
        deadline, poll = time.monotonic() + timeout, select.poll()
        poll.register(probe.stdout, select.POLLIN)
        while not poll.poll(1000 * _POLL):
            if abandoned.is_set() or time.monotonic() > deadline:
                raise TimeoutError(f"NVML did not answer in {format_duration(timeout)}")
        try:
            return [(check, text) for check, text in json.loads(probe.stdout.readline())]
        except ValueError:
            raise ChildProcessError("the process that asks NVML crashed") from None

    def _running_probe(self) -> subprocess.Popen[bytes]:
        if self._probe and self._probe.poll() is not None:
            self._end()
        if self._probe is None:
            command = [sys.executable, "-P", "-m", "rota._hardware.probe", *self._uuids]
            self._probe = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        elif self._probe.stdin and self._probe.stdin.closed:
            raise TimeoutError("an earlier call is still stuck in the driver")
        return self._probe

    def _end(self) -> None:
        """A probe that cannot be killed is remembered, so that others do not pile up behind it."""
        if probe := self._probe:
            probe.kill()
            for pipe in filter(None, (probe.stdin, probe.stdout)):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                probe.wait(_DYING_SECONDS)
                self._probe = None
