"""The real API on a port of loopback, in this process. No job is run, no check is made and no notice is sent."""

import asyncio
import pickle
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import httpx

from rota._api.records import Farewell
from rota._api.startup import Settings
from rota._executors.base import Ended
from rota._forecast.forecast import Survey, forecast, survey
from rota._home import Home
from rota._preview.preview import preview
from rota._scheduler.events import Exit
from rota._server.config.setup import emulated_setup
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.process.chores import keep_books
from rota._server.process.http_server import http_server
from rota._server.process.listening import Listener
from rota._server.web.app import create_app
from rota._store.databases.opening import Database, connect, upgrade
from rota._store.databases.sqlite import SqliteFile
from rota._store.store import Store
from tests.support.control import PaperCaretaker, PaperExecutor
from tests.support.people import SHARED_ACCOUNT

CLUSTER = {
    "name": "paper",
    "topology": ["rack"],
    "nodes": [
        {"names": "n[0-3]", "gpus": 8, "labels": {"rack": "r0"}},
        {"names": "m0", "gpus": 2, "gpu_type": "A100", "mig": "all", "labels": {"rack": "r1"}},
    ],
    "budgets": {"a": {"share": 1, "children": {"x": {"share": 1}, "y": {"share": 1}}}, "b": {"share": 1}},
}


class PaperServer:
    """Enter it to serve. Nothing but leaving stops it, not even the route for that."""

    def __init__(self, folder: Path, cluster: dict = CLUSTER, database: Database | None = None) -> None:
        self.home = Home(folder)
        self.cluster = cluster
        self.file = str(folder / "cluster.yaml")
        self._database = database or SqliteFile(folder / "rota.db")

    def __enter__(self) -> "PaperServer":
        with ExitStack() as stack:
            stack.enter_context(patch("rota._server.notices.courier.deliver"))
            stack.enter_context(patch("rota._server.answers.forecaster.ask_apart", _ask_here))
            stack.enter_context(patch("rota._server.answers.previewer.ask_apart", _ask_here))
            engine = connect(self._database)
            with engine.begin() as connection:
                upgrade(connection, self.home.path / "backups")
            store = stack.enter_context(closing(Store(engine)))
            listener = stack.enter_context(closing(Listener(self.home, None, 0)))
            setup = emulated_setup(Settings(self.cluster, self.file, emulated=True))
            self.controller = Controller(setup, store, _Executor(), _Caretaker(), time.time)
            self.url, ready = listener.url, Future()
            thread = threading.Thread(target=asyncio.run, args=[self._serve(listener, ready)], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(ready.result(60))
            self.owner = stack.enter_context(self.http(self.home.token()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    def http(self, token: str) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, trust_env=False, verify=False, timeout=60)

    def add_user(self, name: str, **fields: object) -> str:
        """Their token."""
        added = self.owner.post("/users", json={"name": name, "project": "a/x", **SHARED_ACCOUNT, **fields})
        return added.raise_for_status().json()["token"]["secret"]

    def set_limits(self, **limits: int) -> None:
        config = {"cluster": self.cluster | {"limits": limits}, "file": self.file}
        self.owner.post("/config", json=config).raise_for_status()

    async def _serve(self, listener: Listener, ready: Future) -> None:
        with closing(_Unstoppable(self.controller)) as control:
            await control.start()
            app = create_app(control, self.controller.store, self.home)
            http, events = http_server(listener, app), asyncio.get_running_loop()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(http.serve([listener.socket]))
                tasks.create_task(control.keep_time())
                tasks.create_task(keep_books(control))
                ready.set_result(lambda: events.call_soon_threadsafe(ControlLoop.stop, control))
                await control.stopped.wait()
                http.should_exit = True


class _Unstoppable(ControlLoop):
    def stop(self) -> "asyncio.Future[Farewell]":
        return asyncio.ensure_future(self.report(lambda reports: reports.farewell()))


class _Executor(PaperExecutor):
    """A job ends as soon as it is told to stop."""

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        self.end(Ended(job, attempt, time.time(), Exit.SUCCESS, 0))

    def read_log(self, job: int, attempt: int, rank: int, offset: int = 0, limit: int = 1 << 20) -> bytes:
        return b"Step 1\n"[offset:][:limit]

    def lacking_account(self, account: str) -> dict[str, str]:
        return {}

    def read_ensembles(self, attempts) -> dict:
        return {}


class _Caretaker(PaperCaretaker):
    def close(self) -> None:
        pass


async def _ask_here(module: str, pickled: bytes, _wanted: str, _seconds: float) -> object:
    """In place of a child process, so that it is quick, and so that a fault in it is the request's."""
    question = pickle.loads(pickled)
    answer = preview if module == "rota._preview" else survey if isinstance(question, Survey) else forecast
    return await asyncio.to_thread(answer, question, time.monotonic)
