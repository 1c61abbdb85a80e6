"""The root's side of a Ray cluster."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rota._ensemble.remote.variables import for_other_nodes
from rota._ensemble.remote.wire import MAIL, SocketMail, opened
from rota._ensemble.site import ManagerDied, NodeLost, SiteNode
from rota._errors import InputError, RotaError
from rota._ray import addresses, plans
from rota._ray.processes import NO_OUTSIDE_CONTACT, endpoint, knock

_KNOCK_SECONDS = 10.0
_CLOSE_SECONDS = 30.0
_SETTINGS = {
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, a driver would send its folder to every node
    "RAY_AUTH_MODE": "token",
}


class RaySite(SocketMail):
    """Its Ray driver is a process of its own, because Ray ends a driver whose head is gone."""

    def __init__(self, address: str, workers: int | None) -> None:
        plans.installed_ray()
        host, port = addresses.parse_head(address)
        self._head = endpoint(host, port)
        if error := knock(host, port, _KNOCK_SECONDS):
            raise InputError(f"No Ray head answers at {self._head}: {error.strerror or error}.")
        self._folder = Path(tempfile.mkdtemp(prefix="rota-ensemble-", dir=os.environ.get("ROTA_SCRATCH")))
        self._losses: list[ManagerDied | NodeLost] = []
        self._variables = for_other_nodes(os.environ)
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        switches = {name: value for name, value in NO_OUTSIDE_CONTACT.items() if name not in _SETTINGS}
        with theirs, (self._folder / "driver.log").open("wb") as log:
            self._driver = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.driver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=_SETTINGS | os.environ | switches | _token_path(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the root
            )
        try:
            self._nodes = self._connect(host, port, workers)
        except BaseException:
            self.close()
            raise

    def _connect(self, host: str, port: int, workers: int | None) -> list[SiteNode]:
        self.put(host, port, workers, os.getpid())
        try:
            answer: list[SiteNode] | str = self.first_frame()[0]
        except EOFError:
            raise RotaError(f"Cannot connect to the Ray cluster at {self._head}: {self._last_words()}") from None
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    def nodes(self) -> Sequence[SiteNode]:
        return self._nodes

    def start(self, name: str, node: str, spec: Any) -> None:
        self.put("start", name, node, pickle.dumps(spec), self._variables)

    def receive(self) -> list[Any]:
        try:
            frames = self.take()
        except EOFError:
            raise RotaError(
                f"The connection to the Ray cluster at {self._head} is lost: {self._last_words()}"
            ) from None
        self._losses += [frame[1] for frame in frames if frame[0] != MAIL]
        return opened(frames)

    def losses(self) -> Sequence[ManagerDied | NodeLost]:
        found, self._losses = self._losses, []
        return found

    def close(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)  # also for copies that the user's forks hold
        self._link.close()
        try:
            self._driver.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            self._driver.kill()  # and Ray ends the actors that it owned
            self._driver.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _last_words(self) -> str:
        lines = []
        with suppress(OSError):
            lines = (self._folder / "driver.log").read_text(errors="replace").strip().splitlines()
        if lines and "Failed to connect to GCS" not in lines[-1]:
            return lines[-1][:500]
        return "its head, or its node on this machine, has ended."


def _token_path() -> dict[str, str]:
    """The driver works in another folder."""
    path = os.environ.get("RAY_AUTH_TOKEN_PATH")
    return {"RAY_AUTH_TOKEN_PATH": str(Path(path).absolute())} if path else {}
