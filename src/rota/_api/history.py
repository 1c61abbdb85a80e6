"""What `rota export` reads. None of it holds a command, a folder, a job's name or a variable."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec, JobState
from rota._model.opening import Opening


@dataclass(frozen=True, slots=True)
class ServedCluster:
    at: float  # by the server's clock
    cluster: Mapping[str, Any]  # in the cluster file's form
    since: float  # when that last changed
    emulated: bool
    jobs_pruned_until: float = 0.0  # jobs that ended before this may be missing
    events_pruned_until: float = 0.0  # likewise the changes of nodes


@dataclass(frozen=True, slots=True)
class PastJob:
    spec: JobSpec
    submitted_at: float
    state: JobState
    since: float  # when it entered its state
    attempt_count: int
    ran: float  # so far, less the time that it took to stop when told to
    work: float | None = None  # of a job with slice times: how long `ran` would have been at its smallest size


@dataclass(frozen=True, slots=True)
class PastJobPage:
    jobs: tuple[PastJob, ...]
    next: int | None


@dataclass(frozen=True, slots=True)
class NodeChange:
    at: float
    node: str
    state: NodeState


@dataclass(frozen=True, slots=True)
class NodeChangePage:
    changes: tuple[NodeChange, ...]
    next: int | None


@dataclass(frozen=True, slots=True)
class ServerState:
    """All that the scheduler holds at one moment. It is not paged, as its parts must agree."""

    served: ServedCluster
    opening: Opening  # its times count from `served.at`
    specs: tuple[JobSpec, ...]  # of the opening's jobs, in their order
    nodes_not_up: Mapping[str, str]  # the state of each
