"""Has forecasts made: one at a time, each in a process of its own that is ended if it takes too long.

A thread would share the interpreter's lock with the scheduler, and could not be stopped.
"""

import asyncio
import logging
import pickle
import subprocess
import sys

from rota._api.records import Explanation
from rota._forecast.forecast import Forecast
from rota._scheduler.snapshot import Snapshot
from rota._server.control_loop import ControlLoop
from rota._server.controller import Controller, Present
from rota._server.inquiries import Inquiry

logger = logging.getLogger(__name__)

# Together these are well within the time that a client waits for an answer.
_SECONDS_IN_LINE = 10.0
_SECONDS_TO_FORECAST = 12.0


class Forecaster:
    def __init__(self, control: ControlLoop) -> None:
        self._control = control
        self._turn = asyncio.Lock()

    async def explain(self, inquiry: Inquiry) -> Explanation:
        """If no forecast can be had, the rest of the answer still comes."""
        return inquiry.explanation(await self._forecast(inquiry) if inquiry.needs_forecast else None)

    async def _forecast(self, inquiry: Inquiry) -> Forecast | None:
        try:
            async with asyncio.timeout(_SECONDS_IN_LINE):
                await self._turn.acquire()
        except TimeoutError:
            return None
        try:
            present, snapshot = await self._control.call(Controller.snapshot)
            return await asyncio.to_thread(_forecast_apart, inquiry, present, snapshot)
        finally:
            self._turn.release()


def _forecast_apart(inquiry: Inquiry, present: Present, snapshot: Snapshot) -> Forecast | None:
    if (question := inquiry.question(present, snapshot)) is None:
        return None
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", "rota._forecast"],
            input=pickle.dumps(question),
            stdout=subprocess.PIPE,
            timeout=_SECONDS_TO_FORECAST,
            check=True,
            start_new_session=True,  # out of reach of a Ctrl-C meant for the server
        )
    except (OSError, subprocess.SubprocessError) as error:
        logger.warning("No forecast for job %d: %s", inquiry.spec.id, error)
        return None
    forecast: Forecast = pickle.loads(answer.stdout)
    return forecast
