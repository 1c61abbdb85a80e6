"""Real git checkouts, and snapshots of them that are kept in memory."""

import hashlib
import io
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rota._api.code import Code, Snapshot
from rota._client import freezing
from rota._supervisor.code.checkout import Checkout

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def git(root: Path, *arguments: str) -> str:
    settings = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgsign=false")
    return subprocess.run(["git", *settings, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def write(root: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def repository(root: Path, files: dict[str, str]) -> Path:
    """With all that is not ignored committed."""
    git(write(root, files), "init", "--quiet")
    git(root, "add", ".")
    git(root, "commit", "--quiet", "--message", "Begin")
    return root


def recorded(root: Path) -> Code:
    checkout = Checkout(str(root), os.environ, 60)
    changes = checkout.changes()
    return Code(str(root), checkout.commit(), changes, len(changes))


def packed(root: Path) -> bytes:
    checkout = Checkout(str(root), os.environ, 60) if (root / ".git").exists() else None
    freezing.pack(freezing.select(root, checkout), ".", archive := io.BytesIO())
    return archive.getvalue()


def frozen_at(root: Path, archive: bytes, name: str = "1-abcdef") -> dict[str, object]:
    """The options of a launch that runs in a copy of the archive."""
    copy = str(root / ".rota-jobs" / name)
    snapshot = Snapshot(hashlib.sha256(archive).hexdigest(), len(archive), files=1, copy=copy)
    return {"code": Code(str(root), snapshot=snapshot), "folder": copy}
