"""The executor's way to finish what a dead supervisor could not. Nothing here waits."""

import os
import signal
import subprocess
from pathlib import Path

from rota._supervisor.records import FOLDER_VARIABLE, RunFolder, Start
from rota._supervisor.spawning import spawn
from rota._supervisor.system import cgroups, processes
from rota._supervisor.system.processes import Process, ProcessTable


class Leftovers:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._cleaner: subprocess.Popen[bytes] | None = None

    def kill(self, start: Start | None) -> bool:
        """Kill the run's processes. True if there were any, and then it must be called again."""
        found = set() if self._cleaner else self._find(start)
        for process in found:
            process.send(signal.SIGKILL)
        return bool(found)

    def clear_up(self, start: Start | None) -> bool:
        """Have the `after` script run and the workplace removed. Call it until it returns True."""
        if self._cleaner:
            return self._cleaner.poll() is not None
        if start is None or self._folder.cleared_mark.exists():
            return True
        if not (start.after or start.cleanup or os.path.lexists(start.workplace)):
            cgroups.remove(Path(group) for group in start.cgroups)
            return True
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._cleaner = spawn("rota._supervisor.clearing", self._folder.path, **streams)
        return False

    def _find(self, start: Start | None) -> set[Process]:
        """Only processes that are provably the run's: a bare id may by now be anyone's."""
        if start and start.boot_id != processes.boot_id():
            return set()
        table = ProcessTable()
        confined = cgroups.members(Path(group) for group in start.cgroups) if start else set()
        found = {
            process
            for process in table.all
            if process.pid in confined or process.has_variable(FOLDER_VARIABLE, str(self._folder.path))
        }
        # The main process led a session. Its id proves something only while a known process is still in it.
        if start and any(
            process.session == start.pid and (process in found or process.start_ticks == start.start_ticks)
            for process in table.all
        ):
            found |= {process for process in table.all if process.session == start.pid}
        return found | table.descendants(process.pid for process in found)
