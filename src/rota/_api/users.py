"""Users, their tokens and the audit log, as they pass between the client and the server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Literal

from rota._model.budget_paths import is_within
from rota._model.units import DAY

DEFAULT_LIFETIME = 90 * DAY


@dataclass(frozen=True, slots=True)
class User:
    name: str
    account: str | None = None  # the Unix account of their jobs; only an owner may have none
    project: str | None = None  # pays for their jobs that name none
    operator: bool = False
    manages: tuple[str, ...] = ()  # budgets, each with all that is below it
    member_of: tuple[str, ...] = ()  # projects
    unseparated: bool = False  # an operator accepted that their account is not theirs alone
    owner: bool = False  # the server runs as them, and the token in its home is theirs

    def oversees(self, project: str) -> bool:
        return self.operator or any(is_within(project, budget) for budget in self.manages)

    def may_submit_to(self, project: str) -> bool:
        return project in self.member_of or self.oversees(project)


@dataclass(frozen=True, slots=True)
class UserList:
    users: tuple[User, ...]


@dataclass(frozen=True, slots=True)
class Token:
    """All that is kept of a token, but for its hash."""

    id: int
    user: str
    label: str
    created_at: float
    expires_at: float | None
    revoked_at: float | None = None

    def is_valid_at(self, now: float) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


@dataclass(frozen=True, slots=True)
class TokenList:
    tokens: tuple[Token, ...]


@dataclass(frozen=True, slots=True)
class NewToken:
    token: Token
    secret: str = field(repr=False)  # shown this once


@dataclass(frozen=True, slots=True)
class Identity:
    """Whom the server takes the caller for."""

    user: User
    token: Token | None  # None for the one in the server's home
    personal: bool  # the server has no user but its owner


@dataclass(frozen=True, slots=True)
class UserChanged:
    user: User
    warnings: tuple[str, ...] = ()
    token: NewToken | None = None  # a new user's first


@dataclass(frozen=True, slots=True)
class UserRemoved:
    name: str
    cancelled: tuple[int, ...]
    finishing: tuple[int, ...]  # jobs that were left to finish


@dataclass(frozen=True, slots=True)
class TokenRequest:
    label: str = ""
    lifetime: float | None = DEFAULT_LIFETIME  # seconds; null for a token that never expires
    user: str | None = None  # by default the caller; only an operator may name another

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class UserRequest:
    name: str
    account: str | None = None  # by default the same as the name
    project: str | None = None
    operator: bool = False
    manages: Sequence[str] = ()
    member_of: Sequence[str] = ()
    unseparated: bool = False  # accept that their jobs cannot be kept apart from others' or from the server
    lifetime: float | None = DEFAULT_LIFETIME  # of their first token

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class UserEdit:
    """What is left out stays as it is."""

    account: str | None = None
    project: str | None = None
    operator: bool | None = None
    manages: Sequence[str] = ()  # added
    member_of: Sequence[str] = ()  # added
    no_longer_manages: Sequence[str] = ()
    no_longer_member_of: Sequence[str] = ()
    unseparated: bool = False

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class Removal:
    jobs: Literal["cancel", "finish"] | None = None  # needed if they have unfinished ones

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


class AuditOutcome(StrEnum):
    DONE = "done"
    DENIED = "denied"  # the user may not do that
    INVALID = "invalid"  # bad input
    UNKNOWN = "unknown"  # under way, or the server failed meanwhile


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    at: float
    user: str
    token: int | None  # None for the one in the server's home
    address: str  # that the request came from
    action: str  # the route's name, as in the OpenAPI document
    target: str
    detail: str = ""
    outcome: AuditOutcome = AuditOutcome.UNKNOWN


@dataclass(frozen=True, slots=True)
class AuditFilter:
    user: str | None = None
    action: str | None = None  # any part of it, so that 'token' finds create_token and revoke_token
    target: str | None = None  # whole words of it, like 'job 12' or a node's name
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True, slots=True)
class AuditPage:
    entries: tuple[AuditEntry, ...]  # newest first
    next: int | None
    pruned_until: float | None = None  # if the period asked for began before this, from which entries are kept
