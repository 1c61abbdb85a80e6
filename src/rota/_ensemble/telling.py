"""Lets the dashboard follow an ensemble. Nothing here may hold it up or make it fail.

In a job, a report is left where the job's node reads it, so the job needs no token. Anywhere else, reports go to the
user's own server, and only if asked for.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from rota._ensemble.journal.report import Progress
from rota._ensemble.pace import Pace
from rota._errors import RotaError

_EVERY = 1.0  # seconds
_BETWEEN_POSTS = 2.0
_LAST_POST_PATIENCE = 5.0
_SLOTS = 16  # as many as a node reads
_LONGEST_NAME = 100

Report = dict[str, Any]  # the fields of an EnsembleReport, whose module is slow to load


class _Outlet(Protocol):
    def put(self, report: Report) -> None: ...

    def close(self) -> None: ...


class Teller:
    def __init__(self, outlet: _Outlet, name: str, nodes: int) -> None:
        self._outlet = outlet
        name = "".join(filter(str.isprintable, name))[:_LONGEST_NAME] or "ensemble"
        self._fixed = {"format": 1, "key": os.urandom(6).hex(), "name": name, "nodes": nodes}
        self._began = self._next = time.monotonic()
        self._pace = Pace(self._began)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def tell(self, state: str, progress: Progress, running: int, total: int | None) -> None:
        now, ran = time.monotonic(), progress.succeeded + progress.failed - progress.replayed
        self._next, elapsed = now + _EVERY, now - self._began
        rate = self._pace.rate(now, ran) if state == "running" else ran / elapsed if ran and elapsed else None
        counts = {name: getattr(progress, name) for name in ("succeeded", "failed", "replayed", "cores")}
        times = {"at": time.time(), "elapsed": elapsed, "rate": rate}
        self._outlet.put(self._fixed | counts | times | {"state": state, "running": running, "total": total})
        if state != "running":
            self._outlet.close()


def teller_for(name: str, nodes: int, *, asked: bool) -> Teller | None:
    if folder := os.environ.get("ROTA_RUN_DIR"):
        return Teller(_ToRunFolder(Path(folder)), name, nodes)
    return Teller(_ToServer(), name, nodes) if asked else None


class _ToRunFolder:
    """The report is a symbolic link's target: see _supervisor/monitoring/progress.py."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own: Path | None = None

    def put(self, report: Report) -> None:
        text = json.dumps(report, separators=(",", ":"))
        with suppress(OSError):
            if self._own is None:
                self._own = self._claim(text)
            if self._own:
                draft = self._folder / f"ensemble-{report['key']}.draft"
                draft.symlink_to(text)
                draft.replace(self._own)

    def close(self) -> None:
        pass

    def _claim(self, text: str) -> Path | None:
        """The first free slot, or else one whose ensemble has ended."""
        slots = [self._folder / f"ensemble-{slot}" for slot in range(_SLOTS)]
        for slot in slots:
            with suppress(FileExistsError):
                slot.symlink_to(text)
                return slot
        ended = [slot for slot in slots if '"state":"running"' not in str(slot.readlink())]
        return min(ended, key=lambda slot: slot.lstat().st_mtime_ns, default=None)


class _ToServer:
    """Posts the latest report from a thread of its own."""

    def __init__(self) -> None:
        self._latest: Report = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rota-report", daemon=True)

    def put(self, report: Report) -> None:
        first, self._latest = not self._latest, report
        if first:
            self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_LAST_POST_PATIENCE)
        if self._thread.is_alive():
            print("rota: The server was too slow to take the ensemble's last report.", file=sys.stderr)

    def _run(self) -> None:
        from rota._client.ensembles import EnsemblesClient

        warned = last = False
        with EnsemblesClient() as client:
            while not last:
                last = (report := self._latest)["state"] != "running"
                try:
                    client.report_ensemble(report)
                except RotaError as error:
                    if not warned:
                        print(
                            f"rota: The ensemble goes on, but the dashboard cannot be told of it. {error}",
                            file=sys.stderr,
                        )
                    warned = True
                self._closing.wait(_BETWEEN_POSTS)
