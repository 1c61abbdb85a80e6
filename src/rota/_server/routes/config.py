"""The routes that show and change the cluster file. Its commands may hold secrets, so all are for operators."""

from fastapi import Response

from rota._api import config
from rota._server.config.changes import ConfigChanges
from rota._server.routes.common import Control, answer, new_router
from rota._server.web.access import Operator
from rota._server.web.audit import CHANGES_NOTHING, Audit

router = new_router()


@router.get("/config", response_model=config.Config)
async def get_config(control: Control, _caller: Operator) -> Response:
    """The cluster file that is in force."""
    return answer(await control.call(lambda controller: ConfigChanges(controller).current()))


@router.post("/config/check", response_model=config.ConfigChange, dependencies=[CHANGES_NOTHING])
async def check_config(control: Control, _caller: Operator, request: config.ConfigRequest) -> Response:
    """What a cluster file would change, and what that would do to the jobs."""
    return answer(await control.call(lambda controller: ConfigChanges(controller).check(request)))


@router.post("/config", response_model=config.ConfigChange)
async def apply_config(control: Control, caller: Operator, audit: Audit, request: config.ConfigRequest) -> Response:
    """Put a cluster file in force, with no restart."""
    change = await control.call(lambda controller: ConfigChanges(controller, caller.name).apply(request))
    audit.describe("config", " ".join(f"{each.part}: {each.text}" for each in change.differences))
    return answer(change)
