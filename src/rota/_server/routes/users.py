"""The routes for users, tokens and the audit log."""

import asyncio
from typing import Annotated

from fastapi import Path, Query, Request, Response

from rota._api import LARGEST_ID, users
from rota._model.units import format_duration
from rota._server.control.loop import ControlLoop
from rota._server.process import separation
from rota._server.routes.common import DEFAULT_PAGE, Control, Cursor, Limit, answer, new_router
from rota._server.users.orders import UserOrders, check_name
from rota._server.users.people import ForbiddenError
from rota._server.web.access import Everyone, Operator, Who
from rota._server.web.audit import Audit
from rota._store.audit import AuditLog

Moment = Annotated[float | None, Query(allow_inf_nan=False, description="Seconds since 1970")]
Words = Annotated[str | None, Query(max_length=200)]

router = new_router()


@router.get("/whoami", response_model=users.Identity)
async def whoami(caller: Who, people: Everyone) -> Response:
    """The caller, and the token that they sent."""
    return answer(users.Identity(caller.user, caller.token, people.personal))


@router.get("/users", response_model=users.UserList)
async def list_users(_caller: Who, people: Everyone) -> Response:
    """Everyone, with their roles, so that anyone can tell whom to ask."""
    return answer(users.UserList(tuple(people.users.values())))


@router.get("/users/{user_id}", response_model=users.User)
async def get_user(_caller: Who, people: Everyone, user_id: str) -> Response:
    """A user, by name."""
    return answer(people.user(user_id))


@router.post("/users", response_model=users.UserChanged, status_code=201)
async def add_user(
    http: Request, control: Control, caller: Operator, people: Everyone, audit: Audit, request: users.UserRequest
) -> Response:
    """Add a user, once the nodes have confirmed their account. The answer holds their first token."""
    audit.describe(f"user {request.name}")
    account = await control.call(lambda controller: UserOrders(controller, people, caller).account_for(request))
    lacking = await _ask_nodes(control, account)
    exposed = tuple(separation.exposures(http.app.state.home))
    added = await control.call(lambda controller: UserOrders(controller, people, caller).add(request, account, lacking))
    first_token = f", token {added.token.token.id}" if added.token else ""
    audit.describe(f"user {request.name}", _summary(added.user) + first_token)
    return answer(users.UserChanged(added.user, added.warnings + exposed, added.token), 201)


@router.post("/users/{user_id}", response_model=users.UserChanged)
async def change_user(
    control: Control, caller: Operator, people: Everyone, audit: Audit, user_id: str, edit: users.UserEdit
) -> Response:
    """Change a user's account, default project or roles. Their waiting jobs move to a new account."""
    before, lacking = people.user(user_id), {}
    if edit.account is not None:
        check_name("an account's name", edit.account)
        lacking = await _ask_nodes(control, edit.account)
    changed = await control.call(lambda controller: UserOrders(controller, people, caller).edit(user_id, edit, lacking))
    audit.describe(f"user {user_id}", f"{_summary(changed.user)}; was {_summary(before)}")
    return answer(changed)


@router.post("/users/{user_id}/remove", response_model=users.UserRemoved)
async def remove_user(
    control: Control, caller: Operator, people: Everyone, audit: Audit, user_id: str, removal: users.Removal
) -> Response:
    """Remove a user and revoke their tokens. Their unfinished jobs are cancelled, or left to finish."""
    removed = await control.call(lambda controller: UserOrders(controller, people, caller).remove(user_id, removal))
    fate = f"{len(removed.cancelled)} cancelled, {len(removed.finishing)} left to finish" if removal.jobs else ""
    audit.describe(" ".join([f"user {user_id}", *(f"job {job}" for job in removed.cancelled)]), fate)
    return answer(removed)


@router.get("/tokens", response_model=users.TokenList)
async def list_tokens(caller: Who, people: Everyone, user: Words = None, everyone: bool = False) -> Response:
    """The caller's tokens, expired and revoked ones too. An operator may ask for another user's, or everyone's."""
    name = user or caller.name
    if (everyone or name != caller.name) and not caller.user.operator:
        raise ForbiddenError("Only an operator may list other users' tokens.")
    people.user(name)
    return answer(users.TokenList(tuple(token for token in people.tokens() if everyone or token.user == name)))


@router.post("/tokens", response_model=users.NewToken, status_code=201)
async def create_token(
    control: Control, caller: Who, people: Everyone, audit: Audit, request: users.TokenRequest
) -> Response:
    """Make a token. Only its hash is kept, so this is the only time that it is shown."""
    audit.describe(f"user {request.user or caller.name}")
    new = await control.call(lambda controller: UserOrders(controller, people, caller).create_token(request))
    life = "never expires" if request.lifetime is None else f"lasts {format_duration(request.lifetime)}"
    audit.describe(f"token {new.token.id} user {new.token.user}", life)
    return answer(new, 201)


@router.post("/tokens/{token_id}/revoke", response_model=users.Token)
async def revoke_token(
    control: Control, caller: Who, people: Everyone, audit: Audit, token_id: Annotated[int, Path(ge=1, le=LARGEST_ID)]
) -> Response:
    """Revoke a token of the caller's, or anyone's for an operator. Requests that are waiting with it end at once."""
    token = await control.call(lambda controller: UserOrders(controller, people, caller).revoke_token(token_id))
    audit.describe(f"token {token.id} user {token.user}")
    return answer(token)


@router.get("/audit", response_model=users.AuditPage)
async def read_audit(
    http: Request,
    _caller: Operator,
    user: Words = None,
    action: Words = None,
    target: Words = None,
    since: Moment = None,
    until: Moment = None,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """Who changed what, or tried to, newest first."""
    log: AuditLog = http.app.state.audit_log
    wanted = users.AuditFilter(user, action, target, since, until)
    return answer(await asyncio.to_thread(log.page, wanted, cursor or None, limit))


async def _ask_nodes(control: ControlLoop, account: str) -> dict[str, str]:
    """Off the control thread, as it waits for them."""
    executor = await control.call(lambda controller: controller.executor)
    return dict(await asyncio.to_thread(executor.lacking_account, account))


def _summary(user: users.User) -> str:
    facts = [
        user.account and f"account {user.account}{' (unseparated)' if user.unseparated else ''}",
        user.project and f"project {user.project}",
        "operator" if user.operator else None,
        *(f"manager of {budget}" for budget in user.manages),
        *(f"member of {project}" for project in user.member_of),
    ]
    return ", ".join(filter(None, facts))
