"""Where a machine keeps its attempts: `<job>.<attempt>/<rank>/` is one supervisor's folder."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rota._disk import open_private, try_lock
from rota._errors import RotaError
from rota._supervisor.records import RunFolder, Start, read_small

_LOCK_PATIENCE = 10.0
_HIGHEST = "highest-job"  # a file that spares a starting server from listing every folder


class AttemptFolder:
    def __init__(self, root: Path, job: int, attempt: int) -> None:
        self._job = job
        self._path = root / f"{job}.{attempt}"

    @property
    def peers_file(self) -> Path:
        return self._path / "peers.json"

    @property
    def plan_file(self) -> Path:
        """On a node of many."""
        return self._path / "plan.json"

    @property
    def _withdrawn(self) -> Path:
        return self._path / "withdrawn"

    def rank(self, rank: int) -> RunFolder:
        return RunFolder(self._path / str(rank))

    def runs(self) -> dict[int, RunFolder]:
        """By rank, in order. A node of many has only its own."""
        with suppress(FileNotFoundError, NotADirectoryError):
            ranks = sorted(int(path.name) for path in self._path.iterdir() if path.name.isdecimal())
            return {rank: self.rank(rank) for rank in ranks}
        return {}

    def make(self) -> None:
        if not self._path.is_dir():
            self._path.mkdir(0o700, exist_ok=True)
            _note_job(self._path.parent, self._job)

    def create(self, rank: int) -> RunFolder:
        self.make()
        run = self.rank(rank)
        run.path.mkdir(0o700, exist_ok=True)
        return run

    def set_aside(self) -> None:
        """Free the name for an attempt of another job that has the same id."""
        self._path.rename(self._path.with_name(f"earlier-{time.time_ns()}-{self._path.name}"))

    def was_launched(self) -> bool:
        """Ranks are prepared in order, and none runs before all have a start record."""
        return self.rank(0).has_started()

    def starts(self) -> list[Start]:
        return starts_of(self.runs().values())

    def withdraw(self) -> None:
        """Mark an attempt that was reported ended without having run, so that no late launch starts it."""
        with suppress(OSError):
            self.make()
            self._withdrawn.touch(0o600)

    def is_withdrawn(self) -> bool:
        return self._withdrawn.exists()


def starts_of(runs: Iterable[RunFolder]) -> list[Start]:
    """Every rank's start record, or none if any is missing."""
    starts = [run.read_start() for run in runs]
    return [start for start in starts if start] if all(starts) else []


def highest_job_in(root: Path) -> int:
    """0 if no attempt has ever had a folder there."""
    return _noted_job(root) or max((job for job, _ in attempts_in(root)), default=0)


def _noted_job(root: Path) -> int:
    with suppress(OSError, ValueError):
        return int(read_small(root / _HIGHEST))
    return 0


def _note_job(root: Path, job: int) -> None:
    """In place, so that a full disk does not stop it."""
    if job > (noted := _noted_job(root)):
        highest = job if noted else max(job, highest_job_in(root))
        with suppress(OSError), os.fdopen(open_private(root / _HIGHEST, os.O_WRONLY | os.O_CREAT), "wb", 0) as file:
            file.write(b"%20d\n" % highest)


def attempts_in(root: Path) -> list[tuple[int, int]]:
    """The job and attempt of each folder there."""
    names = (path.name.partition(".") for path in root.glob("*.*"))
    return sorted((int(job), int(attempt)) for job, _, attempt in names if job.isdecimal() and attempt.isdecimal())


def lock_root(root: Path) -> int:
    """Claim the folder, waiting for a dead server's launcher to finish. Closing the result gives it up."""
    root.mkdir(0o700, parents=True, exist_ok=True)
    root.chmod(0o700)
    descriptor = open_private(root / "lock", os.O_RDWR | os.O_CREAT)
    if not try_lock(descriptor, fcntl.LOCK_EX, _LOCK_PATIENCE):
        os.close(descriptor)
        raise RotaError(f"Another Rota server is running jobs from {root}.")
    return descriptor
