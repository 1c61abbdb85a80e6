"""Real processes under a real LocalExecutor, with everything ended afterwards."""

import itertools
import sys
import textwrap
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from signal import Signals

import psutil

from rota._executors.base import Ended, Launch, Rank, RanksLost, Report
from rota._executors.local import LocalExecutor
from rota._model.jobs import Member

PATIENCE = 60.0
PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin"


def python(source: str) -> tuple[str, ...]:
    return (sys.executable, "-c", textwrap.dedent(source))


def bash(script: str) -> tuple[str, ...]:
    return ("bash", "-c", script)


def until(condition: Callable[[], object]) -> None:
    """It looks less often as it waits, as each look takes time from what it waits for."""
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        assert waited < PATIENCE, "the condition never came true"
        time.sleep(min(0.005 + waited / 20, 0.1))


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def name_of(process: psutil.Process) -> str:
    """Empty once it has gone."""
    with suppress(psutil.NoSuchProcess):
        return process.name()
    return ""


class Runs:
    """Jobs here have one attempt each, and rank n runs on node `n<n>`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "runs"
        self.reports: list[Ended] = []
        self.losses: list[RanksLost] = []
        self._reported = threading.Condition()
        self._ids = itertools.count(1)
        self.start_executor()

    def __enter__(self) -> "Runs":
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.close()
        while left := self.processes():
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for supervisor in self._supervisors():
            until(lambda supervisor=supervisor: not is_running(supervisor))

    def start_executor(self, **options: object) -> None:
        self.executor = LocalExecutor(self.root, **{"emulated": True} | options)
        self.executor.start(self._on_ended)

    def restart(self, **options: object) -> None:
        self.executor.close()
        self.start_executor(**options)

    def describe(self, *ranks: tuple[str, ...] | Rank, **options: object) -> Launch:
        defaults = {
            "job": next(self._ids),
            "attempt": 1,
            "folder": str(self.folder),
            "environment": {"PATH": PATH},
            "stop_signal": Signals.SIGTERM,
            "grace": 2 * PATIENCE,  # a test that needlessly waits it out fails
            "protected_until": 0.0,
        }
        members = tuple(
            rank if isinstance(rank, Rank) else Rank(Member(f"n{index}", ()), rank) for index, rank in enumerate(ranks)
        )
        return Launch(ranks=members, **defaults | options)

    def launch(self, *ranks: tuple[str, ...] | Rank, **options: object) -> int:
        launch = self.describe(*ranks, **options)
        self.executor.launch(launch)
        return launch.job

    def launch_until_ready(self, *ranks: tuple[str, ...] | Rank, **options: object) -> int:
        """Launch, and wait for every rank to print 'ready'."""
        job = self.launch(*ranks, **options)
        for rank in range(len(ranks)):
            self.wait_for_output(job, "ready\n", rank)
        return job

    def run(self, *ranks: tuple[str, ...] | Rank, **options: object) -> Ended:
        return self.wait(self.launch(*ranks, **options))

    def stop(self, job: int) -> Ended:
        self.executor.stop(job, 1)
        return self.wait(job)

    def wait(self, job: int) -> Ended:
        with self._reported:
            ended = self._reported.wait_for(lambda: self.report(job), PATIENCE)
        assert ended, f"job {job} did not end; its log ends: {self.log(job)[-2000:]}"
        return ended

    def report(self, job: int) -> Ended | None:
        return next((ended for ended in self.reports if ended.job == job), None)

    def log(self, job: int, rank: int = 0) -> str:
        return self.executor.read_log(job, 1, rank).decode()

    def wait_for_output(self, job: int, text: str, rank: int = 0) -> None:
        until(lambda: text in self.log(job, rank) or self.report(job))
        assert text in self.log(job, rank)

    def run_folder(self, job: int, rank: int = 0) -> Path:
        return self.root / f"{job}.1" / str(rank)

    def processes(self) -> list[psutil.Process]:
        """The processes of this test's jobs, which all work in its private folder."""
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.folder)]

    def supervisor(self, job: int, rank: int = 0) -> psutil.Process:
        [supervisor] = self._supervisors(self.run_folder(job, rank))
        return supervisor

    def _supervisors(self, under: Path | None = None) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                log = Path(f"/proc/{process.pid}/fd/2").readlink()
                if log.is_relative_to(under or self.root) and process.name() == "rota-supervisor":
                    found.append(process)
        return found

    def _on_ended(self, report: Report) -> None:
        with self._reported:
            (self.reports if isinstance(report, Ended) else self.losses).append(report)
            self._reported.notify_all()
