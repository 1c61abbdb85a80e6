"""A job that listens on a port, and what tests of `rota forward` do with it."""

import socket
import sys
import threading

from tests.support.runs import PATIENCE

# It greets with its attempt, echoes, and says goodbye only once the other end has finished sending.
_SERVER = """
import os, signal, socket, sys, threading
signal.signal(signal.SIGINT, signal.SIG_DFL)
def serve(connection):
    with connection:
        connection.sendall(os.environb[b"ROTA_ATTEMPT"])
        while data := connection.recv(1 << 16):
            connection.sendall(data)
        connection.sendall(b"bye")
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
"""


def echo_server(port: int) -> tuple[str, ...]:
    return (sys.executable, "-c", _SERVER, str(port))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def exchange(port: int, data: bytes) -> bytes:
    """Send all of it, close that direction, and read to the end."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        sender = threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR)))
        sender.start()
        answer = b"".join(iter(lambda: connection.recv(1 << 20), b""))
        sender.join()
        return answer
