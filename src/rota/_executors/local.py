"""The executor for one machine, whose nodes are either that machine or emulated on it."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rota._executors.base import Channel, Ended, Launch, Limits, NodeNews, RanksLost, Report, RunInfo
from rota._executors.folders import AttemptFolder, lock_root
from rota._executors.peers import Peers
from rota._executors.rendezvous import free_port
from rota._executors.specs import Site, run_spec
from rota._executors.verdict import judge
from rota._executors.watcher import Gang, Watcher
from rota._model.cluster import ClusterSpec
from rota._scheduler.events import Exit
from rota._supervisor.handles import Launcher, Refusal, Result, Supervised
from rota._supervisor.records import RunFolder, Start, StopCause

_HOST = "127.0.0.1"

_Key = tuple[int, int]  # job, attempt


class LocalExecutor:
    """An `Executor` that keeps its runs under `folder`.

    `gpu_ids` gives CUDA's name for each of this machine's GPUs, by index. Emulated nodes use the indexes
    themselves. `log_limit` is the most bytes that one rank of one attempt may add to the disk.
    """

    def __init__(
        self, folder: Path, *, gpu_ids: Sequence[str] = (), emulated: bool = False, log_limit: int = 1 << 30
    ) -> None:
        self._root = folder.resolve()
        self._site = Site(tuple(gpu_ids), emulated, log_limit)
        self._started = False
        # Only the watcher's thread touches these.
        self._gangs: dict[_Key, Gang] = {}
        self._ports: dict[_Key, Sequence[int]] = {}  # by rank

    def start(self, on_ended: Callable[[Report], None], on_node: Callable[[NodeNews], None] = lambda _: None) -> None:
        self._on_ended = on_ended
        self._lock = lock_root(self._root)
        self._launcher = Launcher(self._lock)
        self._watcher = Watcher()
        self._started = True

    def recover(self, live: Iterable[tuple[int, int]]) -> None:
        for key in live:
            self._watcher.submit(partial(self._adopt, key))
        adopted = threading.Event()
        self._watcher.submit(adopted.set)
        adopted.wait()

    def launch(self, launch: Launch) -> None:
        self._watcher.submit(partial(self._launch, launch))

    def stop(self, job: int, attempt: int) -> None:
        self._watcher.submit(partial(self._stop, (job, attempt)))

    def fail_node(self, job: int, attempt: int, node: str) -> None:
        self._watcher.submit(partial(self._fail_node, (job, attempt), node))

    def read_log(self, job: int, attempt: int, rank: int, offset: int = 0, limit: int = 1 << 20) -> bytes:
        try:
            with self._folder((job, attempt)).rank(rank).log.open("rb") as log:
                size = os.fstat(log.fileno()).st_size
                return os.pread(log.fileno(), min(limit, size - offset), offset) if offset < size else b""
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def inspect(self, job: int, attempt: int) -> RunInfo | None:
        if not (starts := self._folder((job, attempt)).starts()):
            return None
        limits = tuple(Limits(start.cpus, start.memory, start.why_not_limited) for start in starts)
        return RunInfo(tuple(start.rendezvous for start in starts), limits)

    def configure(self, cluster: ClusterSpec) -> None:
        """Each launch carries all that this executor needs."""

    def declare_off(self, node: str) -> None:
        """No node of this machine is ever silent."""

    def open_channel(self, job: int, attempt: int, rank: int) -> Channel:
        raise NotImplementedError

    def lacking_account(self, account: str) -> dict[str, str]:
        raise NotImplementedError

    def close(self) -> None:
        if self._started:
            self._started = False
            self._watcher.close()
            self._launcher.close()
            os.close(self._lock)

    def _folder(self, key: _Key) -> AttemptFolder:
        return AttemptFolder(self._root, *key)

    def _adopt(self, key: _Key) -> bool:
        """Make sure that an attempt is watched, or reported if it is over. False if it never launched."""
        if key in self._gangs:
            return True
        folder = self._folder(key)
        if not folder.was_launched():
            return False
        self._ports[key] = [int(start.rendezvous.rpartition(":")[2]) for start in folder.starts()]
        self._watch(key, folder.ranks())
        return True

    def _launch(self, launch: Launch) -> None:
        key = launch.job, launch.attempt
        folder = self._folder(key)
        if self._adopt(key):
            if (gang := self._gangs.get(key)) and gang.replaceable and not gang.stop_cause:
                self._mend(gang, Peers(launch, _HOST, self._ports[key], folder.peers_file))
            return
        if folder.is_withdrawn():
            self._on_ended(_never_ran(key))
            return
        try:
            runs = folder.create(len(launch.ranks))
            peers = Peers(launch, _HOST, self._choose_ports(launch), folder.peers_file)
            peers.write()
            specs = [run_spec(peers, rank, run, self._site) for rank, run in enumerate(runs)]
        except (OSError, LookupError) as error:
            folder.withdraw()
            self._on_ended(_refused(launch, Refusal(0, str(error))))
            return
        self._ports[key] = peers.ports
        refusal = self._launcher.launch(specs)
        self._watch(key, runs, _refused(launch, refusal) if refusal else None)

    def _choose_ports(self, launch: Launch) -> list[int]:
        promised = {port for ports in self._ports.values() for port in ports}
        port_by_role: dict[str, int] = {}
        for role in {rank.position.role for rank in launch.ranks}:
            port_by_role[role] = free_port({*promised, *port_by_role.values()})
        return [port_by_role[rank.position.role] for rank in launch.ranks]

    def _mend(self, gang: Gang, peers: Peers) -> None:
        """Restart each replaced rank in its old folder, so that its log goes on and its peers can still stop it."""
        folder = self._folder((peers.launch.job, peers.launch.attempt))
        with suppress(OSError):  # a full disk is no reason to stop the survivors
            peers.write()
        for rank, own in enumerate(peers.launch.ranks):
            if gang.runs[rank].result and own.restarts > gang.starts[rank].restarts and not own.member.lost:
                run = folder.rank(rank)
                if cause := self._restart(peers, rank, run):
                    run.add_to_log(f"Node {own.member.node} could not start it: {cause}.")
                    self._watcher.stop(gang, StopCause.PEER_FAILED)
                gang.runs[rank], gang.starts[rank] = Supervised(run), run.read_start() or gang.starts[rank]
        self._watcher.watch(gang)

    def _restart(self, peers: Peers, rank: int, run: RunFolder) -> str | None:
        """Why it could not, if it could not."""
        try:
            spec = run_spec(peers, rank, run, self._site)
            run.forget_end()
        except (OSError, LookupError) as error:
            return str(error)
        run.add_to_log(f"Rank {rank} was lost, and restarts on {spec.node}.")
        refusal = self._launcher.launch([spec])
        return refusal.cause if refusal else None

    def _stop(self, key: _Key) -> None:
        if not self._adopt(key):
            self._folder(key).withdraw()
            self._on_ended(_never_ran(key))
        elif gang := self._gangs.get(key):
            self._watcher.stop(gang, StopCause.ORDERED)
            self._watcher.watch(gang)  # it may have been waiting for a replacement, with nothing left to stop

    def _fail_node(self, key: _Key, node: str) -> None:
        if not self._adopt(key):
            self._folder(key).withdraw()
            self._on_ended(Ended(*key, time.time(), Exit.LOST, node_at_fault=node, detail="It had not started yet."))
        elif gang := self._gangs.get(key):
            for run, start in zip(gang.runs, gang.starts, strict=False):
                if start.node == node:
                    run.stop(StopCause.NODE_DOWN)

    def _watch(self, key: _Key, runs: Sequence[RunFolder], if_not_launched: Ended | None = None) -> None:
        on_end, on_loss = partial(self._report, key, if_not_launched), partial(self._report_loss, key)
        gang = Gang([Supervised(run) for run in runs], self._folder(key).starts(), on_end, on_loss)
        self._gangs[key] = gang
        self._watcher.watch(gang)

    def _report_loss(self, key: _Key, rank: int, start: Start) -> None:
        self._on_ended(RanksLost(*key, start.node, rank, start.restarts))

    def _report(self, key: _Key, if_not_launched: Ended | None, results: list[Result]) -> None:
        del self._gangs[key]
        self._ports.pop(key, None)
        ended = judge(*key, results)
        if ended.exit is Exit.NOT_LAUNCHED:
            self._folder(key).withdraw()
            ended = if_not_launched or ended
        self._on_ended(ended)


def _never_ran(key: _Key) -> Ended:
    return Ended(*key, at=time.time(), exit=Exit.NOT_LAUNCHED, detail="It was stopped before it started.")


def _refused(launch: Launch, refusal: Refusal) -> Ended:
    node = launch.ranks[refusal.rank].member.node
    return replace(
        _never_ran((launch.job, launch.attempt)),
        failed_rank=refusal.rank,
        failed_node=node,
        node_at_fault=node,
        detail=f"Node {node} could not start it: {refusal.cause}.",
    )
