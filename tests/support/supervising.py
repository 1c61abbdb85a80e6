"""What the supervisor's tests share: a look at its records, and a visitor at its door."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from rota._supervisor.inside import door, frames
from rota._supervisor.inside.frames import Kind
from rota._supervisor.records import RunFolder
from rota._supervisor.system import accounts
from tests.support.runs import PATIENCE, Runs

# The tests' own Python may be out of other accounts' reach.
AS_NOBODY = {"account": "nobody", "folder": "/", "environment": {"PATH": "/usr/bin:/bin"}}

needs_accounts = pytest.mark.skipif(
    not accounts.can_switch() or any(map(accounts.why_not, ["nobody", "daemon"])),
    reason="running jobs as other accounts needs root, and the accounts nobody and daemon",
)


def folder_of(runs: Runs, job: int, rank: int = 0) -> RunFolder:
    return RunFolder(runs.run_folder(job, rank))


def workplace_of(runs: Runs, job: int, rank: int = 0) -> Path:
    start = folder_of(runs, job, rank).read_start()
    assert start
    return Path(start.workplace)


@contextmanager
def public_folder() -> Iterator[Path]:
    """One that other accounts can enter, unlike pytest's."""
    folder = Path(tempfile.mkdtemp(dir="/tmp")).resolve()
    try:
        folder.chmod(0o755)
        yield folder
    finally:
        shutil.rmtree(folder)


class Visitor:
    def __init__(self, folder: RunFolder, first: bytes) -> None:
        self.socket = door.connect(folder)
        self.socket.settimeout(PATIENCE)
        self.socket.sendall(first)
        self._reader = frames.Reader()

    @classmethod
    def running(cls, folder: RunFolder, script: str) -> "Visitor":
        return cls(folder, frames.request("exec", command=["sh", "-c", script]))

    def next(self) -> tuple[int, bytes] | None:
        """None once the door has closed."""
        while not (received := self._reader.next()):
            if not (data := self.socket.recv(1 << 20)):
                return None
            self._reader.feed(data)
        return received

    def first_output(self) -> bytes:
        assert self.next() == (Kind.ACCEPTED, b"")
        kind, content = self.next()
        assert kind == Kind.OUTPUT
        return content

    def rest(self) -> dict[int, bytes]:
        """All that is still to come, by kind."""
        content_by_kind: dict[int, bytes] = {}
        with self.socket:
            for kind, content in iter(self.next, None):
                content_by_kind[kind] = content_by_kind.get(kind, b"") + content
        return content_by_kind
