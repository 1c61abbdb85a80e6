"""A named pipe in the workplace, by which a job asks to be stopped and queued again.

It needs no token, and speaks for no other job: only the job's own account can write to it.
"""

import os
from contextlib import suppress

from rota._supervisor.system.accounts import Account
from rota._supervisor.workplace import Workplace


def listen(workplace: Workplace, account: Account | None, *, allowed: bool = True) -> int:
    os.mkfifo(workplace.requeue_pipe, 0o600)
    if account:
        os.chown(workplace.requeue_pipe, account.uid, account.gid)
    descriptor = os.open(workplace.requeue_pipe, os.O_RDWR | os.O_NONBLOCK)  # as a writer too, it sees no end of file
    if not allowed:
        workplace.requeue_pipe.unlink()
    return descriptor


def was_asked(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        return bool(os.read(descriptor, 1))
    return False


def ask(workplace: Workplace) -> None:
    """From inside the job. Raises FileNotFoundError if it is not resumable."""
    descriptor = os.open(workplace.requeue_pipe, os.O_WRONLY | os.O_NONBLOCK)
    try:
        with suppress(BlockingIOError):  # it has been asked often enough
            os.write(descriptor, b"r")
    finally:
        os.close(descriptor)
