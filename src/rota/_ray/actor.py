"""The one Ray actor on each node: a thin shell round the node's agent."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import ray

import rota
from rota._cluster.agent import NodeAgent
from rota._cluster.links import AgentSettings
from rota._errors import RotaError
from rota._home import Home
from rota._plain import from_plain
from rota._ray.plans import SETTINGS_VARIABLE, private_folder
from rota._ray.worker import exit_with_raylet, shed_marks_of_a_worker

_MOST_CALLS_AT_ONCE = 256
Answer = tuple[bool, Any]  # whether it succeeded, and then the result, or else the message


class NodeActor:
    """Its methods take and give plain data, as the server may be of another version."""

    def __init__(self) -> None:
        self._version = rota.__version__  # now, as the files may be upgraded under it
        self._agent: NodeAgent | None = None
        self._opening = threading.Lock()
        self._threads = ThreadPoolExecutor(_MOST_CALLS_AT_ONCE)
        for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):  # Ray has read it; the operator's scripts need not
            os.environ.pop(name, None)
        shed_marks_of_a_worker()
        exit_with_raylet()

    async def version(self) -> str:
        return self._version

    async def open(self, guessed: dict[str, Any]) -> Answer:
        """`guessed` has the settings of a node that `rota join` did not start, as its labels give them."""
        return await self._answer(self._open, guessed)

    async def handle(self, method: str, arguments: tuple[Any, ...]) -> Answer:
        assert self._agent
        return await self._answer(self._agent.handle, method, arguments)

    async def stay(self, seconds: float) -> None:
        """A call that is always under way, so that the caller hears of the actor's death at once."""
        await asyncio.sleep(seconds)

    async def _answer(self, function: Any, *arguments: Any) -> Answer:
        try:
            return True, await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        except Exception as error:
            return False, str(error) if isinstance(error, RotaError) else f"{type(error).__name__}: {error}"

    def _open(self, guessed: dict[str, Any]) -> None:
        with self._opening:
            if self._agent:
                return
            given = os.environ.get(SETTINGS_VARIABLE)
            settings = from_plain(AgentSettings, json.loads(given) if given else guessed)
            home = settings.home or str(private_folder(Home.locate(), "nodes", settings.name) / "agent")
            self._agent = NodeAgent(replace(settings, home=home, ray_version=ray.__version__))
