"""The route that simulates a change of budgets before it is made."""

import asyncio

from fastapi import Request, Response

from rota._api.budgets import BudgetProposal
from rota._api.preview import BudgetPreview
from rota._server.answers.previewer import Previewer
from rota._server.budgets.orders import BudgetOrders, document_of
from rota._server.routes.common import Control, answer, new_router
from rota._server.web.access import Everyone, Who
from rota._server.web.audit import CHANGES_NOTHING

router = new_router()


@router.post("/budgets/preview", response_model=BudgetPreview, dependencies=[CHANGES_NOTHING])
async def preview_budgets(
    request: Request, control: Control, people: Everyone, caller: Who, proposal: BudgetProposal
) -> Response:
    """Recent jobs simulated with a change and without it, for those who may make it. It takes some seconds."""
    previewer: Previewer = request.app.state.previewer
    document = await asyncio.to_thread(document_of, proposal)
    examined, present = await control.call(
        lambda controller: (BudgetOrders(controller, people).examine(proposal, caller, document), controller.present())
    )
    return answer(await previewer.preview(present, examined.after.budgets))
