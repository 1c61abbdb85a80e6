"""Small tasks that a server repeats until it stops."""

import asyncio

from rota._model.units import HOUR
from rota._server.budgets.orders import BudgetOrders
from rota._server.control.background import repeat
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.jobs.belongings import tidy
from rota._server.monitoring.bookkeeping import commit_posting, prepare_posting
from rota._server.users.people import People

_LOOK_FOR_DATES_EVERY = 1.0  # seconds
_POST_EVERY = 5.0
_PAUSE_WHILE_BEHIND = 0.02  # so that catching up on a long journal leaves the interpreter to others


async def keep_dates(control: ControlLoop, people: People) -> None:
    async def start_and_end_changes() -> float:
        await control.call(lambda controller: BudgetOrders(controller, people).keep_dates())
        return _LOOK_FOR_DATES_EVERY

    await repeat(control, start_and_end_changes, "Changes to budgets are held up.")


async def keep_books(control: ControlLoop) -> None:
    """Only the control thread writes: in SQLite, a second writer could fail a transaction that had begun by reading."""

    async def post_next() -> float:
        posting, behind = await asyncio.to_thread(prepare_posting, control.store, await control.call(Controller.now))
        if posting:
            await control.call(lambda controller: commit_posting(controller.store, posting))
        return _PAUSE_WHILE_BEHIND if behind else _POST_EVERY

    await repeat(control, post_next, "The measures' books are held up.", first_in=_POST_EVERY)


async def keep_tidy(control: ControlLoop) -> None:
    async def remove_unused() -> float:
        await control.call(
            lambda controller: tidy(controller.store, controller.now(), controller.setup.cluster.retention)
        )
        return HOUR

    await repeat(control, remove_unused, "Unused snapshots were not removed.")
