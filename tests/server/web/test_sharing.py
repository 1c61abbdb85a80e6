"""Answers that dashboards share."""

import asyncio
from itertools import count
from types import SimpleNamespace

import pytest

from rota._errors import NotFoundError
from rota._server.web.sharing import Sharer


def asker():
    app, numbers = SimpleNamespace(state=SimpleNamespace()), count(1)

    async def make():
        await asyncio.sleep(0)
        return next(numbers)

    async def ask(max_age, query="", also=None, make=make):
        request = SimpleNamespace(app=app, url=SimpleNamespace(path="/queue", query=query))
        return int((await Sharer(request, max_age)(make, also)).body)

    return ask


def test_only_those_who_accept_an_older_answer_to_the_same_question_share_one():
    async def story(ask):
        together = await asyncio.gather(ask(10), ask(10), ask(10))
        return [
            *together,
            await ask(10),
            await ask(0),
            await ask(10, "limit=1"),
            await ask(10, also="ada"),
            await ask(1e-9),
        ]

    assert asyncio.run(story(asker())) == [1, 1, 1, 1, 2, 3, 4, 5]


def test_a_failure_is_not_kept_and_a_caller_who_leaves_takes_nothing_from_the_others():
    async def fail():
        raise NotFoundError("Not yet.")

    async def story(ask):
        with pytest.raises(NotFoundError):
            await ask(10, make=fail)
        leaving, staying = asyncio.create_task(ask(10)), asyncio.create_task(ask(10))
        await asyncio.sleep(0)
        leaving.cancel()
        return await staying

    assert asyncio.run(story(asker())) == 1
