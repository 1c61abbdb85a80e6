"""Checks and commits changes to users and tokens. They run on the control thread, so no job starts in between."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rota._api.users import (
    NewToken,
    Removal,
    Token,
    TokenRequest,
    User,
    UserChanged,
    UserEdit,
    UserRemoved,
    UserRequest,
)
from rota._errors import InputError, NotFoundError, quote, suggest
from rota._model.units import LONGEST_DURATION, listed, listed_jobs
from rota._server.budgets.history import role_change
from rota._server.control.controller import Controller
from rota._server.jobs.belongings import drop_secrets_of_removed
from rota._server.process import separation
from rota._server.users.people import Bearer, ForbiddenError, People
from rota._store.store import Writer
from rota._store.users import digest_of

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.@-]{0,63}")
_LONGEST_LABEL = 100
_MOST_TOKENS = 100  # valid ones, for each user


def check_name(what: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{quote(name)} is not {what}: a letter, then up to 63 letters, digits, or any of _ . @ -")


@dataclass(frozen=True, slots=True)
class UserOrders:
    controller: Controller
    people: People
    caller: Bearer

    def account_for(self, request: UserRequest) -> str:
        """The account to ask the nodes about, before `add`."""
        check_name("a user's name", request.name)
        if request.name in self.people.users:
            raise InputError(f"There is a user {request.name} already. `rota user set` changes one.")
        inseparable = separation.why_inseparable(self.controller)
        account = request.account or (self.people.owner.name if inseparable else request.name)
        check_name("an account's name", account)
        return account

    def add(self, request: UserRequest, account: str, why_by_node: Mapping[str, str]) -> UserChanged:
        self.account_for(request)  # another request may have taken the name while the nodes were asked
        drop_secrets_of_removed(self.controller.store)  # a removed user of this name may have left secrets
        edit = UserEdit(account, request.project, request.operator, request.manages, request.member_of)
        user = self._with_roles(User(request.name), edit, is_new=True)
        user, warnings = self._with_account(user, account, why_by_node, request.unseparated)
        owner = self._owner_beside(user) if self.people.personal else self.people.owner
        if self.people.personal and owner.account is None:
            warnings.append(
                f"With several users, no job runs as {owner.name}. To run your own, choose an account for them: "
                f"`rota user set {owner.name} --account ACCOUNT`."
            )
        if not (user.operator or user.manages or user.member_of):
            warnings.append(
                f"{user.name} has no role, so they can look but not submit. A manager can make them a member, "
                f"or use `rota user set {user.name} --project PROJECT`."
            )
        if self.people.store.has_known(user.name):
            self._check_may_move(user)
            warnings.append(f"There was a user {user.name} before. Their jobs and logs now belong to this one.")
        token = self._save_with_token([owner, user], user.name, "first", request.lifetime)
        return UserChanged(self.people.user(user.name), tuple(warnings), token)

    def edit(self, name: str, edit: UserEdit, why_by_node: Mapping[str, str]) -> UserChanged:
        before = self.people.user(name)
        if before.owner and edit.operator is False:
            raise InputError(f"{name} owns the server, and stays an operator so that there is always one.")
        user, warnings = self._with_roles(before, edit, is_new=False), list[str]()
        if edit.account is not None:
            user, warnings = self._with_account(user, edit.account, why_by_node, edit.unseparated)
            self._check_may_move(user)
        with self._changing():
            self.people.store.save([user], also=self._history_of(name, [user]))
        return UserChanged(user, tuple(warnings))

    def remove(self, name: str, removal: Removal) -> UserRemoved:
        if self.people.user(name).owner:
            raise InputError(f"{name} owns the server, and cannot be removed, so that there is always an operator.")
        self.controller.scheduler()  # so that what has just ended does not count
        jobs = self.people.store.unfinished_jobs(name)
        ids = tuple(job.id for job in jobs)
        if jobs and removal.jobs is None:
            raise InputError(f"{name} still has {listed_jobs(ids)}. Add --cancel-jobs or --let-finish.")
        if removal.jobs == "cancel":  # before the user goes, so that a removal cut short can be repeated
            self.controller.cancel_all(ids, self.caller)
        with self._changing():
            self.people.store.remove(name, self.controller.now(), self._history_of(name, []))
        drop_secrets_of_removed(self.controller.store)
        return UserRemoved(name, ids, ()) if removal.jobs == "cancel" else UserRemoved(name, (), ids)

    def create_token(self, request: TokenRequest) -> NewToken:
        name, now = request.user or self.caller.name, self.controller.now()
        if name != self.caller.name and not self.caller.user.operator:
            raise ForbiddenError("Only an operator may make a token for another user.")
        user = self.people.user(name)
        if sum(token.user == name and token.is_valid_at(now) for token in self.people.tokens()) >= _MOST_TOKENS:
            raise InputError(f"{name} has {_MOST_TOKENS} tokens, which is the most. Revoke one first.")
        return self._save_with_token([user], name, request.label, request.lifetime)  # an owner may have no row yet

    def revoke_token(self, token_id: int) -> Token:
        """One that was revoked before is left as it is."""
        token = next((token for token in self.people.tokens() if token.id == token_id), None)
        if token is None:
            raise NotFoundError(f"There is no token {token_id}. See `rota token list`.")
        if token.user != self.caller.name and not self.caller.user.operator:
            raise ForbiddenError(f"Token {token_id} is another user's. Only they or an operator may revoke it.")
        now = self.controller.now()
        with self._changing():
            self.people.store.revoke(token_id, now)
        return replace(token, revoked_at=token.revoked_at or now)

    def _with_roles(self, user: User, edit: UserEdit, is_new: bool) -> User:
        cluster = self.controller.setup.cluster
        projects, budgets = list(cluster.project_shares()), [path for path, *_ in cluster.walk_budgets()]
        _check_among("budget", edit.manages, budgets)
        _check_among("project", [*edit.member_of, *([] if edit.project is None else [edit.project])], projects)
        _check_among(f"budget managed by {user.name} named", edit.no_longer_manages, user.manages)
        _check_among(f"project of {user.name} named", edit.no_longer_member_of, user.member_of)
        user = replace(
            user,
            operator=user.operator if edit.operator is None else edit.operator,
            manages=tuple(sorted({*user.manages, *edit.manages} - {*edit.no_longer_manages})),
            member_of=tuple(sorted({*user.member_of, *edit.member_of} - {*edit.no_longer_member_of})),
        )
        project = edit.project or (user.project if user.project and user.may_submit_to(user.project) else None)
        if is_new and project is None:
            choices = edit.member_of or [each for each in projects if user.may_submit_to(each)] or projects
            if len(choices) == 1 or edit.member_of:
                project = choices[0]
        if project and not user.may_submit_to(project):
            user = replace(user, member_of=tuple(sorted((*user.member_of, project))))
        return replace(user, project=project)

    def _with_account(
        self, user: User, account: str, why_by_node: Mapping[str, str], accepted: bool
    ) -> tuple[User, list[str]]:
        inseparable = separation.why_inseparable(self.controller)
        if not inseparable or accepted:  # else the nodes' answers would only hide the real obstacle
            separation.check_account(account, why_by_node)
        warnings = []
        if why := inseparable or separation.why_not_apart(user.name, account, self.people.users.values()):
            harm = f"The jobs of {user.name} cannot be kept apart, as {why}. They can read all that this account can"
            harm += ", which may be the database, tokens, and other users' logs and environments."
            if not accepted:
                remedy = "Run Rota as root" if inseparable else "Name another account with --account"
                raise InputError(f"{harm} {remedy}, or accept that with --unseparated.")
            warnings.append(harm)
        if self.controller.setup.settings.many_machines:
            if away := sorted(self.controller.store.reasons_for_nodes_not_up()):
                warnings.append(f"The account may not have been checked on {listed(away)}, which may be silent.")
            elif not self.controller.setup.cluster.nodes:
                warnings.append("No node has joined yet, so the account was checked on none.")
        return replace(user, account=account, unseparated=bool(why)), warnings

    def _owner_beside(self, second: User) -> User:
        """The owner once the server is no longer personal, when no job may be left to run as the server."""
        owner = self.people.owner
        if owner.account is None and separation.why_inseparable(self.controller):
            return replace(owner, account=second.account, unseparated=True)  # the only one that the nodes have
        self.controller.scheduler()
        if left := [job for job in self.people.store.unfinished_jobs() if job.account is None]:
            running = [job.id for job in left if job.live]
            remedy = f"choose an account for those that wait: `rota user set {owner.name} --account ACCOUNT`"
            if running:
                remedy = f"wait for {listed_jobs(running)} to end" + f", and {remedy}" * (len(running) < len(left))
            raise InputError(
                f"With a second user no job may run as {owner.name}, and {listed_jobs([job.id for job in left])} "
                f"would. Use `rota cancel`, or {remedy}."
            )
        return owner

    def _check_may_move(self, user: User) -> None:
        self.controller.scheduler()
        jobs = self.people.store.unfinished_jobs(user.name)
        if running := [job.id for job in jobs if job.live and job.account != user.account]:
            raise InputError(
                f"{user.name} has {listed_jobs(running)} running under another account. Cancel or wait for that first."
            )

    def _save_with_token(self, users: Sequence[User], name: str, label: str, lifetime: float | None) -> NewToken:
        if len(label) > _LONGEST_LABEL or not label.isprintable():
            raise InputError(f"A token's label is one line of up to {_LONGEST_LABEL} printable characters.")
        if lifetime is not None and not 0 < lifetime <= LONGEST_DURATION:
            raise InputError("A token's lifetime must be above 0, and 100 years at most.")
        secret, now = f"rota_{secrets.token_urlsafe(32)}", self.controller.now()
        token = Token(0, name, label, now, None if lifetime is None else now + lifetime)
        with self._changing():
            self.people.store.save(users, (digest_of(secret), token), self._history_of(name, users))
        return NewToken(self.people.token(digest_of(secret)), secret)

    def _history_of(self, name: str, saved: Sequence[User]) -> Writer | None:
        """A user's roles are part of the budgets, and so of their history."""
        before, after = ([user for user in users if user.name == name] for users in (self.people.users.values(), saved))
        return role_change(self.controller.store, before, after, self.controller.now(), self.caller.name)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        finally:  # a commit that seemed to fail may have been made
            self.people.reload()


def _check_among(what: str, names: Iterable[str], choices: Sequence[str]) -> None:
    for name in names:
        if name not in choices:
            raise InputError(f"There is no {what} {quote(name)}. {suggest(name, choices)}")
