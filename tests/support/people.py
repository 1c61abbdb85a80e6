"""Users of a live server, and the Unix accounts that stand in for theirs. No account is made or changed."""

import os
import pwd
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from rota._supervisor.system import accounts
from tests.support.live import Live

ACCOUNTS = ("nobody", "daemon", "bin")


def _can_separate() -> bool:
    return accounts.can_switch() and set(ACCOUNTS) <= {entry.pw_name for entry in pwd.getpwall()}


OWNER = accounts.own().name
SHARED_ACCOUNT = {"account": "nobody" if os.geteuid() == 0 else OWNER, "unseparated": True}
needs_accounts = pytest.mark.skipif(not _can_separate(), reason=f"running jobs as {ACCOUNTS} needs root and them")


def api(live: Live, token: str | None = None) -> httpx.Client:
    """With the owner's token, unless given another or an empty one."""
    token = live.home.token() if token is None else token
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = f"{live.home.address().url}/api/v1"
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)


def add_user(live: Live, name: str, **fields: object) -> str:
    """Their token. Unless told otherwise they share one account with the others, which works without root too."""
    with api(live) as owner:
        answer = owner.post("/users", json={"name": name, **({} if "account" in fields else SHARED_ACCOUNT), **fields})
    assert answer.status_code == 201, answer.text
    return answer.json()["token"]["secret"]


@contextmanager
def open_folder() -> Iterator[Path]:
    """One that any account can enter. Pytest's are private, which would hide whether Rota's own files are."""
    folder = Path(tempfile.mkdtemp(prefix="rota-", dir="/tmp"))
    try:
        folder.chmod(0o755)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
