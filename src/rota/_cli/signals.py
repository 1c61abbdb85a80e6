"""What commands do when a signal comes: leave a job alone, or put things in order and stop."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

_LEAVING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Left(BaseException):
    """The person detached, or a signal came."""

    def __init__(self, signal_number: int = 0) -> None:
        self.status = 128 + signal_number if signal_number else 0


@contextmanager
def leaving_on_signals() -> Iterator[None]:
    """Within this, a signal raises Left. One that is already ignored stays so, as nohup asks."""

    def leave(number: int, _frame: object) -> None:
        for each in handlers:
            signal.signal(each, signal.SIG_IGN)  # a hang-up often comes twice
        raise Left(number)

    handlers = {number: handler for number in _LEAVING if (handler := signal.getsignal(number)) != signal.SIG_IGN}
    for number in handlers:
        signal.signal(number, leave)
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@contextmanager
def stopping_on_signals(stop: Callable[[], None], *, second_ctrl_c_kills: bool = False) -> Iterator[list[int]]:
    """Gives the signals that came."""
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        if number == signal.SIGINT and second_ctrl_c_kills:
            signal.signal(number, signal.SIG_DFL)
        stop()

    of_the_job = getattr(signal, os.environ.get("ROTA_STOP_SIGNAL", ""), signal.SIGTERM)
    with ExitStack() as stack:
        for number in {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, of_the_job}:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.callback(partial(signal.signal, number, signal.signal(number, handle)))
        yield received
