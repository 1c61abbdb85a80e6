"""The client's calls about budgets, and the measures of what they got."""

from collections.abc import Iterator
from typing import Unpack

from rota._api.budgets import (
    BudgetAsk,
    BudgetChange,
    BudgetFile,
    BudgetPlan,
    BudgetProposal,
    BudgetRequest,
    BudgetTree,
    ChangePage,
    RequestPage,
)
from rota._api.measures import MeasureHistory, Measures, Narrowing, Statement
from rota._api.orders import Remark
from rota._api.preview import BudgetPreview
from rota._api.records import (
    Budget,
    BudgetList,
)
from rota._client.calls import Calls


class BudgetCalls(Calls):
    def budgets(self) -> list[Budget]:
        """The budget tree, parents before their children."""
        return list(self._get(BudgetList, "/budgets").budgets)

    def budget_tree(self) -> BudgetTree:
        """Every budget, closed ones too, with its share and its people."""
        return self._get(BudgetTree, "/budgets/tree")

    def export_budgets(self, path: str = "") -> str:
        """The tree, or what is within one budget, as YAML for `BudgetProposal(yaml=...)`."""
        return self._get(BudgetFile, "/budgets/yaml", path=path).yaml

    def check_budgets(self, proposal: BudgetProposal) -> BudgetPlan:
        """What a proposal would change. With the plan's `id` as its `expected`, any other change is refused."""
        return self._post(BudgetPlan, "/budgets/check", proposal)

    def preview_budgets(self, proposal: BudgetProposal) -> BudgetPreview:
        """Who would gain and who would wait longer, simulated on recent jobs. It takes some seconds."""
        return self._post(BudgetPreview, "/budgets/preview", proposal)

    def change_budgets(self, proposal: BudgetProposal) -> BudgetChange:
        """Make or schedule a change: edits, a YAML text, an undo, or the grant of a request."""
        return self._post(BudgetChange, "/budgets/changes", proposal)

    def budget_history(self, path: str = "", *, pending: bool = False) -> Iterator[BudgetChange]:
        """Changes that bear on a budget, or on any, newest first. `pending` keeps those with a date to come."""
        for page in self._pages(ChangePage, "/budgets/changes", limit=100, path=path, pending=pending):
            yield from page.changes

    def budget_change(self, change_id: int) -> BudgetChange:
        return self._get(BudgetChange, f"/budgets/changes/{change_id:d}")

    def ask_for_budget(
        self,
        path: str,
        share: str | float,
        reason: str,
        *,
        personal: bool = False,
        start: float | None = None,
        until: float | None = None,
    ) -> BudgetRequest:
        """Ask that a budget be given this share, or with `personal`, that the caller be given it in that project."""
        return self._post(BudgetRequest, "/budgets/requests", BudgetAsk(path, share, reason, personal, start, until))

    def budget_requests(self, *, open_only: bool = True) -> Iterator[BudgetRequest]:
        """Newest first."""
        for page in self._pages(RequestPage, "/budgets/requests", open=open_only):
            yield from page.requests

    def decline_budget_request(self, request_id: int, reason: str = "") -> BudgetRequest:
        """Decline a request, or withdraw one's own."""
        return self._post(BudgetRequest, f"/budgets/requests/{request_id:d}/decline", Remark(reason))

    def measures(self, **of: Unpack[Narrowing]) -> Measures:
        """Availability, occupancy, impact and utilisation; by default the cluster's, over the last week.

        Narrow it with `budget`, `user` or `job`, and with `since`, `until` or `last`, all in seconds.
        """
        return self._get(Measures, "/measures", **of)

    def measure_history(self, step: float | None = None, **of: Unpack[Narrowing]) -> MeasureHistory:
        """The measures every `step` seconds, and each budget's use against its allocation."""
        return self._get(MeasureHistory, "/measures/history", step=step, **of)

    def statement(self, **of: Unpack[Narrowing]) -> Statement:
        """The measures by budget and by user, as `rota report` shows them."""
        return self._get(Statement, "/measures/statement", **of)
