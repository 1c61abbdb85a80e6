"""Asks the nodes, round after round, how busy the GPUs are that attempts hold."""

import asyncio
import time

from rota._server.control.background import log_fault, on_own_thread
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.monitoring.idleness import Idleness, Work
from rota._server.monitoring.sampling import Round, Sampling

_LONGEST_WINDOW = 2.0  # seconds over which a node looks at its GPUs
_LOOK_EVERY = 1.0  # at the period, which `rota config apply` may shorten


class Rounds:
    """All of a round but its commits, on any one thread at a time. It only reads the controller."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._sampling = Sampling(controller.store)
        self._idleness = Idleness()
        self._last = Round()

    def sample(self) -> list[Work]:
        """Returns the work for the control thread. It waits for the nodes."""
        controller = self._controller
        cluster = controller.setup.cluster
        window = min(_LONGEST_WINDOW, cluster.monitoring.sample_every / 4)
        questions = self._sampling.questions()
        answers = controller.executor.read_gpus(questions, window) if questions else {}
        self._last = controller.tallies.last_round = self._sampling.take(answers, cluster, controller.now())
        return self._idleness.work_for(self._last)

    def note_failure(self) -> None:
        """Traces are saved whole, so that can be repeated. Sums are added to, so theirs stays unknown."""
        self._sampling.save_again(self._last.traces)
        self._last = Round()


async def sample_gpus(control: ControlLoop, controller: Controller) -> None:
    """Until the server stops."""
    sampling = asyncio.create_task(_go_round(control, controller))
    await control.stopped.wait()
    sampling.cancel()


async def _go_round(control: ControlLoop, controller: Controller) -> None:
    rounds = Rounds(controller)
    while True:
        began = time.monotonic()
        try:
            for work in await on_own_thread(rounds.sample, "sampler"):
                await control.call(work)
        except Exception as error:
            rounds.note_failure()
            log_fault(control, "GPUs were not sampled.", error)
        while (left := began + controller.setup.cluster.monitoring.sample_every - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _LOOK_EVERY))
