"""Carries messages to managers' actors: in order and once each, for as long as both ends live."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from ray.exceptions import ActorUnavailableError, RayError

_RETRY_SECONDS = 0.2
Find = Callable[[str], Awaitable[Any]]  # the actor of that name, or None


async def answer_of(method: Any, *arguments: Any) -> Any:
    """Ray cannot say whether a call that met a broken connection has run, so the method must bear repeating."""
    while True:
        try:
            return await method.remote(*arguments)
        except ActorUnavailableError:
            await asyncio.sleep(_RETRY_SECONDS)


class Courier:
    """It has one call under way to each receiver, and what gathers meanwhile goes in the next."""

    def __init__(self, sender: str, life: int, find: Find) -> None:
        self._sender, self._life, self._find = sender, life, find
        self._numbers = itertools.count()
        self._waiting: dict[str, list[bytes]] = {}
        self._actors: dict[str, Any] = {}
        self._rounds: dict[str, asyncio.Task[None]] = {}

    def send(self, to: str, message: bytes) -> None:
        self._waiting.setdefault(to, []).append(message)
        if to not in self._rounds:
            self._rounds[to] = asyncio.create_task(self._carry(to))

    async def _carry(self, to: str) -> None:
        try:
            while messages := self._waiting.pop(to, None):
                known = self._actors.pop(to, None)
                if not await self._deliver(to, known, messages):  # it may have been replaced
                    await self._deliver(to, await self._find(to), messages)
        finally:
            del self._rounds[to]

    async def _deliver(self, to: str, actor: Any, messages: list[bytes]) -> bool:
        if actor is None:
            return False
        try:
            await answer_of(actor.deliver, self._sender, (self._life, next(self._numbers)), messages)
        except RayError:
            return False
        self._actors[to] = actor
        return True
