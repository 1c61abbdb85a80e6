"""What an agent is told of its job, and keeps for srun in a folder that only the job's account can enter."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PAYLOAD_PREFIX = "ROTA_BATCH_"
KILL_WAIT = 30.0  # seconds between SIGTERM and SIGKILL, as in Slurm


@dataclass(frozen=True)
class Node:
    name: str  # Rota's
    address: str
    tasks: int
    cpus: int
    gpus: int
    host: str = ""  # what the job calls it: its name if that leads to it, or else an address
    port: int = 0  # its agent's


@dataclass(frozen=True)
class Plan:
    nodes: list[Node]
    rank: int
    key: str  # shared by this attempt's agents
    meeting_port: int  # the job's rendezvous, which the agents borrow before the script starts
    emulated: bool
    command: str  # the script, as it was named at submission
    work_folder: str
    output: str
    error: str
    input: str
    append: bool
    warning: int | None  # as in Batch
    warn_shell: bool
    warn_at: float | None  # seconds since 1970
    grace: float

    @property
    def own(self) -> Node:
        return self.nodes[self.rank]

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    def save(self) -> None:
        (folder() / "plan.json").write_text(self.to_json())

    @classmethod
    def load(cls) -> "Plan":
        fields = json.loads((folder() / "plan.json").read_text())
        return cls(**fields | {"nodes": [Node(**node) for node in fields["nodes"]]})


def folder() -> Path:
    """This source was unpacked in it. A script may well have cleared its variables."""
    return Path(__file__).parents[len(__name__.split("."))]


def is_stopping() -> bool:
    return (folder().parent / "stop").exists()


def starting_environment() -> dict[str, str]:
    """Not os.environ, to which Python may have added LC_CTYPE."""
    entries = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    return {name: value for name, _, value in entries if name and not name.startswith(PAYLOAD_PREFIX)}


def remember(environment: Mapping[str, str]) -> None:
    """Values may be secrets, so only their digests go to disk."""
    (folder() / "variables.json").write_text(json.dumps({name: _digest(value) for name, value in environment.items()}))


def changes(environment: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that were set since `remember`, and those that were unset."""
    before = json.loads((folder() / "variables.json").read_text())
    changed = {name: value for name, value in environment.items() if before.get(name) != _digest(value)}
    return changed, [name for name in before if name not in environment]


def _digest(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()


def slurm_variables(values: Mapping[str, object]) -> dict[str, str]:
    """Each key has the names of one value, less their prefix. None sets nothing."""
    given = ((names, value) for names, value in values.items() if value is not None)
    return {f"SLURM_{name}": str(value) for names, value in given for name in names.split()}


def repeats(counts: list[int]) -> str:
    """As Slurm writes a count for each node: 2(x3),1."""
    runs: list[list[int]] = []
    for count in counts:
        if runs and runs[-1][0] == count:
            runs[-1][1] += 1
        else:
            runs.append([count, 1])
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def shares(total: int, parts: int) -> list[int]:
    """As even as can be, the larger first."""
    return [total // parts + (part < total % parts) for part in range(parts)]


def latest_sigterm(grace: float) -> float:
    """In seconds from the order to stop, however long a script's --signal asks for."""
    return grace - min(KILL_WAIT, grace / 4)
