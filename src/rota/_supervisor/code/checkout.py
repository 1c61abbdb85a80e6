"""Asks git what a checkout holds: at submission, and again on a node, so both see it in the same way.

Git runs programs that a repository names, so this is only ever called with the rights of the job's owner.
"""

import hashlib
import os
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

# Of untracked files only these count as code, as the rest is mostly what jobs have written.
_SOURCES = ("py", "pyx", "sh", "c", "cc", "cpp", "cu", "cuh", "h", "hpp", "rs", "jl", "toml", "yaml", "yml", "gin")
_OUTPUTS = (".ckpt", ".pt", ".pth", ".safetensors", ".log", ".out")  # never code, even if tracked
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")
_MOST_READ = 1 << 20  # from each end of a file
_MOST_NAMED = 5


class GitError(Exception):
    """Its message is a clause."""


class Checkout:
    def __init__(self, folder: str, environment: Mapping[str, str], patience: float) -> None:
        """All that is asked of it together may take `patience` seconds."""
        self._environment = {name: value for name, value in environment.items() if name not in _REDIRECTIONS}
        self._deadline = time.monotonic() + patience
        self.root = folder
        self.root = self.git("rev-parse", "--show-toplevel").removesuffix("\n")

    def git(self, *arguments: str, allowed: Sequence[int] = (0,)) -> str:
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", self.root, *arguments],
                env=self._environment | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._time_left(),
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GitError("git took too long") from None
        except OSError as error:
            raise GitError(f"git cannot be run ({error.strerror})") from None
        if done.returncode not in allowed:
            said = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
            raise GitError(f"git says: {said[:200].rstrip('.')}")
        return os.fsdecode(done.stdout)

    def paths(self, command: str, *arguments: str) -> list[str]:
        return self.git(command, "-z", *arguments).split("\0")[:-1]

    def commit(self) -> str:
        """Empty before the first."""
        return self.git("rev-parse", "--verify", "--quiet", "HEAD", allowed=(0, 1)).strip()

    def changes(self) -> dict[str, str]:
        """A digest for each uncommitted file, the tracked ones first."""
        untracked = self.paths("ls-files", "--others", "--exclude-standard", "--", *(f"*.{end}" for end in _SOURCES))
        return {path: self._digest(path) for path in (*self._edited(), *untracked)}

    def differences(self, commit: str, changes: Mapping[str, str], complete: bool) -> list[str]:
        """The files whose content is not as recorded. Files that were never tracked or recorded do not count."""
        suspects = set(self._edited() if complete else ())
        if commit and (now := self.commit()) != commit:
            suspects.update(self.paths("diff-tree", "-r", "--name-only", commit, now))
        altered = {path for path, digest in changes.items() if self._digest(path) != digest}
        return sorted(path for path in altered | (suspects - changes.keys()) if not path.endswith(_OUTPUTS))

    def _edited(self) -> list[str]:
        entries = self.paths("status", "--porcelain", "--no-renames", "--untracked-files=no")
        return [entry[3:] for entry in entries if not entry.endswith(_OUTPUTS)]

    def _digest(self, name: str) -> str:
        """Empty for what is missing or unreadable."""
        path, patience = Path(self.root, name), self._time_left()
        try:
            found = path.lstat()
            if stat.S_ISLNK(found.st_mode):
                return digest_of(str(path.readlink()))
            if stat.S_ISDIR(found.st_mode) and (path / ".git").exists():
                inner = Checkout(str(path), self._environment, patience)
                return digest_of(inner.commit(), *(part for each in inner._edited() for part in inner._entry(each)))
            if not stat.S_ISREG(found.st_mode):
                return ""
            with path.open("rb") as file:
                content = hashlib.sha256(file.read(_MOST_READ))
                file.seek(max(_MOST_READ, found.st_size - _MOST_READ))
                content.update(file.read(_MOST_READ))
            return digest_of(str(found.st_size), content.hexdigest())
        except OSError:
            return ""

    def _entry(self, name: str) -> tuple[str, str]:
        return name, self._digest(name)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise GitError("reading the checkout took too long")
        return left


def digest_of(*texts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:16]


def listed(paths: Sequence[str], count: int | None = None) -> str:
    """The first few, with nothing in them that a terminal would obey."""
    shown = [path[:200] if path.isprintable() else ascii(path[:200]) for path in paths[:_MOST_NAMED]]
    more = (len(paths) if count is None else count) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
