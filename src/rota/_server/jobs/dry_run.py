"""A dry run on a machine that has never had a server."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rota._api.records import Explanation
from rota._api.request import JobRequest
from rota._api.startup import Settings
from rota._care.local import LocalCaretaker
from rota._executors.local import LocalExecutor
from rota._forecast.forecast import forecast
from rota._hardware import discover
from rota._server.answers.inquiries import inquire_about_request
from rota._server.config.setup import real_setup
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._store.databases.opening import open_database
from rota._store.store import Store


def preview(request: JobRequest) -> Explanation:
    """What a new personal server would answer. Its logic runs here, over a database that is thrown away."""
    with TemporaryDirectory() as folder, closing(Store(open_database(Path(folder, "rota.db")))) as store:
        setup, scratch = real_setup(Settings(), discover()), Path(folder)
        never_started = LocalExecutor(scratch), LocalCaretaker(setup.cluster, scratch, scratch)
        controller = Controller(setup, store, *never_started, time.time)
        inquiry = inquire_about_request(controller, replace(request, snapshot=False), Caller.owner())
        question = inquiry.question(*controller.snapshot())
        return inquiry.explanation(forecast(question, time.monotonic) if question else None)
