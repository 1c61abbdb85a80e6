"""Who the server's users are. A copy is kept in memory, so that checking a token waits for nothing."""

import pwd
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from rota._api.request import JobRequest
from rota._api.users import Token, User
from rota._errors import AuthError, InputError, NotFoundError, quote, suggest
from rota._model.units import listed
from rota._server.jobs.batch_terms import named_project
from rota._server.jobs.intake import Caller
from rota._store.store import Store
from rota._store.users import UserStore, digest_of


class ForbiddenError(AuthError):
    """The token is good, but its user may not do that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Bearer(Caller):
    """A caller with their roles. To submit a job for them, ask `People.submission` for a Caller."""

    user: User
    token: Token | None  # None for the one in a server's home

    def keeps(self, owner: str, project: str) -> bool:
        """Whether they may give orders about such a job: as its owner, a manager of its project, or an operator."""
        return owner == self.name or self.user.oversees(project)


@dataclass(frozen=True, slots=True)
class _Roll:
    users: Mapping[str, User]
    token_by_digest: Mapping[str, Token]


class People:
    """Any thread may ask. Only the control thread changes the store, and then calls `reload`."""

    def __init__(self, store: Store, owner: Caller, owner_token: str) -> None:
        self.store = UserStore(store)
        self.on_change: Callable[[], object] = lambda: None
        self._owner = owner
        self._owner_digest = digest_of(owner_token)
        self.reload()

    def reload(self) -> None:
        users, tokens = self.store.read()
        name = self._owner.name
        users[name] = replace(users.get(name, User(name)), operator=True, owner=True)
        self._roll = _Roll(dict(sorted(users.items())), tokens)
        self.on_change()

    @property
    def users(self) -> Mapping[str, User]:
        return self._roll.users

    @property
    def owner(self) -> User:
        return self.users[self._owner.name]

    @property
    def personal(self) -> bool:
        return len(self.users) == 1

    def user(self, name: str) -> User:
        users = self.users
        if name not in users:
            raise NotFoundError(f"There is no user {quote(name)}. {suggest(name, users)}")
        return users[name]

    def tokens(self) -> Collection[Token]:
        return self._roll.token_by_digest.values()

    def token(self, digest: str) -> Token:
        return self._roll.token_by_digest[digest]

    def knows(self, digest: str) -> bool:
        return digest == self._owner_digest or digest in self._roll.token_by_digest

    def bearer(self, digest: str | None, now: float) -> Bearer:
        """Of a token that it knows, or of another server's with None. AuthError if it no longer counts."""
        roll = self._roll
        token = None if digest in (None, self._owner_digest) else roll.token_by_digest[digest or ""]
        if token and not token.is_valid_at(now):
            fate = "has been revoked" if token.revoked_at is not None else "has expired"
            raise AuthError(f"Token {token.id} {fate}. An operator can make another: `rota token create --user NAME`.")
        user = roll.users[token.user if token else self._owner.name]
        # Should a job ever be made from this, it must not be left to run as the server.
        account = user.account or (None if len(roll.users) == 1 else user.name)
        return Bearer(user.name, "/", account, user=user, token=token)

    def submission(self, name: str, request: JobRequest, projects: Collection[str]) -> tuple[JobRequest, Caller]:
        """A request with the user's default project, and whom it runs as. Ask on the control thread."""
        if (user := self.users.get(name)) is None:
            raise AuthError(f"The user {name} has been removed.")
        if user.account is None and not self.personal:
            raise InputError(
                "This server has several users, so no job runs as the server's own account. "
                f"Choose another for yours with `rota user set {name} --account ACCOUNT`."
            )
        allowed = [project for project in projects if user.may_submit_to(project)]
        usual = user.project if user.project in allowed else None  # it may have been closed, or they taken out of it
        project = named_project(request, list(projects)) or usual or (allowed[0] if len(allowed) == 1 else None)
        if not allowed or (project in projects and project not in allowed):
            choice = f"You may submit to {listed(allowed)}." if allowed else "You are a member of none."
            raise ForbiddenError(
                f"{f'{name} is not a member of the project {project}. ' if project else ''}{choice} "
                f"Its manager or an operator can add you: `rota budget people {project or 'PROJECT'} --member {name}`."
            )
        caller = self._owner if user.account is None else Caller(name, _home_of(user.account), user.account)
        return replace(request, project=project), caller


def _home_of(account: str) -> str:
    with suppress(KeyError):  # the nodes may have accounts that the server's machine lacks
        return pwd.getpwnam(account).pw_dir
    return "/"
