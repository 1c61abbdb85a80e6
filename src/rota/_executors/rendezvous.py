"""Ports at which the ranks of a gang find each other."""

import errno
import random
import socket
from collections.abc import Container

# Below the kernel's ephemeral range, where an outgoing connection could take a port before the job binds
# it, and below PyTorch's defaults (29400 and 29500), which programs outside Rota use.
_PORTS = range(20000, 29400)


def free_port(promised: Container[int]) -> int:
    """A port that nothing listens on, and that was not promised to a job which may yet bind it."""
    first = random.randrange(len(_PORTS))  # so that two servers on one machine seldom choose alike
    for step in range(len(_PORTS)):
        port = _PORTS[(first + step) % len(_PORTS)]
        if port not in promised and _can_bind(port):
            return port
    raise OSError(errno.EADDRINUSE, f"No port from {_PORTS[0]} to {_PORTS[-1]} is free")


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
