"""Records who changed what. Every request that is not a GET gets an entry, whether or not its route says more.

The entry is committed before the route runs, so nothing changes without one. Its outcome is added before the answer.
A route that takes `OwnAudit` spares those two commits: it puts the entry into the one that makes its change.
"""

import asyncio
import logging
import re
from dataclasses import replace
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from rota._api.users import AuditEntry, AuditOutcome
from rota._errors import RotaError, UnreachableError, visible
from rota._server.control.loop import ControlLoop
from rota._store.audit import AuditLog

logger = logging.getLogger(__name__)

CHANGE_KEY = "rota.change"  # in a request's scope

_LONGEST_TEXT = 4000
_TOKEN = re.compile(r"rota(-code|-session)?_[\w-]{43}")


class Change:
    """One request's entry in the audit log."""

    def __init__(self, control: ControlLoop, log: AuditLog) -> None:
        self._control = control
        self._log = log
        self._entry: AuditEntry | None = None  # while there may be more to write
        self._is_stored = False
        self._description: tuple[str, str] | None = None

    def describe(self, target: str, detail: str = "") -> None:
        """Say what is changed, like 'job 12' or 'n1 n2', and how. Pass no secret, and no job's variable."""
        self._description = _as_text(target), _as_text(detail)

    async def begin(self, entry: AuditEntry, *, left_to_route: bool = False) -> None:
        entry = replace(entry, target=_as_text(entry.target))
        self._entry = entry if left_to_route else await self._control.call(lambda _: self._log.add(entry))
        self._is_stored = not left_to_route

    def as_done(self) -> AuditEntry:
        """For a route to commit with its change, and then to call `note_committed`."""
        assert self._entry and not self._is_stored
        return self._with_outcome(self._entry, AuditOutcome.DONE)

    def note_committed(self) -> None:
        self._entry = None

    async def conclude(self, outcome: AuditOutcome) -> None:
        """The first outcome stands. A description may come later, as on a WebSocket."""
        if (earlier := self._entry) is None:
            return
        entry = self._with_outcome(earlier, outcome if earlier.outcome is AuditOutcome.UNKNOWN else earlier.outcome)
        if self._is_stored and entry == earlier:
            return
        write, self._entry = (self._log.amend, entry) if self._is_stored else (self._log.add, None)
        try:
            try:
                await self._control.call(lambda _: write(entry))
            except UnreachableError:  # the server is stopping, perhaps by this very request
                await asyncio.to_thread(write, entry)
        except RotaError as error:
            logger.error(
                "The audit log lacks the outcome of %s by %s: %s. %s", entry.action, entry.user, outcome, error
            )

    def _with_outcome(self, entry: AuditEntry, outcome: AuditOutcome) -> AuditEntry:
        target, detail = self._description or (entry.target, entry.detail)
        return replace(entry, target=target, detail=detail, outcome=outcome)


def outcome_of(status: int) -> AuditOutcome:
    if status < 400:
        return AuditOutcome.DONE
    if status in (401, 403):
        return AuditOutcome.DENIED
    return AuditOutcome.INVALID if status < 500 else AuditOutcome.UNKNOWN


def _as_text(text: str) -> str:
    """One line that any database takes, less any token that was pasted in the wrong place."""
    text = _TOKEN.sub("[a token]", text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}..."
    return visible(text)


async def _change(connection: HTTPConnection) -> Change:
    change: Change = connection.scope[CHANGE_KEY]
    return change


async def commits_own_entry(connection: HTTPConnection) -> Change:
    return await _change(connection)


async def changes_nothing() -> None:
    """Marks a route that only asks a question, though it is not a GET."""


Audit = Annotated[Change, Depends(_change)]
OwnAudit = Annotated[Change, Depends(commits_own_entry)]
CHANGES_NOTHING = Depends(changes_nothing)
