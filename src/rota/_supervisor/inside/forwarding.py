"""The job's end of `rota forward`: connects, as the job's account, to a port on which the job itself listens."""

import _socket
import os
from contextlib import suppress
from functools import partial

from rota._supervisor.command import Surroundings
from rota._supervisor.inside.frames import NUMBER, Kind
from rota._supervisor.inside.link import Link
from rota._supervisor.inside.tunnel import MOST_CONNECTIONS, Stream, Tunnel
from rota._supervisor.records import FOLDER_VARIABLE
from rota._supervisor.system import ports, reaping
from rota._supervisor.system.processes import ProcessTable


class Forwarder:
    def __init__(self, connection: int, port: int, surroundings: Surroundings) -> None:
        surroundings.join_groups()  # what it buffers is the job's to pay for
        if surroundings.account:
            surroundings.account.assume()
            reaping.die_with_parent()  # a change of account undoes that
        self._spec = surroundings.spec
        self._port = port
        self._link = Link(connection)
        self._tunnel = Tunnel(self._link, self._on_frame)
        self._known: set[int] = set()  # the inodes of listeners found to be the job's

    def serve(self) -> None:
        self._link.send(Kind.ACCEPTED)
        try:
            while not self._link.ended:
                self._tunnel.serve((), 3600)
        finally:
            self._tunnel.close()

    def _on_frame(self, kind: int, content: bytes) -> None:
        if kind == Kind.OPEN:
            (number,) = NUMBER.unpack(content)
            try:
                # The client may learn of a connection's end before this end has written the last of it.
                if number in self._tunnel.streams or len(self._tunnel.streams) >= 2 * MOST_CONNECTIONS:
                    raise OSError("Too many connections are open.")
                self._tunnel.add(number, self._connect())
            except OSError as error:
                self._tunnel.refuse(number, str(error))

    def _connect(self) -> Stream:
        listeners = ports.listeners(self._port)
        if not listeners:
            raise OSError(f"Nothing in the job listens on port {self._port} yet.")
        if not (own := [each for each in listeners if self._is_jobs(each)]):
            raise OSError(f"What listens on port {self._port} of {self._spec.node} is not part of the job.")
        for listener in own:
            for host in _hosts(listener, alone=len(own) == len(listeners)):
                with suppress(OSError):
                    socket = _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET)
                    socket.setblocking(False)
                    socket.bind((host, 0))  # fails unless the address is this machine's, which a listener's need not be
                    socket.connect_ex((host, self._port))
                    return Stream(socket, check=partial(self._check, socket, listener))
        raise OSError(f"The job listens on port {self._port}, but at no address that its node can reach.")

    def _check(self, socket: _socket.socket, listener: ports.Socket) -> None:
        """Before a byte is passed: had the listener gone meanwhile, another program might have taken its port."""
        if error := socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
            raise OSError(f"The job did not answer on port {self._port}: {os.strerror(error)}.")
        # One that takes a single connection and stops listening leaves the port to nobody.
        now, other_end = ports.listeners(self._port), (socket.getpeername()[:2], socket.getsockname()[:2])
        if listener not in now and (now or ports.owner(*other_end) != os.geteuid()):
            raise OSError(f"The job stopped listening on port {self._port}.")

    def _is_jobs(self, listener: ports.Socket) -> bool:
        if listener.inode not in self._known and listener.uid == os.geteuid():
            table = ProcessTable()
            # The processes in a Docker container are not the supervisor's descendants.
            marked = (each for each in table.all if each.has_variable(FOLDER_VARIABLE, self._spec.folder))
            if any(_holds(each.pid, listener.inode) for each in {*table.descendants([os.getppid()]), *marked}):
                self._known.add(listener.inode)
        return listener.inode in self._known


def _hosts(listener: ports.Socket, *, alone: bool) -> list[str]:
    """A listener on every IPv6 address usually takes IPv4 too, unless another program has that."""
    host = listener.local[0]
    return {"0.0.0.0": ["127.0.0.1"], "::": ["::1", *["127.0.0.1"] * alone]}.get(host, [host])


def _holds(pid: int, inode: int) -> bool:
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                if os.readlink(entry.path) == f"socket:[{inode}]":  # noqa: PTH115
                    return True
    return False
