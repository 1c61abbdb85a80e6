"""A job in Slurm's terms: the values from which `squeue` and `sacct` make their columns."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

from rota._api.arrays import write_indexes
from rota._api.records import Attempt, Job, JobSummary
from rota._client.client import Client
from rota._errors import InputError, quote, suggest
from rota._files.host_ranges import compress_hosts
from rota._model.jobs import JobState

PARTITION = "rota"  # Rota has none, and scripts count columns
CODE_BY_STATE = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETING": "CG",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "NODE_FAIL": "NF",
    "OUT_OF_MEMORY": "OOM",
    "PREEMPTED": "PR",
    # No job is ever in these, but scripts list them.
    "SUSPENDED": "S",
    "CONFIGURING": "CF",
    "REQUEUED": "RQ",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "RESIZING": "RS",
}
EVERY_STATE = frozenset(CODE_BY_STATE)
LIVE_STATES = frozenset({"PENDING", "RUNNING", "COMPLETING"})
_STATE_BY_OWN = {JobState.HELD: "PENDING", JobState.QUEUED: "PENDING", JobState.STOPPING: "COMPLETING"}
_FAILURE_BY_KIND = {"time_limit": "TIMEOUT", "node_lost": "NODE_FAIL", "no_replacement": "NODE_FAIL"}
_REASON_BY_KIND = {
    **dict.fromkeys(("after_jobs", "after_conditions"), "Dependency"),
    **dict.fromkeys(("dependency_failed", "dependency_impossible"), "DependencyNeverSatisfied"),
    **dict.fromkeys(("outranked", "behind_own_job", "behind_in_line"), "Priority"),
    **dict.fromkeys(("nodes_missing", "before_maintenance"), "ReqNodeNotAvail"),
    "array_limit": "JobArrayTaskLimit",
    "backing_off": "BeginTime",
    "paused": "PartitionDown",
    "time_limit": "TimeLimit",
}


class Cluster:
    """What one command has learnt from the server."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.now = time.time()

    @cached_property
    def nodes_by_job(self) -> dict[int, list[str]]:
        """One question, however many jobs run."""
        found: dict[int, list[str]] = {}
        for node in self.client.nodes():
            for job in node.jobs:
                found.setdefault(job, []).append(node.name)
        return found


class Row:
    """The whole job is fetched only for a column that needs more than its summary."""

    def __init__(self, cluster: Cluster, job: JobSummary, indexes: str | None = None) -> None:
        """With `indexes`, the row stands for all those waiting tasks of the job's array."""
        self.cluster, self.job, self._indexes = cluster, job, indexes

    @cached_property
    def whole(self) -> Job:
        return self.job if isinstance(self.job, Job) else self.cluster.client.job(self.job.id)

    @property
    def id(self) -> str:
        return f"{self.array_id}_[{self._indexes}]" if self._indexes else self.job.full_id

    @property
    def array_id(self) -> int:
        return self.job.array.id if self.job.array else self.job.id

    @property
    def index(self) -> str:
        return self._indexes or (str(self.job.array.index) if self.job.array else "N/A")

    @property
    def state(self) -> str:
        if self.job.state is not JobState.FAILED:
            return _STATE_BY_OWN.get(self.job.state, self.job.state.name)
        if failure := _FAILURE_BY_KIND.get(self.job.reason.kind):
            return failure
        return "OUT_OF_MEMORY" if self._attempt and self._attempt.out_of_memory else "FAILED"

    @property
    def reason(self) -> str:
        reason = self.job.reason
        if reason.kind == "on_hold":
            return "JobHeldAdmin" if reason.facts.get("operator") else "JobHeldUser"
        return _REASON_BY_KIND.get(reason.kind, "Resources" if self.state == "PENDING" else "None")

    @property
    def node_list(self) -> str:
        if self.job.state is JobState.RUNNING and (names := self.cluster.nodes_by_job.get(self.job.id)):
            return ",".join(compress_hosts(names))
        ranks = self._attempt.ranks if self._attempt else ()
        return ",".join(compress_hosts(dict.fromkeys(rank.node for rank in ranks if rank.node)))

    @property
    def start(self) -> float | None:
        if self.job.state is JobState.RUNNING:
            return self.job.since
        return self._attempt.started_at if self._attempt else None

    @property
    def end(self) -> float | None:
        return self.job.since if self.job.state.final else None

    @property
    def elapsed(self) -> int:
        return 0 if self.start is None else max(0, int((self.end or self.cluster.now) - self.start))

    @property
    def exit_code(self) -> str:
        """Slurm gives a status and a signal. Rota keeps one number, which for signal n is 128 + n."""
        code = (self._attempt.exit_code if self._attempt else None) or 0
        return f"0:{code - 128}" if 128 < code <= 128 + 64 else f"{code}:0"

    @property
    def restarts(self) -> int:
        return max(0, self.job.attempt_count - (self.state != "PENDING"))

    @property
    def cpus(self) -> int:
        return sum((role.cpus or 0) * role.nodes for role in self.whole.roles)

    @property
    def folder(self) -> str:
        return "".join(letter if letter.isprintable() else "?" for letter in self.whole.folder)

    @property
    def _attempt(self) -> Attempt | None:
        """As in Slurm, a job that is queued again shows nothing of its earlier runs."""
        begun = self.job.attempt_count and self.job.state not in (JobState.HELD, JobState.QUEUED)
        return self.whole.attempts[-1] if begun else None


def folded(rows: Iterable[Row]) -> Iterator[Row]:
    """With one row, such as 12_[3-9%2], for neighbours that wait in one array and have never run."""

    def array_of(row: Row) -> tuple[int, bool] | None:
        fresh = row.job.array and row.state == "PENDING" and not row.job.attempt_count
        return (row.array_id, row.job.reason.kind == "on_hold") if fresh else None

    for array, group in groupby(rows, array_of):
        if array is None:
            yield from group
            continue
        alike = list(group)
        tasks = [row.job.array for row in alike if row.job.array]
        limit = f"%{tasks[0].limit}" if tasks[0].limit else ""
        yield Row(alike[0].cluster, alike[0].job, write_indexes(sorted(task.index for task in tasks)) + limit)


def parse_states(written: Iterable[str]) -> frozenset[str]:
    known = {code: state for state, code in CODE_BY_STATE.items()} | {state: state for state in CODE_BY_STATE}
    states = set()
    for word in map(str.upper, written):
        if word == "ALL":
            return EVERY_STATE
        if word not in known:
            raise InputError(f"{quote(word)} is not a job's state. {suggest(word, CODE_BY_STATE)}")
        states.add(known[word])
    return frozenset(states)
