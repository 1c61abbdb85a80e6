"""The processes of the script, or of a step on one node: starting, signalling and ending them."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rota._executors.steps.plan import folder
from rota._supervisor.system.processes import Process, ProcessTable
from rota._supervisor.system.signalling import recipients


class Family:
    """Each process that it starts leads a session, and is reaped only by `end`, so that no other can take its id."""

    def __init__(self) -> None:
        self._leaders: dict[int, subprocess.Popen[bytes]] = {}
        self._handlers: set[Process] = set()
        self._lock = threading.Lock()

    def start(self, command: Sequence[str], where: str, variables: Mapping[str, str], streams: Sequence[int]) -> int:
        stdin, stdout, stderr = streams
        leader = subprocess.Popen(
            command, cwd=where, env=variables, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
        with self._lock:
            self._leaders[leader.pid] = leader
        return leader.pid

    def signal(self, number: int, *, whole_job: bool = False) -> None:
        """A signal for the whole job reaches tasks through their own agents, so no srun must pass it on again."""
        with self._lock:
            table = ProcessTable()
            members = [process for process in table.all if process.session in self._leaders]
            pids = {process.pid for process in members}
            if number == signal.SIGKILL:
                chosen = dict.fromkeys([*members, *table.descendants(pids)], False)
            else:
                chosen = {process: False for process in members if process.pid in self._leaders}
                chosen |= recipients(table, (process for process in members if process.parent not in pids), number)
            self._handlers |= {process for process, handles in chosen.items() if handles}
            for process in chosen:
                if not (whole_job and _is_srun(process)):
                    process.send(number)

    def is_winding_down(self) -> bool:
        """Whether a process that handled a signal lives on, such as a trainer whose shell the signal killed."""
        with self._lock:
            return any(process.is_alive() for process in self._handlers)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        with self._lock:
            while self._leaders:
                self._leaders.popitem()[1].wait()


def status_of(pid: int) -> int:
    """Waits for a leader's exit. It is -n for signal n."""
    result = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert result
    return result.si_status if result.si_code == os.CLD_EXITED else -result.si_status


def _is_srun(process: Process) -> bool:
    with suppress(OSError):
        return os.fsencode(folder() / "bin/srun") in Path(f"/proc/{process.pid}/cmdline").read_bytes().split(b"\0")[:3]
    return False
