"""Has previews of budget changes made: one at a time, from a bounded part of history, in a process of its own."""

import asyncio
import pickle
import time

from rota._api.history import PastJob
from rota._api.preview import BudgetPreview
from rota._errors import LimitError, RotaError
from rota._model.cluster import BudgetSpec
from rota._model.jobs import JobState
from rota._model.units import DAY
from rota._preview.question import Question
from rota._server.answers import exports
from rota._server.answers.apart import ask_apart
from rota._server.control.controller import Present

# Together these are within the time that a client waits for an answer.
_SECONDS_IN_LINE = 10.0
_SECONDS_TO_READ = 3.0
_SECONDS_TO_END = 15.0  # the process aims for half of this

_MOST_IN_LINE = 4
_SHORTEST_PERIOD = 14 * DAY  # or two lookbacks
_MOST_JOBS = 10_000
_MOST_OLDER = 2000  # of those that run, and again of those that wait
_MOST_NODE_CHANGES = 5000
_PAGE = 200  # small, as the control thread shares the interpreter with whoever parses one

_BUSY = "Other previews are being made, and the server makes one at a time. Try again in a moment."


class Previewer:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._asking = 0

    async def preview(self, present: Present, budgets: tuple[BudgetSpec, ...]) -> BudgetPreview:
        """Of `budgets` in place of the present ones."""
        if self._asking > _MOST_IN_LINE:
            raise LimitError(_BUSY)
        self._asking += 1
        try:
            async with asyncio.timeout(_SECONDS_IN_LINE):
                await self._turn.acquire()
            try:
                return await _preview_apart(present, budgets)
            finally:
                self._turn.release()
        except TimeoutError:
            raise LimitError(_BUSY) from None
        finally:
            self._asking -= 1


async def _preview_apart(present: Present, budgets: tuple[BudgetSpec, ...]) -> BudgetPreview:
    question = await asyncio.to_thread(lambda: pickle.dumps(question_about(present, budgets)))
    preview = await ask_apart("rota._preview", question, "preview of a budget change", _SECONDS_TO_END)
    if not isinstance(preview, BudgetPreview):
        raise RotaError("The simulation for the preview failed or took too long. The server's log says more.")
    return preview


def question_about(present: Present, budgets: tuple[BudgetSpec, ...], most_jobs: int = _MOST_JOBS) -> Question:
    cluster = present.setup.cluster
    jobs, shortened = _recent_jobs(present, max(_SHORTEST_PERIOD, 2 * cluster.policy.lookback), most_jobs)
    below = jobs[-1].spec.id if jobs else 0
    older = [
        job
        for states in ((JobState.RUNNING, JobState.STOPPING), (JobState.QUEUED,))
        for job in exports.past_jobs(present, states, below, _MOST_OLDER).jobs
    ]
    first_change = max(0, present.store.last_node_change() - _MOST_NODE_CHANGES)
    changes = exports.node_changes(present, first_change, _MOST_NODE_CHANGES).changes
    return Question(cluster, budgets, present.now, jobs, older, changes, shortened, present.setup.emulated)


def _recent_jobs(present: Present, period: float, most: int) -> tuple[list[PastJob], bool]:
    """Newest first, and whether the period has more."""
    jobs: list[PastJob] = []
    cursor, deadline = 0, time.monotonic() + _SECONDS_TO_READ
    while len(jobs) < most and time.monotonic() < deadline:
        page = exports.past_jobs(present, (), cursor, min(_PAGE, most - len(jobs)))
        within = [job for job in page.jobs if job.submitted_at >= present.now - period]
        jobs += within
        if page.next is None or len(within) < len(page.jobs):
            return jobs, False
        cursor = page.next
    return jobs, True
