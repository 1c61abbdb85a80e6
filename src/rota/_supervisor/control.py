"""A named pipe in the run's folder, which only its supervisor reads.

It carries stop orders in, and the supervisor's death out: the kernel tells writers when the reader is
gone. Unlike a process id, it cannot come to mean another process, whether through reuse or a reboot.
"""

import errno
import os
from contextlib import suppress

from rota._supervisor.records import RunFolder, StopCause

_BYTE_BY_CAUSE = {  # of orders that arrive together, the first here wins
    StopCause.NODE_DOWN: b"k",
    StopCause.LEASE: b"l",
    StopCause.INSTANCE_GONE: b"g",
    StopCause.TERMINATED: b"t",
    StopCause.ORDERED: b"s",
    StopCause.STALLED: b"h",
    StopCause.PEER_FAILED: b"p",
    StopCause.INTERRUPTED: b"i",
}


def listen(folder: RunFolder) -> int:
    folder.control.unlink(missing_ok=True)
    os.mkfifo(folder.control, 0o600)
    # Being a writer too spares the reader an end of file whenever the server goes away.
    return os.open(folder.control, os.O_RDWR | os.O_NONBLOCK)


def receive(descriptor: int) -> StopCause | None:
    with suppress(BlockingIOError):
        received = os.read(descriptor, 4096)
        return next((cause for cause, byte in _BYTE_BY_CAUSE.items() if byte in received), None)
    return None


def connect(folder: RunFolder) -> int | None:
    """A descriptor that polls as an error once the supervisor is gone, or None if it already is."""
    try:
        return os.open(folder.control, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.ENOENT, errno.ENOTDIR):
            return None
        raise


def send(descriptor: int, cause: StopCause) -> None:
    with suppress(BrokenPipeError, BlockingIOError):  # it has ended, or has been told already
        os.write(descriptor, _BYTE_BY_CAUSE[cause])


def tell(folder: RunFolder, cause: StopCause) -> None:
    """Unless the supervisor is gone."""
    if (descriptor := connect(folder)) is not None:
        send(descriptor, cause)
        os.close(descriptor)


def is_supervised(folder: RunFolder) -> bool:
    if (descriptor := connect(folder)) is not None:
        os.close(descriptor)
    return descriptor is not None
