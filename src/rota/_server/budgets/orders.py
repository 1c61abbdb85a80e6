"""Commits changes to budgets, now or on their dates. Call it on the control thread."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rota._api import LARGEST_ID
from rota._api.budgets import BudgetChange, BudgetProposal, BudgetRequest, ChangeKind, ChangeState, RequestState
from rota._api.users import User
from rota._budgets.document import Document, read_document
from rota._budgets.tree import ROLES
from rota._errors import InputError, NotFoundError
from rota._server.budgets.history import superseding
from rota._server.budgets.plans import Drafter, Examined, Intent, check_reason
from rota._server.budgets.requests import BudgetRequests, answer_notice, granting
from rota._server.control.controller import Controller
from rota._server.users.people import Bearer, ForbiddenError, People
from rota._store.budgets import Batch, BudgetStore, Entry
from rota._store.outbox import Notice

logger = logging.getLogger(__name__)

_MOST_PENDING = 200  # for each user


def document_of(proposal: BudgetProposal) -> Document | None:
    """Any thread may do this, so that a long text holds nothing up."""
    return None if proposal.yaml is None else read_document(proposal.yaml, "the YAML")


@dataclass(frozen=True, slots=True)
class BudgetOrders:
    controller: Controller
    people: People

    def examine(self, proposal: BudgetProposal, caller: Bearer, document: Document | None = None) -> Examined:
        """Raises just as `change` would. Nothing is changed."""
        self.keep_dates()
        check_reason(proposal.reason)
        drafter = self._drafter()
        examined = drafter.examine(self._intent(drafter, proposal, self._author(caller.name), document))
        if proposal.expected not in (None, examined.plan.id):
            raise InputError(
                "The budgets, or the jobs affected, have changed since the preview. "
                "Nothing was changed: look at the difference again."
            )
        return examined

    def change(self, proposal: BudgetProposal, caller: Bearer, document: Document | None = None) -> BudgetChange:
        examined, now = self.examine(proposal, caller, document), self.controller.now()
        intent, request = examined.intent, examined.intent.request
        if not (examined.plan.summary or request):
            raise InputError("That would change nothing.")
        if intent.start or intent.until:
            self._check_room(caller.name)
        refers_to = request.id if request else intent.target.change.id if intent.target else None
        reason = proposal.reason or (request.ask.reason if request else "")
        change = _outline(self._store.next_id(), now, caller.name, intent, reason, refers_to)
        if request:
            answer = {"answered_by": caller.name, "answered_at": now, "answer": proposal.reason, "change": change.id}
            request = replace(request, state=RequestState.GRANTED, **answer)  # type: ignore[arg-type]
        return self._commit(change, examined, request)

    def keep_dates(self) -> None:
        """Start and end what is due, in the order of the dates. At one moment, ends come first."""
        while due := self._store.pending(due_by=self.controller.now()):
            entry = min(due, key=lambda each: (each.due_at, each.change.state is ChangeState.SCHEDULED))
            if entry.change.state is ChangeState.SCHEDULED:
                self._start(entry)
            else:
                self._end(entry)

    @property
    def _store(self) -> BudgetStore:
        return BudgetStore(self.controller.store)

    def _drafter(self) -> Drafter:
        self.controller.scheduler()  # which settles a change whose commit was in doubt
        return Drafter(self.controller.setup, self.people.users, self._store, self.controller.now())

    def _author(self, name: str) -> User:
        """With their roles as they are now, which may not be as when the request came in."""
        if name not in self.people.users:
            raise ForbiddenError(f"The user {name} has been removed.")
        return self.people.users[name]

    def _intent(self, drafter: Drafter, proposal: BudgetProposal, author: User, document: Document | None) -> Intent:
        kinds = [each for each in (proposal.yaml, proposal.undo, proposal.grant) if each is not None]
        if len(kinds) + bool(proposal.edits and proposal.grant is None) != 1:
            raise InputError("A proposal has one of edits, yaml, undo and grant.")
        if proposal.undo is not None:
            if proposal.start is not None or proposal.until is not None:
                raise InputError("An undo cannot have dates.")
            return drafter.of_undo(find_entry(self._store, proposal.undo), author)
        if proposal.grant is not None:
            request = BudgetRequests(self.controller, self.people).to_answer(proposal.grant, author)
            return granting(drafter, request, proposal, author)
        if document := document or document_of(proposal):
            return drafter.of_document(document, author, proposal)
        return drafter.of_edits(ChangeKind.EDIT, proposal.edits, author, proposal.start, proposal.until)

    def _check_room(self, name: str) -> None:
        if sum(entry.change.by == name for entry in self._store.pending()) >= _MOST_PENDING:
            raise InputError(f"You have {_MOST_PENDING} changes with dates to come, which is the most. Undo some.")

    def _start(self, entry: Entry) -> None:
        """As if its author made it now, with the rights that they have now."""
        drafter, change = self._drafter(), entry.change
        try:
            if change.until is not None and change.until <= drafter.now:
                raise InputError("The server was down from its start until its end.")
            intent = drafter.of_edits(change.kind, entry.edits, self._author(change.by), None, change.until)
        except (InputError, ForbiddenError) as error:
            logger.warning("Change %d to the budgets was dropped. %s", change.id, error)
            self._drop(entry, str(error))
        else:
            self._commit(change, drafter.examine(intent))

    def _drop(self, entry: Entry, why: str) -> None:
        change = replace(entry.change, state=ChangeState.DROPPED, note=why)
        request = self._store.request(change.refers_to) if change.refers_to else None
        title = f"Change {change.id} to the budgets could not start"
        told = dict.fromkeys([change.by, *([request.by] if request else [])])
        notices = [Notice(user, "budget changes dropped", title, f"{title}. {why}") for user in told]
        self._store.commit(Batch(self.controller.now(), [replace(entry, change=change)], notices=self._sent(notices)))

    def _end(self, entry: Entry) -> None:
        drafter, ending = self._drafter(), entry.change
        intent = drafter.of_end(entry, self.people.users.get(ending.by))
        reason = f"Change {ending.id} reached its end date"
        change = _outline(self._store.next_id(), drafter.now, ending.by, intent, reason, ending.id)
        self._commit(change, drafter.examine(intent))

    def _commit(self, change: BudgetChange, examined: Examined, request: BudgetRequest | None = None) -> BudgetChange:
        """The tree, the roles, the history and the notices change in one transaction."""
        intent, plan, now = examined.intent, examined.plan, self.controller.now()
        change = replace(change, summary=plan.summary, moves=plan.moves, shifts=plan.shifts, effects=plan.effects)
        entries = [Entry(change, edits=intent.edits)] if intent.start else self._in_force(change, intent)
        roles = [] if intent.start else [move for move in plan.moves if move.aspect in ROLES]
        notices = self._sent([answer_notice(request, plan.summary)] if request else [])
        batch = Batch(now, entries, [request] if request else [], roles, notices)
        try:
            if intent.start or examined.setup.overrides == self.controller.setup.overrides:
                self._store.commit(batch)
            else:
                self.controller.change_setup(examined.setup, batch.write)
        finally:  # a commit that seemed to fail may have been made
            if roles:
                self.people.reload()
        return entries[-1].change

    def _in_force(self, change: BudgetChange, intent: Intent) -> list[Entry]:
        """The entries that change as this one takes effect, itself last."""
        target, held, others = intent.target, change.moves, list(intent.heirs)
        if intent.until is None and (target is None or target.change.state is ChangeState.MADE):
            held, others = superseding(change.moves, self._drafter().layers)
        if target:
            fate = ChangeState.ENDED if intent.kind is ChangeKind.END else ChangeState.UNDONE
            others.append(replace(target, change=replace(target.change, state=fate, note=f"See change {change.id}.")))
        state = ChangeState.MADE if intent.until is None else ChangeState.TEMPORARY
        change = replace(change, state=state, took_effect_at=self.controller.now())
        return [*others, Entry(change, self._store.revision() + 1, held=held)]

    def _sent(self, notices: Sequence[Notice]) -> list[Notice]:
        return BudgetRequests(self.controller, self.people).deliverable(notices)


def find_entry(store: BudgetStore, change_id: int) -> Entry:
    if not (entry := store.entry(change_id) if 1 <= change_id <= LARGEST_ID else None):
        raise NotFoundError(f"There is no change {change_id}. See `rota budget history`.")
    return entry


def _outline(change_id: int, now: float, by: str, intent: Intent, reason: str, refers_to: int | None) -> BudgetChange:
    kind, state = intent.kind, ChangeState.SCHEDULED
    return BudgetChange(
        change_id, now, by, kind, state, reason, (), (), (), (), intent.start, intent.until, None, refers_to
    )
