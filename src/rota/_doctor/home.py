"""ROTA_HOME: whose it is, who can read it, and the disk under it."""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

from rota._doctor.findings import Said, Site, note, ok, problem
from rota._model.units import listed
from rota._supervisor.system import accounts

_GIB = 1 << 30
_LEAST_ROOM, _LITTLE_ROOM = _GIB // 10, 2 * _GIB
_LEAST_INODES = 1000
_OVER_A_NETWORK = re.compile(r"nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph|afs|9p|wekafs|fuse\.(ssh|gluster|ceph|s3).*")
_WITHOUT_PIPES = ("vfat", "exfat", "msdos", "vboxsf", "drvfs")
_IN_MEMORY = ("tmpfs", "ramfs")
_ELSEWHERE = "Set ROTA_HOME to a folder of your own on a local disk."


def folder(site: Site) -> Iterator[Said]:
    path = site.home.path
    nearest = _nearest_existing(path)
    if not nearest.is_dir():
        yield problem(f"{nearest} is not a folder, so Rota cannot keep its state in {path}.", _ELSEWHERE)
    elif nearest == path and (owner := path.stat().st_uid) != os.geteuid():
        yield problem(
            f"{path} belongs to user id {owner}, and you are {accounts.own().name} ({os.geteuid()}).",
            f"Run Rota as its owner, or take it over with `{_giving_back(path)}`, or set ROTA_HOME to your own.",
        )
    elif not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        yield problem(f"You cannot write in {nearest}.", f"Mend its mode, if it is yours. {_ELSEWHERE}")
    elif nearest != path:
        yield ok(f"{path} will be made when it is needed.")
    else:
        yield from list(_faults_within(site)) or [ok(f"{path} is yours, and its secrets are private.")]


def disk(site: Site) -> Iterator[Said]:
    path = _nearest_existing(site.home.path)
    keeps_state = site.runs_jobs or site.has_server
    kind, usage = file_system_of(path), os.statvfs(path)
    room = usage.f_bavail * usage.f_frsize
    where = f"{path} is on {kind}, with {room / _GIB:,.1f} GiB free."
    making_room = "Make room there. Jobs' output is in runs/, and copies of the database are in backups/."
    if room < _LEAST_ROOM or (usage.f_files and usage.f_favail < _LEAST_INODES):
        yield problem(f"{where} It is nearly out of {'space' if room < _LEAST_ROOM else 'inodes'}.", making_room)
    elif not keeps_state:
        yield ok(where)
    elif _OVER_A_NETWORK.fullmatch(kind):
        danger = "SQLite, locks and the pipes to jobs are safe there only while no other machine uses this folder."
        in_use = site.node_folders or site.has_server
        yield problem(f"{where} {danger}", _ELSEWHERE) if in_use else note(f"{where} {danger}", _ELSEWHERE)
    elif kind in _WITHOUT_PIPES:
        yield problem(f"{where} That has no named pipes or private files, and jobs need both.", _ELSEWHERE)
    elif kind in _IN_MEMORY:
        yield note(f"{where} A reboot loses all that is in it.", _ELSEWHERE)
    else:
        yield note(where, making_room) if room < _LITTLE_ROOM else ok(where)


def file_system_of(path: Path, mounts: Path = Path("/proc/self/mountinfo")) -> str:
    path, kind = path.resolve(), "an unknown file system"
    longest = 0
    for line in mounts.read_text(errors="surrogateescape").splitlines():
        mount, _, rest = line.partition(" - ")
        point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), mount.split()[4])
        if path.is_relative_to(point) and len(point) >= longest:  # a later mount hides an earlier one
            longest, kind = len(point), rest.split()[0]
    return kind


def _faults_within(site: Site) -> Iterator[Said]:
    path = site.home.path
    if path.stat().st_mode & stat.S_IWOTH:
        yield problem(f"Any account can replace the files in {path}.", f"chmod go-w {shlex.quote(str(path))}")
    if foreign := sorted(each.name for each in path.iterdir() if each.lstat().st_uid != os.geteuid()):
        message = f"In {path}, another account owns {listed(foreign)}, as after running Rota with sudo."
        yield note(message, _giving_back(path)) if os.geteuid() == 0 else problem(message, _giving_back(path))
    for secret in site.home.exposed_secrets():
        yield problem(f"Other accounts may be able to read {secret}.", f"chmod go= {shlex.quote(str(secret))}")


def _giving_back(path: Path) -> str:
    return shlex.join(["sudo", "chown", "-R", accounts.own().name, str(path)])


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))
