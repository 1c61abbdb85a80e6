"""Requests for more: who may ask, who is told, and who may answer. Call it on the control thread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rota._api import LARGEST_ID
from rota._api.budgets import Aspect, BudgetAsk, BudgetEdit, BudgetProposal, BudgetRequest, ChangeKind, RequestState
from rota._api.users import User
from rota._budgets import rights
from rota._budgets.edits import keys_of
from rota._budgets.sentences import subject
from rota._errors import InputError, NotFoundError
from rota._server.budgets.plans import Drafter, Intent, check_reason, checked_dates
from rota._server.control.controller import Controller
from rota._server.users.people import Bearer, ForbiddenError, People
from rota._store.budgets import Batch, BudgetStore
from rota._store.outbox import Notice
from rota._store.watch_notices import reachable

_MOST_OPEN = 10  # for each user


@dataclass(frozen=True, slots=True)
class BudgetRequests:
    controller: Controller
    people: People

    def ask(self, ask: BudgetAsk, caller: Bearer) -> BudgetRequest:
        self.controller.scheduler()  # which settles a change whose commit was in doubt
        store, now, name = self._store, self.controller.now(), caller.name
        drafter, key = Drafter(self.controller.setup, self.people.users, store, now), rights.key_asked(ask, name)
        drafter.tree.check_exists(ask.path)
        if not rights.may_ask(caller.user, ask.path):
            raise ForbiddenError(f"{name} is neither a member nor a manager in {ask.path}, and cannot ask for it.")
        check_reason(ask.reason)
        if not ask.reason.strip():
            raise InputError("A request needs a reason.")
        checked_dates(ask.start, ask.until, now)
        values = drafter.values_of([_edit_for(ask, name, ask.share)])
        sentences = drafter.examine(Intent(ChangeKind.GRANT, values, start=now)).plan.summary
        if not (deciders := rights.nearest_deciders(drafter.tree, key, name, self.people.users)):
            raise InputError("Nobody else could answer that. Make the change yourself, with `rota budget set`.")
        if sum(each.by == name for each in store.requests(open_only=True)) >= _MOST_OPEN:
            raise InputError(f"You have {_MOST_OPEN} open requests, which is the most. Withdraw one first.")
        request = BudgetRequest(store.next_request_id(), now, name, ask, " ".join(sentences), tuple(deciders))
        text = (
            f"{name} asks that this be changed: {request.summary} Their reason: {ask.reason} "
            f"(`rota budget grant {request.id}` or `rota budget decline {request.id}`)"
        )
        notices = [Notice(user, "budget requests", f"Budget request {request.id}", text) for user in deciders]
        store.commit(Batch(now, requests=[request], notices=self.deliverable(notices)))
        return request

    def decline(self, request_id: int, reason: str, caller: Bearer) -> BudgetRequest:
        """By the one who asked, that withdraws it."""
        check_reason(reason)
        is_own, now = self._find(request_id).by == caller.name, self.controller.now()
        request = _still_open(self._find(request_id)) if is_own else self.to_answer(request_id, caller.user)
        state = RequestState.WITHDRAWN if is_own else RequestState.DECLINED
        request = replace(request, state=state, answered_by=caller.name, answered_at=now, answer=reason)
        notices = [] if is_own else self.deliverable([answer_notice(request, ())])
        self._store.commit(Batch(now, requests=[request], notices=notices))
        return request

    def to_answer(self, request_id: int, user: User) -> BudgetRequest:
        request = self._find(request_id)
        if request.by == user.name:
            raise ForbiddenError(f"Request {request.id} is your own, so somebody else must grant it.")
        if not rights.may_set(user, key := rights.key_asked(request.ask, request.by)):
            deciding = rights.deciding_budget(key)
            whom = f"a manager of {deciding} or an operator" if deciding else "an operator"
            raise ForbiddenError(f"Request {request.id} is about {subject(key)}, so only {whom} may answer it.")
        return _still_open(request)

    def deliverable(self, notices: Sequence[Notice]) -> list[Notice]:
        """Of one notice for several people."""
        present = [each.user for each in notices if each.user in self.people.users]
        told = reachable(self.controller.setup.cluster.notices, present)
        return [each for each in notices if each.user in told]

    @property
    def _store(self) -> BudgetStore:
        return BudgetStore(self.controller.store)

    def _find(self, request_id: int) -> BudgetRequest:
        if not (request := self._store.request(request_id) if 1 <= request_id <= LARGEST_ID else None):
            raise NotFoundError(f"There is no request {request_id}. See `rota budget requests`.")
        return request


def granting(drafter: Drafter, request: BudgetRequest, proposal: BudgetProposal, author: User) -> Intent:
    ask, share = request.ask, request.ask.share
    for edit in proposal.edits:
        if len(proposal.edits) > 1 or edit.share is None or [*keys_of(edit)] != [(ask.path, Aspect.SHARE, "")]:
            raise InputError(f"A grant may have one edit, with the path {ask.path} and a share.")
        share = edit.share
    start = ask.start if proposal.start is None else proposal.start
    until = ask.until if proposal.until is None else proposal.until
    intent = drafter.of_edits(ChangeKind.GRANT, [_edit_for(ask, request.by, share)], author, start, until)
    return replace(intent, request=request)


def as_seen_by(user: User, request: BudgetRequest) -> BudgetRequest:
    is_theirs = request.by != user.name and rights.may_set(user, rights.key_asked(request.ask, request.by))
    return replace(request, may_answer=is_theirs and request.state is RequestState.OPEN)


def answer_notice(request: BudgetRequest, summary: Sequence[str]) -> Notice:
    title = f"Budget request {request.id} was {request.state}"
    details = [*summary, *([f"(`rota budget history {request.change}` has its dates)"] if request.change else [])]
    text = " ".join(filter(None, [f"{title} by {request.answered_by}.", request.answer, *details]))
    return Notice(request.by, "budget answers", title, text)


def _edit_for(ask: BudgetAsk, asker: str, share: str | float) -> BudgetEdit:
    return BudgetEdit(ask.path, user_shares={asker: share}) if ask.personal else BudgetEdit(ask.path, share=share)


def _still_open(request: BudgetRequest) -> BudgetRequest:
    if request.state is not RequestState.OPEN:
        raise InputError(f"Request {request.id} was {request.state} by {request.answered_by} already.")
    return request
