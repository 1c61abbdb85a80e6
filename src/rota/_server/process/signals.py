"""The signals that stop a server, whether it leads or stands by."""

import asyncio
import signal
from collections.abc import Callable


def stop_on_signals(stop: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # heed nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
