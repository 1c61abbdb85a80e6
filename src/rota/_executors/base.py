"""The seam between the server and whatever runs its jobs.

The server commits a decision, then acts on it here. After a restart it calls `start`, then `recover` with
the attempts its store holds live, then repeats `launch` for each running one and `stop` for each stopping
one. All of that is safe to repeat, so a crash between the commit and the act loses nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from signal import Signals
from typing import Protocol

from rota._api.batch import Batch
from rota._api.code import Code
from rota._executors.old_runs import OldRuns
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.containers import ContainerSettings
from rota._model.geometry import Geometry
from rota._model.job_settings import JobSettings
from rota._model.jobs import Member
from rota._model.positions import Position
from rota._model.readings import Held, Reading
from rota._model.sightings import CardSeen
from rota._scheduler.events import Exit


@dataclass(frozen=True, slots=True)
class Rank:
    """What one member of a gang runs."""

    member: Member
    command: tuple[str, ...]
    cpus: int = 0  # the request, and so the limit; 0 asks for none
    memory: int = 0  # bytes, likewise
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # set last, over everything else
    position: Position = field(default_factory=Position)
    restarts: int = 0  # how often it has been given a new node in this attempt
    geometry: Geometry | None = None  # of its GPU, if it has a MIG instance; an emulated card is made from it


@dataclass(frozen=True, slots=True)
class Launch:
    """Everything needed to start an attempt."""

    job: int
    attempt: int
    ranks: tuple[Rank, ...]  # in rank order
    folder: str  # where the commands start
    environment: Mapping[str, str] = field(repr=False)  # the job's own; the executor adds Rota's variables
    stop_signal: Signals
    grace: float  # seconds between the stop signal and SIGKILL
    protected_until: float
    restart_member: bool = False  # the other ranks outlive one that is lost
    account: str | None = None  # the Unix account that it runs as; None for that of whoever runs the node
    image: str | None = None
    ray: bool = False  # it gets a Ray cluster of its own
    batch: Batch | None = None  # it runs a Slurm batch script, whose arguments follow the command's first word
    stall_timeout: float | None = None
    checkpoint_file: str | None = None  # from `folder`
    resumable: bool = True  # so it may ask to be queued again
    terminal: bool = False  # its command runs on one
    detached_limit: float = 0.0  # seconds for which that may be left with nobody attached
    code: Code | None = None
    waited: bool = False  # so its code may have changed since it was submitted
    secrets: tuple[str, ...] = ()  # which of its ranks' variables are
    settings: JobSettings = field(default_factory=JobSettings)
    containers: ContainerSettings = field(default_factory=ContainerSettings)


@dataclass(frozen=True, slots=True)
class Ended:
    """No process of the attempt is left, so its GPUs are free.

    An attempt that succeeds unsignalled is FINISHED. SUCCESS is for one that exits 0 when told to stop.
    """

    job: int
    attempt: int
    at: float  # when its last process ended; well before now, if the server was away
    exit: Exit
    exit_code: int | None = None  # of the first rank to fail, or 0; 128 + n for signal n; None if unknown
    failed_rank: int | None = None  # the first to fail
    failed_node: str | None = None
    killed_after_grace: bool = False
    out_of_memory: bool = False
    detail: str = ""  # a sentence for the job's owner; empty after a plain success
    node_at_fault: str | None = None  # for LOST and NOT_LAUNCHED
    stalled: bool = False  # it was ended for showing no sign of life, which is a FAILURE
    checkpointed: bool = False  # there was a sign of a checkpoint during the attempt
    signalled: bool = False  # the server's order to stop reached one of its ranks


@dataclass(frozen=True, slots=True)
class RanksLost:
    """Nothing of an attempt with `restart_member` is left on one node, and it goes on elsewhere."""

    job: int
    attempt: int
    node: str
    rank: int  # one of those lost
    restarts: int  # that rank's; they tell a repeated report from a new loss on the same node


@dataclass(frozen=True, slots=True)
class NodeSeen:
    """A node has joined, or answers again, and nothing is left on it of attempts that were ended meanwhile."""

    node: NodeSpec  # as it found itself
    gpu_ids: tuple[str, ...]
    emulated: bool  # its GPUs are pretend ones
    separates_accounts: bool  # it can run a job as any Unix account
    versions: Mapping[str, str]  # of "rota" and "ray"


@dataclass(frozen=True, slots=True)
class NodeSilent:
    """A node does not answer, so it can take no new work. What runs on it may be running still."""

    node: str
    since: float


@dataclass(frozen=True, slots=True)
class CardsSeen:
    """What is on a node's MIG GPUs. News of an instance that could not be made or removed precedes its job's end."""

    node: str
    cards: tuple[CardSeen, ...]


Report = Ended | RanksLost
NodeNews = NodeSeen | NodeSilent | CardsSeen


class Channel(Protocol):
    """A two-way stream of bytes to a rank's supervisor. One thread may send while another receives."""

    def send(self, data: bytes) -> None:
        """Raises RotaError once the other end is gone."""

    def receive(self, timeout: float) -> bytes | None:
        """None if nothing came in time; empty once the other end is gone."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Limits:
    """What the system enforces on one rank."""

    cpus: int = 0  # 0: not limited
    memory: int = 0  # bytes; 0: not limited
    why_not: str = ""  # why a request is not enforced; empty if all are, or there was none


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What was settled as an attempt launched. It stays available after the attempt ends."""

    rendezvous: tuple[str, ...]  # host:port, as given to each rank in MASTER_ADDR and MASTER_PORT
    limits: tuple[Limits, ...]  # in rank order
    code_warnings: tuple[str, ...] = ()  # sentences for the job's owner


