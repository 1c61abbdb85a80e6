"""How long a change to the budgets holds the control thread on a crowded cluster, against building a scheduler anew.

python benchmarks/budget_changes.py [GPUS QUEUED]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from crowded import PROJECTS, PaperExecutor, build, settings_for

from rota._api.budgets import BudgetEdit, BudgetProposal
from rota._care.local import LocalCaretaker
from rota._server.budgets.orders import BudgetOrders
from rota._server.config.setup import emulated_setup
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.users.people import Bearer, People
from rota._store.databases.opening import open_database
from rota._store.store import Store

MOST_OF_A_RESTART = 0.2  # for a change that needs no rebuild


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def main(gpus: int = 10_000, queued: int = 100_000) -> int:
    with TemporaryDirectory() as name:
        folder, setup = Path(name), emulated_setup(settings_for(gpus))
        build(folder / "rota.db", gpus, queued, finished=1000)
        store, caretaker = Store(open_database(folder / "rota.db")), LocalCaretaker(setup.cluster, folder, folder)
        Controller(setup, store, PaperExecutor(), caretaker, time.time).recover()  # which starts what fits
        controller = Controller(setup, store, PaperExecutor(), caretaker, time.time)
        restart = cpu_seconds(controller.recover)
        people = People(store, Caller("operator", "/"), "token")
        orders, operator = BudgetOrders(controller, people), Bearer("operator", "/", user=people.owner, token=None)
        new = f"{PROJECTS[0].partition('/')[0]}/new"
        edits = {
            "name a member": BudgetEdit(PROJECTS[0], add_members=["operator"]),
            "resize": BudgetEdit(PROJECTS[0], share="50%"),
            "create": BudgetEdit(new, "create", "10%"),
            "close": BudgetEdit(new, "close"),
        }
        print(f"{gpus:,} GPUs and {queued:,} queued jobs, on paper. A restart takes {restart:.2f} s of CPU.")
        parts = {}
        for label, edit in edits.items():
            check, change = (
                cpu_seconds(work, BudgetProposal([edit]), operator) for work in (orders.examine, orders.change)
            )
            parts[label] = change / restart
            print(f"{label:14} check {check:.3f} s, change {change:.3f} s: {parts[label]:.1%} of a restart")
        return int(max(parts.values()) > MOST_OF_A_RESTART)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
