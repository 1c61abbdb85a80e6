"""Has forecasts made: one at a time, each in a process of its own that is ended if it takes too long."""

import asyncio
import io
import logging
import pickle
import time
from collections.abc import Sequence
from operator import attrgetter

from rota._api.records import Explanation
from rota._errors import RotaError
from rota._forecast.forecast import Forecast, Question, Starts, Survey
from rota._forecast.front import Front, abridged, front_of
from rota._scheduler.snapshot import Usage
from rota._server.answers.apart import ask_apart
from rota._server.answers.inquiries import Inquiry, recent_samples
from rota._server.control.controller import Controller, Present
from rota._server.control.loop import ControlLoop

logger = logging.getLogger(__name__)

# Together these are well within the time that a client waits for an answer.
_SECONDS_IN_LINE = 10.0
_SECONDS_TO_FORECAST = 12.0
_SECONDS_TO_SURVEY = 60.0
_LEAST_REST = 3.0  # seconds between surveys
_REST_FOR_WORK = 5  # times what the last one took
_FORGOTTEN_AFTER = 60.0  # seconds past its time for renewal

_usage_fields = attrgetter(*Usage.__match_args__)


class Forecaster:
    def __init__(self, control: ControlLoop) -> None:
        self._control = control
        self._turn = asyncio.Lock()
        self._starts: Starts | None = None
        self._survey: asyncio.Task[None] | None = None
        self._renew_at = 0.0

    async def explain(self, inquiry: Inquiry) -> Explanation:
        """If no forecast can be had, the rest of the answer still comes."""
        return inquiry.explanation(await self._forecast(inquiry) if inquiry.needs_forecast else None)

    def explain_at_once(self, inquiry: Inquiry) -> Explanation:
        """With what the latest survey says of the job, and so with no suggestions."""
        job, starts = inquiry.job, self.latest_starts() if inquiry.needs_forecast else None
        if job is None or starts is None or job.since > starts.made_at:
            return inquiry.explanation(None)
        start = starts.by_job.get(job.id)
        return inquiry.explanation(Forecast(starts.made_at, start, starts.reached, starts.from_history, (), None))

    def latest_starts(self) -> Starts | None:
        """It never waits. Asking is what has the next survey made, so with nobody watching there are none."""
        overdue = time.monotonic() - self._renew_at
        if overdue >= 0 and (self._survey is None or self._survey.done()):
            if overdue > _FORGOTTEN_AFTER:
                self._starts = None
            self._survey = asyncio.create_task(self._renew())
        return self._starts

    async def _renew(self) -> None:
        began = time.monotonic()
        try:
            survey = await asyncio.to_thread(_survey_of, *await self._front())
            answer = await _ask(survey, "the queue", _SECONDS_TO_SURVEY)
            self._starts = answer if isinstance(answer, Starts) else None
        except RotaError as error:
            logger.info("No forecast for the queue: %s", error)
        finally:
            ended = time.monotonic()
            self._renew_at = ended + max(_LEAST_REST, _REST_FOR_WORK * (ended - began))

    async def _forecast(self, inquiry: Inquiry) -> Forecast | None:
        try:
            async with asyncio.timeout(_SECONDS_IN_LINE):
                await self._turn.acquire()
        except TimeoutError:
            return None
        try:
            spec = inquiry.spec
            present, front = await self._front([spec.id, *spec.awaited, *([spec.array.id] if spec.array else [])])
            question = await asyncio.to_thread(inquiry.question, present, front.snapshot, front.last_kept)
            answer = question and await _ask(question, f"job {spec.id}", _SECONDS_TO_FORECAST)
            return answer if isinstance(answer, Forecast) else None
        finally:
            self._turn.release()

    async def _front(self, needed: Sequence[int] = ()) -> tuple[Present, Front]:
        def look(controller: Controller) -> tuple[Present, Front]:
            front = abridged(controller.scheduler_to_read(), needed)
            return controller.present(), front

        return await self._control.read(look)


def _survey_of(present: Present, front: Front) -> Survey:
    front, ended = front_of(front.snapshot, None, front.last_kept), recent_samples(present.store)
    return Survey(present.setup.cluster, present.now, front, ended, present.windows)


async def _ask(question: Question | Survey, about: str, seconds: float) -> object:
    """None if there was no answer in time."""
    asked = await asyncio.to_thread(_pickled, question)
    return await ask_apart("rota._forecast", asked, f"forecast for {about}", seconds)


def _pickled(question: Question | Survey) -> bytes:
    asked = io.BytesIO()
    pickler = pickle.Pickler(asked)
    # There may be hundreds of thousands, and pickle's own way with them is several times slower.
    pickler.dispatch_table = {Usage: lambda usage: (Usage, _usage_fields(usage))}
    pickler.dump(question)
    return asked.getvalue()
