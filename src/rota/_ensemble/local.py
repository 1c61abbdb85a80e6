"""A tree of managers' processes on this machine, over emulated nodes.

Each manager listens on a Unix socket in a folder that only this user can enter, and is written to directly, as an
actor would be. The root makes the sockets and keeps them open, so mail to a dead manager waits for its replacement.
"""

import os
import pickle
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from typing import Any

from rota._ensemble.frames import framed, take_whole
from rota._ensemble.host import serve
from rota._ensemble.site import ManagerDied, SiteNode
from rota._ensemble.tree.shape import ROOT
from rota._ensemble.work.node import this_node
from rota._ensemble.work.processes import how_it_ended

_READ_BYTES = 1 << 18
_EXIT_PATIENCE = 5.0  # seconds
_MANAGER_MAIN = "import sys; sys.path.insert(0, sys.argv[1]); from rota._ensemble.local import main; main()"


class _Post(ABC):
    """Mail between processes. Nothing here waits, so two managers that write to each other cannot deadlock."""

    def __init__(self, folder: str, listener: socket.socket) -> None:
        self._listener = listener
        self._folder = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        self._epoll = select.epoll()
        self._incoming: dict[int, tuple[socket.socket, bytearray]] = {}
        self._outgoing: dict[str, tuple[socket.socket, deque[memoryview]]] = {}
        self._blocked: dict[int, str] = {}
        listener.setblocking(False)
        self._epoll.register(listener, select.EPOLLIN)

    def fileno(self) -> int:
        return self._epoll.fileno()

    def send(self, to: str, message: Any) -> None:
        if to not in self._outgoing:
            link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            if link.connect_ex(_address(self._folder, to)):
                link.close()
                return
            self._outgoing[to] = (link, deque())
        self._outgoing[to][1].append(memoryview(framed(message)))
        self._flush(to)

    def receive(self) -> list[Any]:
        letters = []
        for descriptor, _ in self._epoll.poll(0):
            if descriptor in self._incoming:
                letters += self._read(descriptor)
            elif descriptor in self._blocked:
                self._flush(self._blocked[descriptor])
            elif descriptor == self._listener.fileno():
                self._accept()
            else:
                self._lifeline_ended(descriptor)
        return letters

    def close(self) -> None:
        for link, _ in (*self._incoming.values(), *self._outgoing.values()):
            link.close()
        self._listener.close()
        self._epoll.close()
        os.close(self._folder)

    @abstractmethod
    def _lifeline_ended(self, descriptor: int) -> None:
        """The process at its other end has gone."""

    def _accept(self) -> None:
        with suppress(BlockingIOError):
            link, _ = self._listener.accept()
            link.setblocking(False)
            self._incoming[link.fileno()] = (link, bytearray())
            self._epoll.register(link, select.EPOLLIN)

    def _read(self, descriptor: int) -> list[Any]:
        link, unread = self._incoming[descriptor]
        try:
            chunk = link.recv(_READ_BYTES)
        except OSError:
            chunk = b""
        if not chunk:
            del self._incoming[descriptor]
            self._epoll.unregister(link)
            link.close()
            return []
        unread += chunk
        return take_whole(unread)

    def _flush(self, to: str) -> None:
        link, unsent = self._outgoing[to]
        if self._blocked.pop(link.fileno(), None):
            self._epoll.unregister(link)
        try:
            while unsent:
                unsent[0] = unsent[0][link.send(unsent[0], socket.MSG_NOSIGNAL) :]
                if not unsent[0]:
                    unsent.popleft()
        except BlockingIOError:
            self._blocked[link.fileno()] = to
            self._epoll.register(link, select.EPOLLOUT)
        except OSError:  # it has died. The managers send again what matters
            del self._outgoing[to]
            link.close()


class LocalSite(_Post):
    """A socket pair joins the root to each manager, and its closing tells either of the other's death."""

    def __init__(self, nodes: int, workers: int | None) -> None:
        here = this_node()
        cores = workers or max(1, len(here.cores) // nodes)
        self._nodes = [SiteNode(f"node-{at}", "127.0.0.1", cores, here.gpus[at::nodes]) for at in range(nodes)]
        self._path = tempfile.mkdtemp(prefix="rota-ensemble-")
        super().__init__(self._path, _listen(self._path, ROOT))
        self._listeners: dict[str, socket.socket] = {}
        self._managers: dict[int, tuple[str, socket.socket, subprocess.Popen[bytes]]] = {}
        self._losses: list[ManagerDied] = []

    def nodes(self) -> list[SiteNode]:
        return self._nodes

    def start(self, name: str, node: str, spec: Any) -> None:
        if name not in self._listeners:
            self._listeners[name] = _listen(self._path, name)
        lifeline, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile(dir=self._path) as orders:
            descriptors = (theirs.fileno(), self._listeners[name].fileno())
            pickle.dump((self._path, descriptors, spec), orders)
            orders.seek(0)
            package_folder = __file__.rsplit("/", __name__.count(".") + 1)[0]
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MANAGER_MAIN, package_folder, name],
                stdin=orders,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the root
            )
        self._managers[lifeline.fileno()] = (name, lifeline, process)
        self._epoll.register(lifeline, select.EPOLLIN)

    def losses(self) -> list[ManagerDied]:
        losses, self._losses = self._losses, []
        return losses

    def close(self) -> None:
        for _, lifeline, _ in self._managers.values():
            with suppress(OSError), lifeline:
                lifeline.shutdown(socket.SHUT_RDWR)  # a child that the program forked may have it open too
        for _, _, process in self._managers.values():
            _reap(process)
        for listener in self._listeners.values():
            listener.close()
        super().close()
        shutil.rmtree(self._path, ignore_errors=True)

    def _lifeline_ended(self, descriptor: int) -> None:
        name, lifeline, process = self._managers.pop(descriptor)
        self._epoll.unregister(lifeline)
        lifeline.close()
        self._losses.append(ManagerDied(name, f"it {how_it_ended(_reap(process))}"))


class _ManagersPost(_Post):
    def __init__(self, folder: str, lifeline: int, listener: int) -> None:
        for descriptor in (lifeline, listener):
            os.set_inheritable(descriptor, False)
        super().__init__(folder, socket.socket(fileno=listener))
        self._epoll.register(lifeline, select.EPOLLIN)

    def _lifeline_ended(self, descriptor: int) -> None:
        raise EOFError


def _address(folder: int, name: str) -> str:
    return f"/proc/self/fd/{folder}/{name}"  # a socket's path is limited to 107 bytes, and TMPDIR's is not


def _listen(path: str, name: str) -> socket.socket:
    folder = os.open(path, os.O_PATH | os.O_DIRECTORY)
    try:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(_address(folder, name))
    finally:
        os.close(folder)
    listener.listen(socket.SOMAXCONN)
    return listener


def _reap(process: "subprocess.Popen[bytes]") -> int:
    try:
        return process.wait(_EXIT_PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def main() -> None:
    if stop_signal := getattr(signal, os.environ.get("ROTA_STOP_SIGNAL", ""), None):
        signal.signal(stop_signal, lambda *_: None)  # the root decides when to stop
    folder, (lifeline, listener), spec = pickle.load(sys.stdin.buffer)
    with suppress(FileNotFoundError):  # the root has gone already
        serve(spec, _ManagersPost(folder, lifeline, listener))
    shutil.rmtree(folder, ignore_errors=True)  # the root may have been killed
