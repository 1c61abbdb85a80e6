"""What sampling costs a server at its worst: 10,000 GPUs, each held idle by a job of its own. The nodes are on paper.

python benchmarks/monitoring.py [GPUS]

Times are CPU time. The bar: no piece of work holds the control thread for as long as 50 submissions do.
"""

import logging
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import crowded

from rota._api.request import JobRequest
from rota._care.local import LocalCaretaker
from rota._model.monitoring import MonitoringSettings
from rota._server.config.setup import emulated_setup
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.monitoring.metrics import Scrape
from rota._server.monitoring.sampler import Rounds
from rota._store.databases.opening import open_database
from rota._store.store import Store
from rota._store.utilisation import MOST_STEPS

GPUS = int(sys.argv[1]) if sys.argv[1:] else 10_000
ROUNDS = 4
BAR = 50


class IdleExecutor(crowded.PaperExecutor):
    def read_gpus(self, ranks, _window) -> dict:
        return {node: [(1,) * len(held.gpus) for held in own] for node, own in ranks.items()}


def timed(work, *arguments):
    began = time.thread_time()
    return work(*arguments), time.thread_time() - began


def main(folder: Path) -> bool:
    logging.disable(logging.WARNING)
    crowded._KINDS[:] = [(1, 8, 1)]
    crowded.build(folder / "rota.db", GPUS, queued=GPUS, finished=0)
    setup, clock = emulated_setup(crowded.settings_for(GPUS)), [time.time()]
    settings = MonitoringSettings(idle_after=90, startup=0)
    setup = replace(setup, cluster=replace(setup.cluster, monitoring=settings))
    store, caretaker = Store(open_database(folder / "rota.db")), LocalCaretaker(setup.cluster, folder, folder)
    controller = Controller(setup, store, IdleExecutor(), caretaker, lambda: clock[0])
    controller.recover()
    clock[0] += (MOST_STEPS - ROUNDS) * settings.sample_every  # so that the traces are as long as they get
    controller.advance()
    request, caller = JobRequest(["train"], project=crowded.PROJECTS[0], gpus=1), Caller("user0", "/")
    submission = statistics.median(timed(controller.submit, request, caller)[1] for _ in range(21))
    print(f"{controller.scheduler().lineup().running:,} running jobs. A submission takes {1000 * submission:.1f} ms.")
    rounds, longest = Rounds(controller), 0.0
    for number in range(1, ROUNDS + 1):
        clock[0] += settings.sample_every
        works, apart = timed(rounds.sample)
        pieces = [timed(work, controller)[1] for work in works]
        longest = max(longest, *pieces)
        print(
            f"Round {number}: {1000 * apart:.0f} ms on its own thread; {1000 * sum(pieces):.0f} ms on the control "
            f"thread, at most {1000 * max(pieces):.0f} ms at once; {len(controller.idle):,} jobs flagged."
        )
    scrape, taking = timed(Scrape.take, controller)
    text, writing = timed(scrape.text)
    print(
        f"A scrape: {1000 * taking:.0f} ms on the control thread, {1000 * writing:.0f} ms apart, {len(text):,} bytes."
    )
    ratio = max(longest, taking) / submission
    print(f"The longest piece is worth {ratio:.0f} submissions; the bar is {BAR}.")
    return ratio < BAR


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
