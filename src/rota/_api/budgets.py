"""The budget tree as its managers see it, changes to it, and requests for more. See docs/reference/budgets.md.

A share is entered as '40%' (of the budget above), '10% of cluster', '500 GPU-hours a week' (or '500h'), or a bare
number, which is relative to those beside it. Moments are seconds since 1970.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Literal


@dataclass(frozen=True, slots=True)
class BudgetEdit:
    """What is to happen to one budget. What is left out stays as it is."""

    path: str
    action: Literal["set", "create", "close", "reopen"] = "set"
    share: str | float | None = None
    user_shares: Mapping[str, str | float] = field(default_factory=dict)  # in a project; 1 is everybody's default
    add_managers: Sequence[str] = ()
    remove_managers: Sequence[str] = ()
    add_members: Sequence[str] = ()
    remove_members: Sequence[str] = ()

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class BudgetProposal:
    """A change, to be checked, previewed or made. It has one of `edits`, `yaml`, `undo` and `grant`.

    A grant may also have a share, as an edit, and dates, which then replace those that were asked for.
    """

    edits: Sequence[BudgetEdit] = ()
    _: KW_ONLY
    yaml: str | None = None  # the text of an export
    undo: int | None = None  # a change's id
    grant: int | None = None  # a request's id
    reason: str = ""
    start: float | None = None  # None for now
    until: float | None = None  # None for good
    expected: str | None = None  # the `id` of a plan; any other change is then refused

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class Portion:
    """One share, in each of the ways that it can be read."""

    weight: float  # relative to those beside it
    of_parent: float  # from 0 to 1; for a user, of the project
    of_cluster: float
    gpu_hours_a_week: float  # if all of today's GPUs are healthy; weighted by GPU type


@dataclass(frozen=True, slots=True)
class UserPortion:
    user: str
    portion: Portion  # while all who are listed beside them have work


@dataclass(frozen=True, slots=True)
class Branch:
    """A budget, with its people."""

    path: str
    is_project: bool
    closed: bool  # itself, or one above it; it then has a part of nothing
    portion: Portion
    managers: tuple[str, ...]
    members: tuple[str, ...]
    users: tuple[UserPortion, ...]  # of a project: its members, and others who were given a share
    may_resize: bool  # the caller may change its share, close or reopen it, and name its managers
    may_divide: bool  # the caller may create budgets in it, or name its members and their shares
    differs_from_file: bool  # the database's values for it are not the cluster file's


@dataclass(frozen=True, slots=True)
class BudgetTree:
    branches: tuple[Branch, ...]  # parents before their children
    gpu_hours_a_week: float  # of the whole cluster


@dataclass(frozen=True, slots=True)
class BudgetFile:
    yaml: str


class Aspect(StrEnum):
    OPEN = "open"  # true or false; null for a budget that does not exist
    SHARE = "share"  # its weight
    USER_SHARE = "user_share"  # null for the default
    MANAGER = "manager"  # true or null
    MEMBER = "member"


@dataclass(frozen=True, slots=True)
class Move:
    """One stored value, before and after."""

    path: str
    aspect: Aspect
    user: str  # empty for `open` and `share`
    before: bool | float | None
    after: bool | float | None


@dataclass(frozen=True, slots=True)
class Shift:
    """A budget whose part of the cluster changes, perhaps only because a neighbour's share does."""

    path: str
    before: Portion | None  # None while it is closed, or does not exist
    after: Portion | None


@dataclass(frozen=True, slots=True)
class BudgetPlan:
    """What a proposal would do. For one that starts later, what it would do if it started now."""

    id: str  # stands for the moves, the shifts, and the jobs that would end
    summary: tuple[str, ...]  # a sentence for each thing that changes; empty if nothing would
    moves: tuple[Move, ...]
    shifts: tuple[Shift, ...]
    effects: tuple[str, ...]  # on jobs, and on other changes, a sentence each
    start: float | None = None
    until: float | None = None


class ChangeKind(StrEnum):
    EDIT = "edit"
    YAML = "yaml"
    GRANT = "grant"
    UNDO = "undo"
    END = "end"  # of a change that had an end date
    FILE = "file"  # the cluster file's budgets changed


class ChangeState(StrEnum):
    SCHEDULED = "scheduled"
    TEMPORARY = "temporary"  # in force until its end date
    MADE = "made"
    ENDED = "ended"
    UNDONE = "undone"
    DROPPED = "dropped"  # it could not start; `note` says why


@dataclass(frozen=True, slots=True)
class BudgetChange:
    """An entry in the history."""

    id: int
    at: float  # when it was entered
    by: str
    kind: ChangeKind
    state: ChangeState
    reason: str
    summary: tuple[str, ...]
    moves: tuple[Move, ...]
    shifts: tuple[Shift, ...]
    effects: tuple[str, ...] = ()
    start: float | None = None
    until: float | None = None
    took_effect_at: float | None = None
    refers_to: int | None = None  # the change that it undoes or ends, or the request that it grants
    note: str = ""


@dataclass(frozen=True, slots=True)
class ChangePage:
    changes: tuple[BudgetChange, ...]  # newest first
    next: int | None


@dataclass(frozen=True, slots=True)
class BudgetAsk:
    """A request for more, as it is sent."""

    path: str
    share: str | float  # the whole of what is wanted, not the increase
    reason: str
    personal: bool = False  # for the asker's own share within that project
    start: float | None = None
    until: float | None = None

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


class RequestState(StrEnum):
    OPEN = "open"
    GRANTED = "granted"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, slots=True)
class BudgetRequest:
    id: int
    at: float
    by: str
    ask: BudgetAsk
    summary: str  # what was asked for, against what there was then
    sent_to: tuple[str, ...]  # the nearest managers; any above them, or an operator, may answer too
    state: RequestState = RequestState.OPEN
    answered_by: str | None = None
    answered_at: float | None = None
    answer: str = ""
    change: int | None = None  # that granted it
    may_answer: bool = False  # the caller may grant or decline it


@dataclass(frozen=True, slots=True)
class RequestPage:
    requests: tuple[BudgetRequest, ...]  # newest first
    next: int | None
