"""Users and a tree of budgets, over the controller of `control.py`."""

from rota._api.budgets import BudgetAsk, BudgetEdit, BudgetProposal
from rota._api.config import ConfigRequest
from rota._api.startup import Settings
from rota._api.users import User, UserEdit
from rota._budgets.document import write_document
from rota._server.budgets.orders import BudgetOrders
from rota._server.budgets.requests import BudgetRequests
from rota._server.config.changes import ConfigChanges
from rota._server.config.setup import Setup, emulated_setup
from rota._server.jobs.intake import Caller
from rota._server.users.orders import UserOrders
from rota._server.users.people import Bearer, People
from rota._store.budgets import BudgetStore
from tests.support.control import Control

BUDGETS = {
    "a": {"share": 50, "children": {"x": 60, "y": 30, "z": 10}},
    "b": {"share": 50, "children": {"p": 1, "q": 1}},
}
USERS = [
    User("mia", "mia", manages=("a",)),
    User("xav", "xav", manages=("a/x",)),
    User("bob", "bob", manages=("b",)),
    User("ada", "ada", "a/x", member_of=("a/x",)),
    User("eve", "eve", member_of=("a/x", "a/y")),
]


def cluster_file(budgets: dict = BUDGETS) -> dict:
    """Its 10 GPUs are 1,680 GPU-hours a week."""
    notices = {"chat": {"url_file": "/hook"}}
    return {"nodes": [{"names": "n0", "gpus": 10}], "budgets": budgets, "notices": notices}


def setup_of(budgets: dict = BUDGETS) -> Setup:
    return emulated_setup(Settings(cluster_file(budgets), "/cluster.yaml", emulated=True))


class Office:
    """`root` is the operator."""

    def __init__(self, control: Control) -> None:
        self.control, self.store = control, BudgetStore(control.store)
        control.start(setup_of())
        self.people = People(control.store, Caller("root", "/"), "token")
        self.people.store.save(USERS)
        self.people.reload()

    def restart(self, budgets: dict = BUDGETS, after: float = 0) -> None:
        self.control.crash()
        self.control.now += after
        self.control.start(setup_of(budgets))
        self.people = People(self.control.store, Caller("root", "/"), "token")
        self.orders.keep_dates()

    def pass_time(self, seconds: float) -> None:
        self.control.pass_time(seconds)
        self.orders.keep_dates()

    def who(self, name: str) -> Bearer:
        return Bearer(name, "/", name, user=self.people.user(name), token=None)

    @property
    def orders(self) -> BudgetOrders:
        return BudgetOrders(self.control.controller, self.people)

    @property
    def requests(self) -> BudgetRequests:
        return BudgetRequests(self.control.controller, self.people)

    @property
    def users(self) -> UserOrders:
        return UserOrders(self.control.controller, self.people, self.who("root"))

    def proposal(self, *edits: BudgetEdit, **fields) -> BudgetProposal:
        """Its dates are in seconds from now."""
        return BudgetProposal(edits, **self._dated(fields))

    def plan(self, by: str, *edits: BudgetEdit, **fields):
        return self.orders.examine(self.proposal(*edits, **fields), self.who(by)).plan

    def change(self, by: str, *edits: BudgetEdit, **fields):
        return self.orders.change(self.proposal(*edits, **fields), self.who(by))

    def set(self, by: str, path: str, share: str | float, **fields):
        return self.change(by, BudgetEdit(path, share=share), **fields)

    def ask(self, by: str, path: str, share: str, reason: str = "A deadline.", **fields):
        return self.requests.ask(BudgetAsk(path, share, reason, **self._dated(fields)), self.who(by))

    def dismiss(self, name: str) -> None:
        self.users.edit(name, UserEdit(no_longer_manages=self.people.user(name).manages), {})

    def apply_file(self, budgets: dict):
        return ConfigChanges(self.control.controller, "root").apply(
            ConfigRequest(cluster_file(budgets), "/cluster.yaml")
        )

    def export(self, within: str = "") -> str:
        tree = self.control.controller.setup.tree.with_roles(self.people.users.values())
        return write_document(tree, within, self.store.revision(), 1680)

    def shares(self, top: str = "") -> dict[str, float]:
        """Each project's percentage of the cluster, as the scheduler has it."""
        views = self.control.controller.scheduler().budgets()
        return {
            each.path: round(100 * each.share, 2) for each in views if each.is_project and each.path.startswith(top)
        }

    def entry(self, change_id: int):
        return self.store.entry(change_id).change

    def notices(self) -> list[tuple[str, str]]:
        with self.control.store.transaction() as connection:
            return [tuple(row) for row in connection.exec_driver_sql('SELECT "user", text FROM notices ORDER BY id')]

    def _dated(self, fields: dict) -> dict:
        return fields | {name: self.control.now + fields[name] for name in ("start", "until") if name in fields}
