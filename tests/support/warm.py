"""Starts `rota` and its server by forking a parent that has done their imports, which are most of their start.

Each is still a process of its own, with its own arguments, folder, environment, streams, network, signals and exit.
It differs from a cold start in three ways: /proc shows its parent's command line and environment, it shares that
parent's hash seed, and the caller is not its parent. ROTA_TEST_COLD=1 turns all this off.
"""

import atexit
import inspect
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROTA = [str(Path(sys.executable).with_name("rota"))]
PROGRAMS = {"command": ROTA, "server": [sys.executable, "-m", "rota._server"]}

# These are read as Python starts or as modules load, so other values than the parent's need a cold start.
_READ_AT_START = ("LANG", "LC_", "LD_", "OTEL_", "PYTHON", "ROTA_RUN_DIR")
_CHECKOUT = Path(__file__).parents[2]
_SIGNATURE = inspect.signature(subprocess.Popen._execute_child)


class Parents:
    """Where they listen, and what they were started with."""

    folder: Path | None = None
    variables: dict[str, str] | None = None

    @classmethod
    def start(cls) -> None:
        """Once, and outside any test's network namespace. They end with this process."""
        if cls.folder or os.environ.get("ROTA_TEST_COLD"):
            return
        cls.folder, cls.variables = Path(tempfile.mkdtemp(prefix="rota-warm-", dir="/tmp")), read_at_start(os.environ)
        atexit.register(shutil.rmtree, cls.folder, ignore_errors=True)
        lifeline, _never_closed = os.pipe()
        for kind in PROGRAMS:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(cls.folder / kind))
                listener.listen()
                command = [sys.executable, "-m", "tests.support.warm_parent", kind, str(listener.fileno())]
                # Python sets its streams up for what they are at its start, so these are pipes, as its children's are.
                streams = {"stdin": lifeline, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
                with subprocess.Popen(command, cwd=_CHECKOUT, pass_fds=[listener.fileno()], **streams) as starter:
                    starter.wait()
        os.close(lifeline)


def read_at_start(environment) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class Popen(subprocess.Popen):
    """Forks the programs that have a warm parent, and starts any other as usual.

    A forked one heeds SIGINT and SIGHUP, and runs no `preexec_fn`.
    """

    forked = False

    def _execute_child(self, *given) -> None:
        call = _SIGNATURE.bind(self, *given).arguments
        words, environment = list(map(os.fsdecode, call["args"])), call["env"] or os.environ
        kind = next((kind for kind, program in PROGRAMS.items() if words[: len(program)] == program), None)
        if kind and read_at_start(environment) == Parents.variables:
            request = {
                "arguments": words[len(PROGRAMS[kind]) :],
                "folder": os.fsdecode(Path(call["cwd"] or "").absolute()),
                "environment": {name: os.fsdecode(value) for name, value in environment.items()},
                "new_session": call["start_new_session"],
            }
            ends = [call[name] for name in ("p2cread", "c2pwrite", "errwrite")]
            self._fork(kind, request, [own if end == -1 else end for own, end in enumerate(ends)])
        if self.forked:
            self._close_pipe_fds(*(call[name] for name in list(inspect.signature(self._close_pipe_fds).parameters)))
        else:
            super()._execute_child(*given)

    def _fork(self, kind: str, request: dict, streams: list[int]) -> None:
        self._parent = socket.socket(socket.AF_UNIX)
        network = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            self._parent.connect(str(Parents.folder / kind))
            socket.send_fds(self._parent, [b"\n"], [*streams, network])
            self._parent.sendall(json.dumps(request).encode() + b"\n")
            self.pid, self.forked = self._receive_number(), True
        except ConnectionError:  # the parent failed to import something, and a cold start will show what
            self._parent.close()
        finally:
            os.close(network)

    def _receive_number(self) -> int:
        if not (number := self._parent.recv(4, socket.MSG_WAITALL)):
            raise ConnectionError("The warm parent has gone.")
        return int.from_bytes(number, signed=True)

    def _collect(self, seconds: float | None) -> int | None:
        if self.returncode is None:
            watch = select.poll()
            watch.register(self._parent, select.POLLIN)
            if watch.poll(None if seconds is None else 1000 * max(seconds, 0)):
                with self._parent:
                    self.returncode = self._receive_number()
        return self.returncode

    def poll(self) -> int | None:
        return self._collect(0) if self.forked else super().poll()

    def wait(self, timeout: float | None = None) -> int:
        if not self.forked:
            return super().wait(timeout)
        if (status := self._collect(timeout)) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return status
