"""All that a job sees of Rota on its node: a folder of its own, apart from the supervisor's records.

    rota-12.1-3fa09c1e/     the supervisor's; others may only pass through it
        peers.json          the job's to read
        requeue             a named pipe, the job's to write
        run/                the job's; rota.job keeps its marks here
        scratch/            the job's

The job cannot replace these four, but it can put anything inside the last two. So the supervisor, which may be
root, opens nothing that it finds there, and has them emptied under the job's own account.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rota._supervisor import children
from rota._supervisor.records import RunFolder
from rota._supervisor.system.accounts import Account

# rota.job knows these by name.
_STOP, _FINISHED, _HEARTBEAT, _CHECKPOINTED, _STACKS = "stop", "finished", "heartbeat", "checkpointed", "stacks"
_UTILISATION = "utilisation"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_LONGEST_EMPTYING = 600.0  # seconds


class Workplace:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.peers_file = path / "peers.json"
        self.requeue_pipe = path / "requeue"
        self.marks = path / "run"
        self.scratch = path / "scratch"
        self.stacks_file = self.marks / _STACKS

    def create(self, account: Account | None) -> None:
        if account:
            _check_trusted(self.path.parent)
        try:
            self.path.mkdir(0o700)
        except OSError as error:
            raise OSError(f"no scratch folder can be made in {self.path.parent} ({error.strerror})") from None
        try:
            for folder in (self.marks, self.scratch):
                folder.mkdir(0o700)
                if account:
                    os.chown(folder, account.uid, account.gid)
            self.path.chmod(0o711 if account else 0o700)
        except OSError:
            self.remove()
            raise
        with suppress(OSError):  # held for as long as the supervisor lives: systemd-tmpfiles spares what is locked
            fcntl.flock(os.open(self.path, _FOLDER), fcntl.LOCK_SH | fcntl.LOCK_NB)

    def copy_peers(self, source: Path) -> None:
        """Atomically, as the job may read the file at any moment."""
        content = source.read_bytes()
        with self._opened() as own:
            owner = os.stat(self.marks.name, dir_fd=own)
            draft = f"peers-{os.getpid()}.draft"
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600, dir_fd=own), "wb") as file:
                file.write(content)
                os.fchown(file.fileno(), owner.st_uid, -1)
            os.rename(draft, self.peers_file.name, src_dir_fd=own, dst_dir_fd=own)

    def mark_stop(self) -> None:
        with suppress(OSError):  # O_EXCL follows no link
            os.close(os.open(self.marks / _STOP, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644))

    def is_marked_finished(self) -> bool:
        return os.path.lexists(self.marks / _FINISHED)

    def heartbeat_stamp(self) -> int | None:
        return _stamp(self.marks / _HEARTBEAT)

    def checkpoint_stamp(self) -> int | None:
        return _stamp(self.marks / _CHECKPOINTED)

    def stated_utilisation(self) -> str:
        """What a job says of its emulated GPUs. It is the target of a link, which is read without opening anything."""
        try:
            return str((self.marks / _UTILISATION).readlink())
        except OSError:
            return ""

    def invite_stacks(self) -> None:
        """Have rota.job get ready to dump its stacks. Call it before the job runs."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with suppress(OSError), os.fdopen(os.open(self.stacks_file, flags, 0o600), "wb") as file:
            os.fchown(file.fileno(), self.marks.lstat().st_uid, -1)

    def remove(self) -> bool:
        """Call it once the job's processes are gone. False if something had to be left."""
        with suppress(OSError), self._opened() as own:
            for mark in (_STOP, _FINISHED, _HEARTBEAT, _CHECKPOINTED, _STACKS, _UTILISATION):
                with suppress(OSError):
                    (self.marks / mark).unlink()
            for folder in (self.marks, self.scratch):
                with suppress(OSError):
                    _remove_jobs_folder(folder)
            for name in os.listdir(own):  # noqa: PTH208
                with suppress(IsADirectoryError):
                    os.unlink(name, dir_fd=own)
            self.path.rmdir()
        return not os.path.lexists(self.path)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Once the folder is gone, as after a reboot, anyone may have made another with its name."""
        descriptor = os.open(self.path, _FOLDER)
        try:
            found = os.fstat(descriptor)
            if found.st_uid != os.geteuid() or found.st_mode & 0o022:
                raise PermissionError(f"{self.path} is not Rota's")
            yield descriptor
        finally:
            os.close(descriptor)


def share_peers(run: RunFolder, source: Path) -> None:
    """Give a running job the gang's newest peers file."""
    with suppress(OSError):
        if (start := run.read_start()) and start.workplace:
            Workplace(Path(start.workplace)).copy_peers(source)


def _stamp(mark: Path) -> int | None:
    try:
        return mark.lstat().st_ctime_ns
    except OSError:
        return None


def _check_trusted(root: Path) -> None:
    """Whoever could rename a folder on the way to a workplace could steer what the supervisor does in it."""
    for folder in (root, *root.parents):
        try:
            found = folder.lstat()
        except OSError as error:
            raise OSError(f"no scratch folder can be made in {root} ({error.strerror})") from None
        if found.st_uid not in (0, os.geteuid()) or (found.st_mode & 0o022 and not found.st_mode & stat.S_ISVTX):
            raise PermissionError(
                f"{folder} is not safe for scratch folders, as other accounts can rename what is in it;"
                " it must belong to root, with mode 755 or 1777"
            )


def _remove_jobs_folder(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:  # EBUSY: what is mounted there is not ours to empty
            raise
        owner = folder.lstat()

        def empty_as_owner() -> None:
            Account("", owner.st_uid, owner.st_gid, [], "").assume()
            _empty(folder)

        children.wait(children.start(empty_as_owner), _LONGEST_EMPTYING)
        folder.rmdir()


def _empty(folder: Path) -> None:
    """Each subfolder is moved to the top before it is entered.

    So no tree is too deep, and no mount is entered, as a mount point cannot be moved.
    """
    folder.chmod(0o700)
    top = os.open(folder, _FOLDER)
    pending = _clear_level(top, top)
    while pending:
        name = pending.pop()
        with suppress(OSError):
            inner = os.open(name, _FOLDER, dir_fd=top)
            try:
                pending += _clear_level(inner, top)
            finally:
                os.close(inner)
            os.rmdir(name, dir_fd=top)


def _clear_level(folder: int, top: int) -> list[str]:
    """Delete a folder's files and move its subfolders to the top. Returns their new names."""
    moved = []
    for name in os.listdir(folder):
        with suppress(OSError):
            try:
                os.unlink(name, dir_fd=folder)
            except IsADirectoryError:
                new_name = os.urandom(8).hex()
                if not os.access(name, os.R_OK | os.W_OK | os.X_OK, dir_fd=folder):
                    os.chmod(name, 0o700, dir_fd=folder)
                os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=top)
                moved.append(new_name)
    return moved
