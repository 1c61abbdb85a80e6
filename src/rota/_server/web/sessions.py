"""Browsers' sessions, and the one-use codes that open them. Each stands for a token, and falls with it."""

import json
import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass

from rota._api.sessions import Pass
from rota._disk import write_private
from rota._errors import RotaError
from rota._home import Home
from rota._model.units import DAY, MINUTE
from rota._plain import from_plain, to_plain
from rota._store.users import digest_of

logger = logging.getLogger(__name__)

CODE_PREFIX = "rota-code_"
SESSION_PREFIX = "rota-session_"
CODE_LIFETIME = 2 * MINUTE
SESSION_LIFETIME = 30 * DAY
MOST_PER_TOKEN = 20  # of each; the oldest gives way

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Grant:
    token: str  # its digest
    expires_at: float


Grants = dict[str, Grant]  # by the digest of their own secret, oldest first


class Sessions:
    """Any thread may call. Sessions are kept in the home, so that a wall display outlasts a restart."""

    def __init__(self, home: Home) -> None:
        self.on_change: Callable[[], object] = lambda: None
        self._file = home.path / "sessions.json"
        self._sessions = self._read()
        self._sessions_lock = threading.Lock()  # held while the file is written, so the event loop never takes it
        self._codes: Grants = {}
        self._codes_lock = threading.Lock()

    def make_code(self, token: str, now: float) -> Pass:
        code = Pass(CODE_PREFIX + secrets.token_urlsafe(32), now + CODE_LIFETIME)
        with self._codes_lock:
            self._codes = _with(self._codes, code, token, now)
        return code

    def spend_code(self, digest: str, now: float) -> Grant | None:
        with self._codes_lock:
            return _if_current(self._codes.pop(digest, None), now)

    def open(self, token: str, now: float, token_expires_at: float | None) -> Pass:
        ends = now + SESSION_LIFETIME
        session = Pass(SESSION_PREFIX + secrets.token_urlsafe(32), min(ends, token_expires_at or ends))
        with self._sessions_lock:
            self._keep(_with(self._sessions, session, token, now))
        return session

    def find(self, digest: str, now: float) -> Grant | None:
        return _if_current(self._sessions.get(digest), now)

    def end(self, digest: str) -> None:
        with self._sessions_lock:
            self._keep({each: grant for each, grant in self._sessions.items() if each != digest})

    def _keep(self, sessions: Grants) -> None:
        self._sessions = sessions
        self.on_change()
        try:
            write_private(self._file, json.dumps({"format": _FORMAT, "sessions": to_plain(sessions)}) + "\n")
        except OSError as error:
            raise RotaError(f"The server cannot write its list of sessions: {error.strerror}.") from error

    def _read(self) -> Grants:
        try:
            data = json.loads(self._file.read_bytes())
            if data["format"] == _FORMAT:
                return {digest: from_plain(Grant, grant) for digest, grant in data["sessions"].items()}
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        logger.warning("%s is damaged, or is from a newer Rota. Every browser has to sign in again.", self._file)
        return {}


def _if_current(grant: Grant | None, now: float) -> Grant | None:
    return grant if grant and now < grant.expires_at else None


def _with(grants: Grants, new: Pass, token: str, now: float) -> Grants:
    current = {digest: grant for digest, grant in grants.items() if _if_current(grant, now)}
    current[digest_of(new.secret)] = Grant(token, new.expires_at)
    for digest in [digest for digest, grant in current.items() if grant.token == token][:-MOST_PER_TOKEN]:
        del current[digest]
    return current
