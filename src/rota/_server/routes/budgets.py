"""The routes for changing budgets. Anyone may read and propose; the rights are checked for each value that is set."""

import asyncio
from typing import Annotated

from fastapi import Path, Query, Response

from rota._api import LARGEST_ID, budgets, records
from rota._api.orders import Remark
from rota._budgets.document import write_document
from rota._budgets.tree import weekly_hours
from rota._errors import InputError
from rota._server.budgets import reports as budget_reports
from rota._server.budgets.orders import BudgetOrders, document_of, find_entry
from rota._server.budgets.requests import BudgetRequests
from rota._server.jobs.reports import Reports
from rota._server.routes.common import DEFAULT_PAGE, Control, Cursor, Limit, answer, new_router
from rota._server.web.access import Everyone, Who
from rota._server.web.audit import CHANGES_NOTHING, Audit
from rota._server.web.sharing import Shared
from rota._store.budgets import BudgetStore

Id = Annotated[int, Path(ge=1, le=LARGEST_ID)]
Within = Annotated[str, Query(max_length=8000, description="A budget, with all below it; empty for the whole tree")]


router = new_router()


@router.get("/budgets", response_model=records.BudgetList)
async def list_budgets(control: Control, shared: Shared, _caller: Who) -> Response:
    """The budget tree, with use against allocation."""
    return await shared(lambda: control.report(Reports.budgets))


@router.get("/budgets/tree", response_model=budgets.BudgetTree)
async def budget_tree(control: Control, caller: Who, people: Everyone) -> Response:
    """Every budget, closed ones too, with its share and its people, and what the caller may change."""
    setup = await control.call(lambda controller: controller.setup)
    return answer(await asyncio.to_thread(budget_reports.tree_for, caller.user, setup, people.users))


@router.get("/budgets/yaml", response_model=budgets.BudgetFile)
async def export_budgets(control: Control, _caller: Who, people: Everyone, path: Within = "") -> Response:
    """The tree, or what is within one budget, as YAML that a proposal can hold."""
    setup, users, revision = await control.call(
        lambda controller: (controller.setup, people.users, BudgetStore(controller.store).revision())
    )

    def write() -> str:
        tree = setup.tree.with_roles(users.values())
        if path:
            tree.check_exists(path)
            if not tree.is_open(path):
                raise InputError(f"{path} is closed. `rota budget history --budget {path}` has its past.")
        return write_document(tree, path, revision, weekly_hours(setup.cluster))

    return answer(budgets.BudgetFile(await asyncio.to_thread(write)))


@router.post("/budgets/check", response_model=budgets.BudgetPlan, dependencies=[CHANGES_NOTHING])
async def check_budgets(control: Control, caller: Who, people: Everyone, proposal: budgets.BudgetProposal) -> Response:
    """What a proposal would change, and what that would do to the jobs."""
    document = await asyncio.to_thread(document_of, proposal)
    examined = await control.call(
        lambda controller: BudgetOrders(controller, people).examine(proposal, caller, document)
    )
    return answer(examined.plan)


@router.post("/budgets/changes", response_model=budgets.BudgetChange, status_code=201)
async def change_budgets(
    control: Control, caller: Who, people: Everyone, audit: Audit, proposal: budgets.BudgetProposal
) -> Response:
    """Make a change, or schedule it: edits, a YAML text, an undo, or the grant of a request."""
    audit.describe(" ".join(["budgets", *(edit.path for edit in proposal.edits)]))
    document = await asyncio.to_thread(document_of, proposal)
    change = await control.call(lambda controller: BudgetOrders(controller, people).change(proposal, caller, document))
    paths = dict.fromkeys(move.path for move in change.moves)
    audit.describe(" ".join(["budgets", *paths]), " ".join([f"Change {change.id}, {change.state}:", *change.summary]))
    return answer(change, 201)


@router.get("/budgets/changes", response_model=budgets.ChangePage)
async def budget_history(
    control: Control,
    _caller: Who,
    path: Within = "",
    pending: Annotated[bool, Query(description="Only those with a start or an end to come")] = False,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """The history of changes, newest first."""
    store = BudgetStore(control.store)
    return answer(await asyncio.to_thread(budget_reports.change_page, store, path, pending, cursor, limit))


@router.get("/budgets/changes/{change_id}", response_model=budgets.BudgetChange)
async def get_budget_change(control: Control, _caller: Who, change_id: Id) -> Response:
    """One entry of the history."""
    return answer((await asyncio.to_thread(find_entry, BudgetStore(control.store), change_id)).change)


@router.get("/budgets/requests", response_model=budgets.RequestPage)
async def budget_requests(
    control: Control,
    caller: Who,
    open_only: Annotated[bool, Query(alias="open")] = False,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """Requests for more, newest first."""
    store = BudgetStore(control.store)
    return answer(await asyncio.to_thread(budget_reports.request_page, store, caller.user, open_only, cursor, limit))


@router.post("/budgets/requests", response_model=budgets.BudgetRequest, status_code=201)
async def ask_for_budget(
    control: Control, caller: Who, people: Everyone, audit: Audit, ask: budgets.BudgetAsk
) -> Response:
    """Ask for another share, for a budget that the caller works in, or for the caller within a project."""
    request = await control.call(lambda controller: BudgetRequests(controller, people).ask(ask, caller))
    audit.describe(f"request {request.id}", request.summary)
    return answer(request, 201)


@router.post("/budgets/requests/{request_id}/decline", response_model=budgets.BudgetRequest)
async def decline_budget_request(
    control: Control, caller: Who, people: Everyone, request_id: Id, remark: Remark
) -> Response:
    """Decline a request, or withdraw one's own. A grant is a proposal."""
    reason = remark.reason
    return answer(
        await control.call(lambda controller: BudgetRequests(controller, people).decline(request_id, reason, caller))
    )
