"""The parent of warm.py's processes. It sends each caller a child's id, and later its exit status."""

import ctypes
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tests.support import warm

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def load_command() -> None:
    """What most commands use. The rest is left for the child to import, as a cold start would."""
    sys.modules["httpx._main"] = None  # as the command does
    commands = import_module("rota._cli.commands")
    for name in commands.COMMANDS:
        commands.app_for(name)
    import_module("pydantic").TypeAdapter(int)  # Typer checks values with it, and it loads its parts at first use
    for name in ("rota._api", "rota._cli.jobs", "rota._client", "rota._files"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            import_module(module.name)
    for name in ("encodings.idna", "httpcore", "httpx", "rota._simulator.output", "rota._server.process.listening"):
        import_module(name)


def load_server() -> None:
    """Exactly what a server imports before it reads its request."""
    import_module("rota._server.__main__")


def serve(listener: socket.socket) -> tuple[dict, list[int]]:
    """Returns only in a child, with its request and its descriptors."""
    callers: dict[int, tuple[int, socket.socket]] = {}  # by a descriptor that is readable once the child has ended
    while True:
        for ready in select.select([sys.stdin, listener, *callers], [], [])[0]:
            if ready is sys.stdin:
                os._exit(0)
            elif ready is listener:
                caller = listener.accept()[0]
                descriptors = socket.recv_fds(caller, 1, 4)[1]
                with caller.makefile("rb") as stream:
                    line = stream.readline()
                if not (pid := os.fork()):
                    for each in (listener, caller, *(other for _, other in callers.values())):
                        each.close()
                    close_all(callers)
                    return json.loads(line), descriptors
                close_all(descriptors)
                callers[os.pidfd_open(pid)] = pid, caller
                send_number(caller, pid)
            else:
                pid, caller = callers.pop(ready)
                with caller:
                    send_number(caller, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os.close(ready)


def send_number(caller: socket.socket, number: int) -> None:
    with suppress(ConnectionError):  # a caller may have been killed
        caller.sendall(number.to_bytes(4, signed=True))


def close_all(descriptors) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def become(request: dict, descriptors: list[int]) -> None:
    *streams, network = descriptors
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    is_elsewhere = not os.path.samestat(os.fstat(network), Path("/proc/self/ns/net").stat())
    if is_elsewhere and _libc.setns(network, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the caller's network")
    close_all(descriptors)
    if request["new_session"]:
        os.setsid()
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    time.tzset()
    tempfile.tempdir = None
    sys.argv[1:] = request["arguments"]


def main(kind: str, descriptor: str) -> None:
    if os.fork():  # so that a test which looks at its own descendants finds none of these
        os._exit(0)
    del sys.path[0]  # the checkout, which was needed only to find this module
    os.chdir("/")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    listener = socket.socket(fileno=int(descriptor))
    warm.Parents.folder, warm.Parents.variables = Path(listener.getsockname()).parent, warm.read_at_start(os.environ)
    (load_server if kind == "server" else load_command)()
    gc.freeze()  # or each child's collector would copy every page
    become(*serve(listener))
    if kind == "server":
        import_module("rota._server.__main__").main()
    else:
        subprocess.Popen = warm.Popen  # for the server that it may start
        sys.argv[0] = warm.ROTA[0]
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
