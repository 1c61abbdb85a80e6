import asyncio

from rota._server.control import background
from rota._server.control.loop import ControlLoop
from rota._server.process import chores


def test_a_fault_in_a_chore_is_logged_and_ends_neither_it_nor_the_server(control, monkeypatch, caplog):
    monkeypatch.setattr(background, "_PAUSE_AFTER_FAULT", 0)
    tries = []

    async def main():
        loop = ControlLoop(control.controller)
        events = asyncio.get_running_loop()

        def tidy(*_):
            tries.append(1)
            if len(tries) == 1:
                raise KeyError("a bug")
            events.call_soon_threadsafe(loop.stopped.set)

        monkeypatch.setattr(chores, "tidy", tidy)
        await chores.keep_tidy(loop)

    asyncio.run(main())
    assert len(tries) == 2
    assert "Unused snapshots were not removed. 'a bug'" in caplog.text
