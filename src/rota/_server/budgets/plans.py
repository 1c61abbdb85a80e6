"""Works out what a proposal would do to the budgets and the jobs, and whether its author may. Nothing is changed."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rota._api.budgets import (
    Aspect,
    BudgetEdit,
    BudgetPlan,
    BudgetProposal,
    BudgetRequest,
    ChangeKind,
    ChangeState,
    Move,
)
from rota._api.users import User
from rota._budgets import rights
from rota._budgets.document import Document, edits_for
from rota._budgets.edits import check_result, edited, keys_of
from rota._budgets.sentences import subject, summary
from rota._budgets.tree import ROLES, Key, Tree, Value, key_of, weekly_hours
from rota._errors import InputError
from rota._model.budget_paths import parent_of
from rota._model.cluster import ClusterSpec
from rota._model.units import LONGEST_DURATION, listed, listed_jobs
from rota._server.budgets.history import lifting, temporary
from rota._server.config.setup import Setup
from rota._server.remarks import checked_remark
from rota._server.users.people import ForbiddenError
from rota._store.budgets import BudgetStore, Entry

_LONGEST_REASON = 500


@dataclass(frozen=True, slots=True)
class Intent:
    """A proposal of any kind, reduced to the values that it sets."""

    kind: ChangeKind
    values: Mapping[Key, Value]
    edits: tuple[BudgetEdit, ...] = ()  # to be worked out again, if it starts later
    start: float | None = None
    until: float | None = None
    target: Entry | None = None  # that it undoes or ends
    heirs: Sequence[Entry] = ()  # of what the target covered
    request: BudgetRequest | None = None  # that it grants


@dataclass(frozen=True, slots=True)
class Examined:
    intent: Intent
    plan: BudgetPlan
    before: ClusterSpec
    setup: Setup  # as it would be

    @property
    def after(self) -> ClusterSpec:
        return self.setup.cluster


def check_reason(reason: str) -> None:
    checked_remark(reason, _LONGEST_REASON)


def checked_dates(start: float | None, until: float | None, now: float) -> tuple[float | None, float | None]:
    """A start that has passed is now."""
    if any(at is not None and not (math.isfinite(at) and at < now + LONGEST_DURATION) for at in (start, until)):
        raise InputError("A date is in seconds since 1970, and within 100 years from now.")
    start = start if start is not None and start > now else None
    if until is not None and until <= (start or now):
        raise InputError("The end must come after the start." if start else "The end has passed already.")
    return start, until


class Drafter:
    """The budgets at one moment. Make it on the control thread, for one change."""

    def __init__(self, setup: Setup, users: Mapping[str, User], store: BudgetStore, now: float) -> None:
        self.setup, self.users, self.store, self.now = setup, users, store, now
        self.tree = setup.tree.with_roles(users.values())
        self.hours = weekly_hours(setup.cluster)
        self.layers = temporary(store)

    def of_edits(
        self, kind: ChangeKind, edits: Sequence[BudgetEdit], author: User, start: float | None, until: float | None
    ) -> Intent:
        for edit in edits:
            if edit.action != "create":  # anyone may see the tree, and a wrong path is not a matter of rights
                self.tree.check_exists(edit.path)
        _require(author, [key for edit in edits for key in keys_of(edit)])
        start, until = checked_dates(start, until, self.now)
        return Intent(kind, self.values_of(edits), tuple(edits), start, until)

    def values_of(self, edits: Sequence[BudgetEdit]) -> dict[Key, Value]:
        values = edited(self.tree, edits, self.hours, self.users)
        check_result(self.tree.with_values(values), edits)
        return values

    def of_document(self, document: Document, author: User, proposal: BudgetProposal) -> Intent:
        edits = edits_for(document, self.tree)
        # Its shares may be written as percentages, which differ from the tree in form alone.
        changed = {key for key, value in self.values_of(edits).items() if value != self.tree.values.get(key)}
        resized = {parent_of(path) for path, aspect, _ in changed if aspect in (Aspect.OPEN, Aspect.SHARE)}
        edits = [edit if parent_of(edit.path) in resized else replace(edit, share=None) for edit in edits]
        reshared = {path for path, aspect, _ in changed if aspect is Aspect.USER_SHARE}
        edits = [edit if edit.path in reshared else replace(edit, user_shares={}) for edit in edits]
        intent = self.of_edits(ChangeKind.YAML, edits, author, proposal.start, proposal.until)
        for entry in self.store.since(document.revision) if document.revision is not None else ():
            change = entry.change
            is_own_file = change.kind is ChangeKind.YAML and change.by == author.name
            if not is_own_file and (lost := next((key for key in map(key_of, change.moves) if key in changed), None)):
                raise InputError(
                    f"Since that file was exported, change {change.id} by {change.by} has set {subject(lost)}. "
                    "Export it again, or delete its `revision` line to overrule that."
                )
        return intent

    def of_undo(self, entry: Entry, author: User) -> Intent:
        change = entry.change
        _require(author, [*map(key_of, change.moves), *(key for edit in entry.edits for key in keys_of(edit))])
        if change.state is ChangeState.SCHEDULED:
            return Intent(ChangeKind.UNDO, {}, target=entry)
        if change.state is ChangeState.TEMPORARY:
            return replace(self.of_end(entry, author), kind=ChangeKind.UNDO)
        if change.state is not ChangeState.MADE or not change.moves:
            state = "changed nothing" if change.state is ChangeState.MADE else f"is {change.state}"
            raise InputError(f"Change {change.id} {state}, so there is nothing to undo.")
        if obstacle := next(self._obstacles_to_undoing(entry), None):
            raise InputError(f"Change {change.id} cannot be undone: {obstacle}")
        values = self._restoring({key_of(move): move.before for move in entry.held})
        check_result(self.tree.with_values(values), ())
        return Intent(ChangeKind.UNDO, values, target=entry)

    def of_end(self, entry: Entry, author: User | None) -> Intent:
        """Only a manager's return needs the author's right still. Else one could step down, to outlast a dismissal."""
        back, heirs = lifting(entry, self.layers)
        values = {
            key: value
            for key, value in self._restoring(back).items()
            if not (key[1] is Aspect.MANAGER and value) or (author and rights.may_set(author, key))
        }
        if not self.tree.with_values(values).children(""):  # the others have been closed meanwhile
            values = {key: value for key, value in values.items() if key[1] is not Aspect.OPEN}
        return Intent(ChangeKind.END, values, target=entry, heirs=heirs)

    def examine(self, intent: Intent) -> Examined:
        old, new = self.tree, self.tree.with_values(intent.values)
        # Setting a value to what it is does something if it has dates, or if the value would have gone back.
        held = {key_of(move) for layer in self.layers for move in layer.held} if intent.edits else set()
        moves = tuple(
            Move(*key, old.values.get(key), value)
            for key, value in intent.values.items()
            if value != old.values.get(key) or key in held or intent.start
        )
        shifts, sentences = tuple(old.shifts_to(new, self.hours)), summary(old, new, moves, self.hours)
        if intent.target and not sentences:
            fate = "is called off" if intent.target.change.state is ChangeState.SCHEDULED else "ends"
            sentences = (f"Change {intent.target.change.id} {fate}, and nothing moves now.",)
        losses = tuple(self._losses(new))
        effects = (*losses, *self._starvations(new), *self._overlaps(intent, moves))
        parts = [(shift.path, [side and side.of_cluster for side in (shift.before, shift.after)]) for shift in shifts]
        plan_id = hashlib.sha256(ascii([moves, parts, losses]).encode()).hexdigest()[:16]
        plan = BudgetPlan(plan_id, sentences, moves, shifts, effects, intent.start, intent.until)
        return Examined(intent, plan, self.setup.cluster, self.setup.with_tree(new))

    def _restoring(self, values: Mapping[Key, Value]) -> dict[Key, Value]:
        """A budget that did not exist is closed, and so keeps its history. A user who has gone gets no role."""
        made = {path for (path, aspect, _), value in values.items() if aspect is Aspect.OPEN and value is None}
        return {
            (path, aspect, user): False if aspect is Aspect.OPEN and path in made else value
            for (path, aspect, user), value in values.items()
            if not (aspect is Aspect.SHARE and value is None) and (aspect not in ROLES or user in self.users)
        }

    def _obstacles_to_undoing(self, entry: Entry) -> Iterator[str]:
        own = set(map(key_of, entry.held))
        holders = {key_of(move): layer.change for layer in self.layers for move in layer.held}
        keys = [key_of(move) for move in entry.held if self.tree.values.get(key_of(move)) != move.after]
        keys += sorted(own & holders.keys())
        for move in entry.held:
            if move.aspect is Aspect.OPEN and move.before is None:
                keys += {(child, Aspect.OPEN, "") for child in self.tree.children(move.path)} - own
        for key in keys:
            later = [each.change for each in self.store.since(entry.revision) if key in map(key_of, each.change.moves)]
            culprit = f"change {later[-1].id} by {later[-1].by}" if later else "something else"
            yield f"{culprit} has since set {subject(key)}. Undo that first, or make a new change."
        for key in own:
            deciding = rights.deciding_budget(key)
            if (deciding, Aspect.OPEN, "") not in own and not self.tree.is_open(deciding):
                yield f"{deciding} has since been closed."

    def _losses(self, new: Tree) -> Iterator[str]:
        lost = sorted({*self.tree.projects()} - {*new.projects()})
        jobs = self.store.unfinished_jobs(lost)
        if waiting := [job.id for job in jobs if not job.running]:
            yield f"Will fail, as the project is gone, and so cancel what waits for them: {listed_jobs(waiting)}."
        if running := [job.id for job in jobs if job.running]:
            yield f"Will run on, first to be preempted once unprotected, and not start again: {listed_jobs(running)}."
        for path in (path for path in lost if new.is_open(path)):
            yield f"{path} is no longer a project, as it has budgets in it. Its members must be named in those."

    def _starvations(self, new: Tree) -> Iterator[str]:
        was = self.tree.parts
        if starved := [path for path in new.projects() if not new.parts[path][1] and was.get(path, (0, 1))[1]]:
            yield f"Will take only free jobs, for want of a share; funded ones that wait go last: {listed(starved)}."

    def _overlaps(self, intent: Intent, moves: Sequence[Move]) -> Iterator[str]:
        keys = set(map(key_of, moves))
        for entry in self.store.pending() if intent.edits else ():
            change = entry.change
            is_scheduled = change.state is ChangeState.SCHEDULED
            shared = next(
                (key for key in map(key_of, change.moves if is_scheduled else entry.held) if key in keys), None
            )
            theirs, ours = (change.start or self.now) if is_scheduled else -math.inf, intent.start or self.now
            if shared is None or (change.until or math.inf) <= ours or (intent.until or math.inf) <= theirs:
                continue
            if theirs > ours:
                outcome = "It starts later, and wins from then."
            else:
                outcome = "This one wins while it lasts." if intent.until else "This one takes its place for good."
            yield f"Change {change.id} by {change.by} also sets {subject(shared)}. {outcome}"


def _require(author: User, keys: Iterable[Key]) -> None:
    if refusal := rights.refusal(author, keys):
        raise ForbiddenError(refusal)
