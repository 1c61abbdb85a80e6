"""CPU, memory and device limits, set only in control groups that Rota makes beneath the one it was started in."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rota._supervisor.system import devices
from rota._supervisor.system.processes import ProcessTable

_CPU_PERIOD = 100_000  # microseconds; the kernel's default
_OWN_LEAF = "rota-server"


class _UnavailableError(Exception):
    """The system does not let Rota use a controller."""


@dataclass(frozen=True)
class Parent:
    """The group in which to make a run's group."""

    path: Path
    unified: bool  # cgroup v2


Parents = dict[str, Parent | str]  # by controller; a string says why there is none


@dataclass
class Confinement:
    """The limits in force on one run."""

    groups: list[Path] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)  # by controller
    why_not: str = ""

    def note_lack(self, sentence: str) -> None:
        self.why_not = f"{self.why_not} {sentence}".lstrip()

    def ran_out_of_memory(self) -> bool:
        for group in self.groups:
            for name in ("memory.events", "memory.oom_control"):
                with suppress(OSError):
                    counts = dict(line.split() for line in (group / name).read_text().splitlines())
                    if int(counts.get("oom_kill", 0)):
                        return True
        return False


def confine(pid: int, name: str, requests: dict[str, int], parents: Parents) -> Confinement:
    """Limit a process and all it starts, as far as the system allows. A request of 0 asks for no limit."""
    confinement = Confinement()
    for controller, amount in requests.items():
        if not amount:
            continue
        try:
            _limit(pid, name, controller, amount, parents[controller], confinement)
        except (OSError, _UnavailableError) as error:
            confinement.note_lack(f"No {'CPU' if controller == 'cpu' else controller} limit: {_cause(error)}.")
    return confinement


def deny_devices(
    pid: int, name: str, denied: Sequence[devices.Device], into: Confinement, proc: Path = Path("/proc/self")
) -> None:
    """Keep a process and all it starts from opening these devices, as far as the system allows."""
    try:
        parent = _current_group("devices", proc)
        # In v2 a process has one group for everything, so this must be the one that any limits are on.
        above = parent.path.parent if parent.unified and parent.path.name == _OWN_LEAF else parent.path
        group = _make_group(above / name, into)
        (devices.deny_in_v2 if parent.unified else devices.deny_in_v1)(group, denied)
        (group / "cgroup.procs").write_text(str(pid))
    except (OSError, _UnavailableError) as error:
        into.note_lack(f"Nothing keeps it off other GPUs: {_cause(error)}.")


def find_parent(controller: str, server: int, proc: Path = Path("/proc/self")) -> Parent | str:
    """Where this process may make groups that use the controller, or why it may not."""
    try:
        parent = _current_group(controller, proc)
        return _delegate(parent.path, controller, server) if parent.unified else parent
    except (OSError, _UnavailableError) as error:
        return _cause(error)


def why_unavailable(controller: str, proc: Path = Path("/proc/self")) -> str | None:
    """What would keep a process from setting such limits, as far as can be told without changing anything."""
    try:
        parent = _current_group(controller, proc)
        group = _delegating(parent.path, controller) if parent.unified else parent.path
    except (OSError, _UnavailableError) as error:
        return _cause(error)
    return None if os.access(group, os.W_OK) else f"this account may not make groups in {group}"


def members(groups: Iterable[Path]) -> set[int]:
    pids: set[int] = set()
    for group in _with_subgroups(groups):
        with suppress(OSError):
            pids |= _direct_members(group)
    return pids


def remove(groups: Iterable[Path]) -> None:
    for group in _with_subgroups(groups):
        with suppress(OSError):
            group.rmdir()


def _limit(pid: int, name: str, controller: str, amount: int, parent: Parent | str, into: Confinement) -> None:
    if isinstance(parent, str):
        raise _UnavailableError(parent)
    group = _make_group(parent.path / name, into)
    if controller == "cpu":
        (group / ("cpu.max" if parent.unified else "cpu.cfs_quota_us")).write_text(str(amount * _CPU_PERIOD))
    else:
        (group / ("memory.max" if parent.unified else "memory.limit_in_bytes")).write_text(str(amount))
        swap, allowed = ("memory.swap.max", 0) if parent.unified else ("memory.memsw.limit_in_bytes", amount)
        with suppress(OSError):  # absent where swap is not accounted
            (group / swap).write_text(str(allowed))
    (group / "cgroup.procs").write_text(str(pid))
    into.limits[controller] = amount


def _make_group(group: Path, into: Confinement) -> Path:
    if group not in into.groups:  # controllers may share a hierarchy
        group.mkdir(0o755)
        into.groups.append(group)
    return group


def _current_group(controller: str, proc: Path) -> Parent:
    lines = (line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines())
    paths = {name: Path(path) for _, names, path in lines for name in names.split(",")}
    unified = controller not in paths  # v2's line names no controller
    if path := paths.get("" if unified else controller):
        for line in (proc / "mountinfo").read_text().splitlines():
            mount, _, filesystem = line.partition(" - ")
            root, mount_point = mount.split()[3:5]
            kind, *_, options = filesystem.split()
            fits = kind == "cgroup2" if unified else kind == "cgroup" and controller in options.split(",")
            if fits and path.is_relative_to(root):
                return Parent(mount_point / path.relative_to(root), unified)
    raise _UnavailableError(f"no control group with the {controller} controller is mounted")


def _delegating(current: Path, controller: str) -> Path:
    group = current.parent if current.name == _OWN_LEAF else current
    if controller not in (group / "cgroup.controllers").read_text().split():
        raise _UnavailableError(f"the {controller} controller is not delegated to {group}")
    return group


def _delegate(current: Path, controller: str, server: int) -> Parent:
    """Have a v2 group hand the controller down to its children."""
    group = _delegating(current, controller)
    if controller not in (group / "cgroup.subtree_control").read_text().split():
        if (group / "cgroup.type").exists():  # which only the machine's root group lacks
            _vacate(group, server)
        (group / "cgroup.subtree_control").write_text(f"+{controller}")
    return Parent(group, unified=True)


def _vacate(group: Path, server: int) -> None:
    """Move Rota's own processes into a leaf, as a v2 group that hands controllers down must be empty."""
    occupants = _direct_members(group)
    table = ProcessTable()
    others = {process.pid for process in set(table.all) - table.descendants([server])} - {server}
    if occupants & (others | {0}):  # 0 stands for a process outside this container
        raise _UnavailableError(
            f"the server shares {group} with other programs; start it in a group of its own,"
            " such as a systemd unit with Delegate=yes"
        )
    (group / _OWN_LEAF).mkdir(exist_ok=True)
    for pid in occupants:
        with suppress(ProcessLookupError):
            (group / _OWN_LEAF / "cgroup.procs").write_text(str(pid))


def _direct_members(group: Path) -> set[int]:
    return {int(pid) for pid in (group / "cgroup.procs").read_text().split()}


def _with_subgroups(groups: Iterable[Path]) -> Iterator[Path]:
    """Deepest first. A job may have made groups of its own."""
    return (Path(path) for group in groups for path, _, _ in os.walk(group, topdown=False))


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot use {error.filename} ({error.strerror})"
    return str(error)