class Executor(Protocol):
    """Runs attempts. Every method may be called from any thread, and none waits for a job."""

    def start(self, on_ended: Callable[[Report], None], on_node: Callable[[NodeNews], None] = lambda _: None) -> None:
        """Begin work. Call this first, and once.

        `on_ended` is called from a thread of the executor's, never from inside another method, and should
        return quickly. Each end is reported at least once: repeating a `launch` or `stop` may repeat it.
        """

    def recover(self, live: Iterable[tuple[int, int]]) -> None:
        """Take over the (job, attempt) pairs that an earlier server left live.

        Those still running are adopted. Those that ended are reported, with their true time and status.
        Those whose supervisor is gone are reported LOST, once what they left has been ended. Those that
        never launched are left for `launch` or `stop`.

        It returns only once those that ended have been reported, so that nothing is decided about them.
        """

    def launch(self, launch: Launch) -> None:
        """Start all of an attempt's ranks or none, unless it was launched or stopped before.

        For an attempt that runs, tell its ranks who their peers now are, and start those whose `restarts`
        have risen. A failure is reported as an end, never raised.
        """

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        """Send the stop signal, once, and SIGKILL after the grace period, even if the server is gone by then.

        With `terminate` the signal is SIGTERM, and the grace period 30 s at most, as when Slurm cancels a job.
        An attempt that never launched is reported NOT_LAUNCHED with no node at fault.
        """

    def fail_node(self, job: int, attempt: int, node: str) -> None:
        """Kill the attempt's ranks on a node at once. What follows is as for any ranks that are lost.

        An attempt that never launched is reported LOST.
        """

    def read_log(self, job: int, attempt: int, rank: int, offset: int = 0, limit: int = 1 << 20) -> bytes:
        """Up to `limit` bytes of a rank's output, both streams together. Empty if there is no more yet.

        A negative `offset` counts from the end.
        The log is complete by the time the attempt's end is reported.
        """

    def inspect(self, job: int, attempt: int) -> RunInfo | None:
        """The attempt's rendezvous addresses and limits, or None until it has launched."""

    def configure(self, cluster: ClusterSpec) -> None:
        """Take in the cluster's nodes and settings: before `recover`, and whenever they change."""

    def declare_off(self, node: str) -> None:
        """An operator vouches that nothing runs on a silent node. Its attempts are then reported LOST."""

    def open_channel(self, job: int, attempt: int, rank: int) -> Channel:
        """Connect to the door of a rank's supervisor. It waits for the node; RotaError if the rank is not running."""

    def lacking_account(self, account: str) -> Mapping[str, str]:
        """By node, why it could not run a job as this account. It waits for the nodes, and leaves out silent ones."""

    def read_gpus(self, ranks: Mapping[str, Sequence[Held]], window: float) -> Mapping[str, Sequence[Reading]]:
        """By node, how busy each rank's GPUs are over the next `window` seconds.

        It waits for the nodes, and leaves out those that do not answer.
        """

    def read_ensembles(self, attempts: Mapping[str, Sequence[tuple[int, int]]]) -> Mapping[str, Sequence[list[str]]]:
        """By node, the reports that ensembles have left in the first rank of each (job, attempt), live or ended.

        It waits for the nodes, and leaves out those that do not answer.
        """

    def old_runs(self) -> Mapping[str, OldRuns]:
        """By machine, for those that answer: the means to remove the folders of attempts that are over."""

    def close(self) -> None:
        """Carry out the launches and stops already asked for, then stop reporting. Jobs keep running."""
