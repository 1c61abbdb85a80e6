"""Runs the repair command under a job's supervisor, so that it outlives the server and is never run twice."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from rota._care.scripts import KEPT_OUTPUT, failure, overrun
from rota._executors.folders import lock_root
from rota._health.messages import Repair
from rota._supervisor.control import is_supervised
from rota._supervisor.handles import Launcher, Result, Supervised
from rota._supervisor.records import RunFolder, RunSpec, StopCause

_POLL = 0.1
_GRACE = 10.0  # seconds from SIGTERM to SIGKILL, for a repair that overruns
_LOG_LIMIT = 16 << 20


@dataclass(frozen=True, slots=True)
class RepairRuns:
    root: Path  # each run has the folder <node>/<when it began>/ here
    command: Sequence[str]
    working_folder: Path
    timeout: float

    def run(self, repair: Repair, environment: Mapping[str, str], abandoned: threading.Event) -> str | None:
        """As `Script.run`, or None if it was abandoned and runs on."""
        began = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(repair.at))}.{int(repair.at % 1 * 1000):03}Z"
        folder = RunFolder(self.root / repair.node / began)
        if refusal := self._launch_once(repair.node, folder, environment):
            return f"could not be run: {refusal}."
        if (result := _follow(folder, repair.at + self.timeout, abandoned)) is None:
            return None
        if not result.launched:
            return "was cut short as it began."
        if result.lost or result.end is None:
            return ""  # it may well have rebooted this machine, so the checks decide
        if result.end.stop_cause:
            return overrun(self.timeout, _last_output(folder))
        return failure(result.end.status or 0, _last_output(folder))

    def _launch_once(self, node: str, folder: RunFolder, environment: Mapping[str, str]) -> str | None:
        self.root.mkdir(0o700, exist_ok=True)
        lock = lock_root(folder.path.parent)
        try:
            if folder.has_started():
                return None
            if not self.command:
                return "it is no longer in the cluster file"
            folder.path.mkdir(0o700, exist_ok=True)
            with closing(Launcher(lock)) as launcher:
                refusal = launcher.launch([self._spec(node, folder, environment)])
            return refusal.cause if refusal else None
        finally:
            os.close(lock)

    def _spec(self, node: str, folder: RunFolder, environment: Mapping[str, str]) -> RunSpec:
        return RunSpec(
            folder=str(folder.path),
            node=node,
            rendezvous="",
            command=list(self.command),
            working_folder=str(self.working_folder),
            environment=dict(environment),
            stop_signal=signal.SIGTERM,
            grace=_GRACE,
            cpus=0,
            memory=0,
            log_limit=_LOG_LIMIT,
            replaceable=False,
            restarts=0,
            workplace=str(folder.path / "workplace"),
            peers_file=os.devnull,
        )


def remove_old_repairs(root: Path, before: float) -> None:
    """A node's latest stays, as its folder is what keeps it from being run twice."""
    for node in root.glob("*/"):
        for folder in sorted(node.glob("*Z"))[:-1]:
            with suppress(OSError):
                if folder.stat().st_mtime < before and not is_supervised(RunFolder(folder)):
                    shutil.rmtree(folder)


def _follow(folder: RunFolder, deadline: float, abandoned: threading.Event) -> Result | None:
    run = Supervised(folder)
    while True:
        run.connect()
        if run.descriptor is None:
            run.settle()
        elif time.time() > deadline:
            run.stop(StopCause.ORDERED)
        run.disconnect()
        if run.result or abandoned.wait(_POLL):
            return run.result


def _last_output(folder: RunFolder) -> bytes:
    with suppress(OSError), folder.log.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - KEPT_OUTPUT))
        return log.read()
    return b""
