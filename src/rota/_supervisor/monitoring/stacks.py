"""Writes where each process of a stalled run is stuck to the run's log. Local variables are never shown.

All of it happens in a child that has the job's account and limits, as py-spy and the processes are the job's own.
"""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from rota._supervisor import children
from rota._supervisor.command import Surroundings, execute
from rota._supervisor.system.descriptors import write_all
from rota._supervisor.system.processes import Process, ProcessTable, find
from rota._supervisor.workplace import Workplace

PATIENCE = 30.0  # seconds for all of a run's processes
_HEADING = "rota: The job has stalled."

_DUMP_SIGNAL = signal.SIGRTMAX - 3  # rota.job has faulthandler take it
_MOST_PROCESSES = 64
_MOST_THREADS = 64
_MOST_BYTES = 1 << 16  # of one process's stacks
_PY_SPY_PATIENCE = 5.0
_DUMP_PATIENCE = 1.0
_DUMP_PAUSE = 0.05


def start_saving(surroundings: Surroundings, output: int, visitors: Collection[int]) -> Process | None:
    """Returns the child, unless it is done. `visitors` are the supervisor's children that serve `rota exec`."""
    table = ProcessTable()
    found = table.descendants([os.getpid()]) - table.descendants(visitors)
    stuck = sorted((each for each in found if each.pid not in visitors), key=lambda each: (each.start_ticks, each.pid))
    return find(children.start(partial(_save, surroundings, output, stuck), keep=[output]))


def _save(surroundings: Surroundings, output: int, stuck: list[Process]) -> None:
    for stream in (1, 2):  # the second was the log file itself, which the job's account must not hold
        os.dup2(output, stream)
    surroundings.join_groups()
    if surroundings.account:
        surroundings.account.assume()
    spec = surroundings.spec
    _say(f"\n{_HEADING} These are its processes on {spec.node}, oldest first.")
    for process in stuck[:_MOST_PROCESSES]:
        if process.is_alive():
            source, stacks = _stacks_of(process, spec.environment.get("PATH", ""), Workplace(Path(spec.workplace)))
            _say(f"rota: Process {process.pid} ({_read(Path(f'/proc/{process.pid}/comm'))}), from {source}:\n{stacks}")
    if len(stuck) > _MOST_PROCESSES:
        _say(f"rota: {len(stuck) - _MOST_PROCESSES:,} more are left out.")


def _stacks_of(process: Process, search_path: str, workplace: Workplace) -> tuple[str, str]:
    with suppress(OSError):
        if process.program().startswith("python") and (stacks := _from_py_spy(process, search_path)):
            return "py-spy", stacks
    with suppress(OSError):
        if stacks := _from_faulthandler(process, workplace.stacks_file):
            return "faulthandler", stacks
    return "/proc", _from_proc(process)


def _from_py_spy(process: Process, search_path: str) -> str:
    """Empty if it is not installed, or may not read the process."""
    answer = os.memfd_create("stacks")

    def run() -> None:
        os.dup2(answer, 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        execute(["py-spy", "dump", "--pid", str(process.pid)], "/", {"PATH": search_path})

    try:
        if children.wait(children.start(run, keep=[answer]), _PY_SPY_PATIENCE) != 0:
            return ""
        dump = os.pread(answer, _MOST_BYTES, 0).decode(errors="replace")
    finally:
        os.close(answer)
    return dump[dump.find("\nThread ") :].strip() if "\nThread " in dump else ""  # less its command line


def _from_faulthandler(process: Process, file: Path) -> str:
    """Only a process that has the file open and takes the signal is sent it: any other might die of it."""
    if not (process.handles(_DUMP_SIGNAL) and _has_open(process, file)):
        return ""
    size = before = file.stat().st_size
    process.send(_DUMP_SIGNAL)
    deadline = time.monotonic() + _DUMP_PATIENCE
    while time.monotonic() < deadline:
        time.sleep(_DUMP_PAUSE)
        last, size = size, file.stat().st_size
        if size == last > before:
            break
    with file.open("rb") as dumps:
        return os.pread(dumps.fileno(), _MOST_BYTES, before).decode(errors="replace").strip()


def _has_open(process: Process, file: Path) -> bool:
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(OSError):
            if link.readlink() == file:
                return True
    return False


def _from_proc(process: Process) -> str:
    lines = []
    with suppress(OSError):
        for thread in sorted(Path(f"/proc/{process.pid}/task").iterdir(), key=lambda each: int(each.name)):
            state = _read(thread / "status").partition("State:\t")[2].partition("\n")[0]
            call = _read(thread / "wchan").lstrip("0")
            lines.append(f"Thread {thread.name} ({_read(thread / 'comm')}): {state}{f' in {call}' if call else ''}")
    return "\n".join(lines[:_MOST_THREADS])


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""


def _say(text: str) -> None:
    write_all(1, f"{text}\n".encode(errors="replace"))
