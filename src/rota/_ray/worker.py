"""What an actor of Rota's changes in the worker process that Ray gave it."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path


def shed_marks_of_a_worker() -> None:
    """By default Ray makes workers nice, and the first to be killed for memory. Jobs would inherit that."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("0")
    with suppress(OSError):  # only root may
        nice = os.getpriority(os.PRIO_PROCESS, os.getppid())
        for thread in os.scandir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), nice)


def exit_with_raylet() -> None:
    """Ray's own check misses a raylet that is dead but not reaped."""

    def watch(raylet: int) -> None:
        while os.getppid() == raylet:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
