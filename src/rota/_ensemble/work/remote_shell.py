"""Stands in for ssh between the nodes of one MPI task, so that a launcher can start its daemons on them.

Each node but the first runs `serve`, for as long as the task lasts, and the launcher runs `call`. Only the task's
own processes hold its key. Both ends work out the port from it, and each proves to the other that it has it.
"""

import contextlib
import hmac
import os
import socket
import subprocess
import sys
import threading
import time

KEY_VARIABLE = "ROTA_MPI_KEY"

_PORTS = range(20000, 32000)  # above Ray's workers' ports, and below those that Linux picks by itself
_PORTS_TRIED = 4
_PATIENCE = 60.0  # seconds for the other node's helper to start
_REPLY_PATIENCE = 5.0
_DIGEST = 32
_LONGEST_COMMAND = 1024 * 1024
_UNREACHABLE = 255  # as ssh exits


def serve() -> None:
    address = sys.argv[1]
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for port in _ports(address):
        with contextlib.suppress(OSError):
            listener = socket.create_server((address, port), family=family)
            break
    else:
        sys.exit(f"rota: cannot listen on {address} for the MPI launcher")
    while True:
        threading.Thread(target=_attend, args=(listener.accept()[0],), daemon=True).start()


def call() -> None:
    """As `rsh [OPTION...] HOST COMMAND...`."""
    words = sys.argv[1:]
    while words and words[0].startswith("-"):
        del words[0]
    attempt = int(os.environ["ROTA_TASK_ATTEMPT"])  # the one thing about the task that a helper does not know
    command = os.fsencode(f"export ROTA_TASK_ATTEMPT={attempt}; {' '.join(words[1:])}")
    connection, challenge = _reach(words[0])
    connection.sendall(_sign(b"command", challenge, command) + command)
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(None)
    last = b""  # the very last byte is the exit status
    while data := connection.recv(65536):
        sys.stdout.buffer.write(last + data[:-1])
        last = data[-1:]
    sys.exit(last[0] if last else _UNREACHABLE)


def _attend(connection: socket.socket) -> None:
    with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
        connection.settimeout(_REPLY_PATIENCE)
        challenge = os.urandom(_DIGEST)
        connection.sendall(challenge + _sign(b"helper", challenge))
        signature, command = stream.read(_DIGEST), stream.read(_LONGEST_COMMAND)
        if not hmac.compare_digest(signature, _sign(b"command", challenge, command)):
            return
        connection.settimeout(None)
        # In a session of its own, the daemon outlives a kill of this helper for long enough to end its ranks.
        status = subprocess.call(
            [b"/bin/sh", b"-c", command], stdout=connection.fileno(), stderr=connection.fileno(), start_new_session=True
        )
        connection.sendall(bytes([status if status >= 0 else 128 - status]))


def _reach(host: str) -> tuple[socket.socket, bytes]:
    deadline, launcher = time.monotonic() + _PATIENCE, os.getppid()
    while time.monotonic() < deadline and os.getppid() == launcher:
        for port in _ports(host):
            with contextlib.suppress(OSError), contextlib.ExitStack() as unless_ours:
                connection = unless_ours.enter_context(socket.create_connection((host, port), _REPLY_PATIENCE))
                with connection.makefile("rb") as stream:
                    challenge, signature = stream.read(_DIGEST), stream.read(_DIGEST)
                if hmac.compare_digest(signature, _sign(b"helper", challenge)):
                    unless_ours.pop_all()
                    return connection, challenge
        time.sleep(0.05)
    print(f"rota: the MPI helper on {host} did not answer on ports {_ports(host)}", file=sys.stderr)
    sys.exit(_UNREACHABLE)


def _ports(address: str) -> list[int]:
    numbers = (int.from_bytes(_sign(b"port", address.encode(), bytes([turn]))) for turn in range(_PORTS_TRIED))
    return [_PORTS[number % len(_PORTS)] for number in numbers]


def _sign(*parts: bytes) -> bytes:
    return hmac.digest(os.environ[KEY_VARIABLE].encode(), b"\0".join(parts), "sha256")
