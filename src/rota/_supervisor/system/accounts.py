"""The Unix accounts that jobs run as."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path

# CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID and CAP_SETUID. Root in a container may lack any of them.
_CAPABILITIES = sum(1 << bit for bit in (0, 1, 5, 6, 7))


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str

    def assume(self) -> None:
        """For good: with all three user ids changed, the kernel drops every capability."""
        if os.getuid() != self.uid:
            os.setgroups(self.groups)
            os.setresgid(self.gid, self.gid, self.gid)
            os.setresuid(self.uid, self.uid, self.uid)

    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def runtime_variables(self) -> dict[str, str]:
        """For a container runtime. The commands that start and remove a container must look in the same place."""
        folder = Path(f"/run/user/{self.uid}")
        return self.variables() | ({"XDG_RUNTIME_DIR": str(folder)} if folder.is_dir() else {})


def can_switch() -> bool:
    """Whether this process may run jobs as other accounts."""
    lines = Path("/proc/self/status").read_bytes().splitlines()
    held = next(int(line.split()[1], 16) for line in lines if line.startswith(b"CapEff:"))
    return os.geteuid() == 0 and held & _CAPABILITIES == _CAPABILITIES


def why_not(account: str) -> str | None:
    """Why this process could not run a job as the account, or None if it could."""
    try:
        find(account)
    except PermissionError as error:
        return str(error)
    return None


def find(name: str) -> Account:
    """Raises PermissionError, with a clause that says why, unless a job can be run as this account."""
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise PermissionError(f"there is no account {name!r}") from None
    if entry.pw_uid == 0:
        raise PermissionError(f"the account {name!r} has user id 0, and no job runs as root")
    if entry.pw_uid != os.getuid() and not can_switch():
        raise PermissionError(f"Rota does not run as root, so it cannot switch to the account {name!r}")
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, os.getgrouplist(name, entry.pw_gid), entry.pw_dir)


def own() -> Account:
    """This process's account, which in a container may have no name."""
    try:
        entry = pwd.getpwuid(os.getuid())
    except KeyError:
        return Account(str(os.getuid()), os.getuid(), os.getgid(), os.getgroups(), "/")
    return Account(entry.pw_name, os.getuid(), os.getgid(), os.getgroups(), entry.pw_dir)
