"""The executor for one machine, whose nodes are either that machine or emulated on it."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from rota._executors.base import CardsSeen, Channel, Ended, Launch, NodeNews, RanksLost, Report, RunInfo
from rota._executors.card_watch import CardPace
from rota._executors.folders import AttemptFolder, starts_of
from rota._executors.node import Key, NodeRuns
from rota._executors.old_runs import OldRuns
from rota._executors.peers import Peers
from rota._executors.rendezvous import free_port
from rota._executors.shipping import Archives, Shipper, receive
from rota._executors.specs import Site
from rota._executors.stalls import Suspicion
from rota._executors.verdict import judge, never_ran, refused, run_info
from rota._executors.watcher import Gang
from rota._model.cluster import ClusterSpec
from rota._model.readings import Held, Reading
from rota._scheduler.events import Exit
from rota._supervisor.handles import Refusal, Result, Supervised
from rota._supervisor.monitoring.pulse import read_pulse
from rota._supervisor.records import Start, StopCause
from rota._supervisor.system import accounts

_HOST = "127.0.0.1"


class LocalExecutor:
    """An `Executor` that keeps its runs under `folder`.

    `gpu_ids` gives CUDA's name for each of this machine's GPUs, by index. Emulated nodes use the indexes
    themselves. `log_limit` is the most bytes that one rank of one attempt may add to the disk.
    """

    def __init__(
        self,
        folder: Path,
        *,
        gpu_ids: Sequence[str] = (),
        emulated: bool = False,
        log_limit: int = 1 << 30,
        archives: Archives | None = None,
        card_pace: CardPace | None = None,
    ) -> None:
        self._runs = NodeRuns(folder, Site(tuple(gpu_ids), emulated, log_limit, card_pace=card_pace or CardPace()))
        self._nodes: Sequence[str] = ()
        self._shipper = Shipper(archives, self._deliver, lambda *key: key in self._gangs)
        # Only the watcher's thread touches these.
        self._gangs: dict[Key, Gang] = {}
        self._ports: dict[Key, Sequence[int]] = {}  # by rank

    def start(self, on_ended: Callable[[Report], None], on_node: Callable[[NodeNews], None] = lambda _: None) -> None:
        self._on_ended = on_ended
        self._runs.open()
        self._runs.cards.start(lambda node, cards: on_node(CardsSeen(node, cards)))
        self._watcher = self._runs.watcher

    def recover(self, live: Iterable[tuple[int, int]]) -> None:
        for key in live:
            self._watcher.submit(partial(self._adopt, key))
        adopted = threading.Event()
        self._watcher.submit(adopted.set)
        adopted.wait()
        self._runs.cards.await_first_sweep()

    def launch(self, launch: Launch) -> None:
        self._watcher.submit(partial(self._launch, launch))
        self._watcher.submit(partial(self._shipper.ship, launch))

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        cause = StopCause.TERMINATED if terminate else StopCause.ORDERED
        self._watcher.submit(partial(self._stop, (job, attempt), cause))

    def fail_node(self, job: int, attempt: int, node: str) -> None:
        self._watcher.submit(partial(self._fail_node, (job, attempt), node))

    def read_log(self, job: int, attempt: int, rank: int, offset: int = 0, limit: int = 1 << 20) -> bytes:
        return self._runs.read_log((job, attempt), rank, offset, limit)

    def inspect(self, job: int, attempt: int) -> RunInfo | None:
        return run_info(self._folder((job, attempt)).starts())

    def configure(self, cluster: ClusterSpec) -> None:
        self._nodes = [node.name for node in cluster.nodes]
        self._runs.watch_cards(cluster.nodes)

    def declare_off(self, node: str) -> None:
        """No node of this machine is ever silent."""

    def open_channel(self, job: int, attempt: int, rank: int) -> Channel:
        return self._runs.open_door((job, attempt), rank)

    def lacking_account(self, account: str) -> dict[str, str]:
        why = accounts.why_not(account)
        return dict.fromkeys(self._nodes or ["localhost"], why) if why else {}

    def read_gpus(self, ranks: Mapping[str, Sequence[Held]], window: float) -> dict[str, list[Reading]]:
        readings = iter(self._runs.gauge.read([held for own in ranks.values() for held in own], window))
        return {node: list(islice(readings, len(own))) for node, own in ranks.items()}

    def read_ensembles(self, attempts: Mapping[str, Sequence[Key]]) -> dict[str, list[list[str]]]:
        return {node: self._runs.read_ensembles(own) for node, own in attempts.items()}

    def old_runs(self) -> dict[str, OldRuns]:
        return {"this machine": self._runs.old}

    def close(self) -> None:
        self._shipper.close()
        self._runs.close()

    def _deliver(
        self, _node: str, job: int, attempt: int, rank: int, restarts: int, offset: int, piece: bytes
    ) -> int | None:
        return receive(self._folder((job, attempt)), rank, restarts, offset, piece)

    def _folder(self, key: Key) -> AttemptFolder:
        return self._runs.folder(key)

    def _adopt(self, key: Key) -> bool:
        """Make sure that an attempt is watched, or reported if it is over. False if it never launched."""
        if key in self._gangs:
            return True
        folder = self._folder(key)
        if not folder.was_launched():
            return False
        self._ports[key] = [int(start.rendezvous.rpartition(":")[2]) for start in folder.starts()]
        self._watch(key)
        return True

    def _launch(self, launch: Launch) -> None:
        key = launch.job, launch.attempt
        folder = self._folder(key)
        if self._adopt(key):
            if (gang := self._gangs.get(key)) and gang.replaceable and not gang.stop_cause:
                self._mend(gang, self._peers(launch, self._ports[key]))
            return
        if folder.is_withdrawn():
            self._on_ended(_never_ran(key))
            return
        try:
            peers = self._peers(launch, self._choose_ports(launch))
        except OSError as error:
            refusal: Refusal | None = Refusal(0, str(error))
        else:
            refusal = self._runs.launch(peers, range(len(launch.ranks)))
            self._ports[key] = peers.ports
        if refusal and not folder.was_launched():
            self._ports.pop(key, None)
            folder.withdraw()
            self._on_ended(_refused(launch, refusal))
        else:
            self._watch(key, _refused(launch, refusal) if refusal else None)

    def _peers(self, launch: Launch, ports: Sequence[int]) -> Peers:
        return Peers(launch, [_HOST] * len(ports), ports, self._folder((launch.job, launch.attempt)).peers_file)

    def _choose_ports(self, launch: Launch) -> list[int]:
        promised = {port for ports in self._ports.values() for port in ports}
        port_by_role: dict[str, int] = {}
        for role in {rank.position.role for rank in launch.ranks}:
            port_by_role[role] = free_port({*promised, *port_by_role.values()})
        return [port_by_role[rank.position.role] for rank in launch.ranks]

    def _mend(self, gang: Gang, peers: Peers) -> None:
        """Restart each replaced rank in its old folder, so that its log goes on and its peers can still stop it."""
        folder = self._folder((peers.launch.job, peers.launch.attempt))
        self._runs.refresh_peers(peers)
        for rank, own in enumerate(peers.launch.ranks):
            if gang.runs[rank].result and own.restarts > gang.starts[rank].restarts and not own.member.lost:
                run = folder.rank(rank)
                if refusal := self._runs.launch(peers, [rank]):
                    run.add_to_log(f"Node {own.member.node} could not start it: {refusal.cause}.")
                    self._watcher.stop(gang, StopCause.PEER_FAILED)
                gang.runs[rank] = Supervised(run)  # before anything can fail, so that a repeat starts no second
                gang.starts[rank] = run.read_start() or gang.starts[rank]
        self._watcher.watch(gang)

    def _stop(self, key: Key, cause: StopCause) -> None:
        if not self._adopt(key):
            self._folder(key).withdraw()
            self._on_ended(_never_ran(key))
        elif gang := self._gangs.get(key):
            self._watcher.stop(gang, cause)
            self._watcher.watch(gang)  # it may have been waiting for a replacement, with nothing left to stop

    def _fail_node(self, key: Key, node: str) -> None:
        if not self._adopt(key):
            self._folder(key).withdraw()
            self._on_ended(Ended(*key, time.time(), Exit.LOST, node_at_fault=node, detail="It had not started yet."))
        elif gang := self._gangs.get(key):
            for run, start in zip(gang.runs, gang.starts, strict=False):
                if start.node == node:
                    run.stop(StopCause.NODE_DOWN)

    def _watch(self, key: Key, if_not_launched: Ended | None = None) -> None:
        on_end, on_loss = partial(self._report, key, if_not_launched), partial(self._report_loss, key)
        folder = self._folder(key)
        runs = folder.runs().values()
        gang = Gang([Supervised(run) for run in runs], starts_of(runs), on_end, on_loss)
        if gang.starts:
            gang.stall_timeout, gang.on_look = gang.starts[0].stall_timeout, partial(self._look, folder, Suspicion())
        self._gangs[key] = gang
        self._watcher.watch(gang)

    def _look(self, folder: AttemptFolder, suspicion: Suspicion, gang: Gang) -> None:
        pulses, now = [read_pulse(folder.rank(rank).pulse) for rank in range(len(gang.runs))], time.time()
        if suspicion.is_confirmed(gang.stall_timeout, pulses, [run.result for run in gang.runs], now, heard_at=now):
            self._watcher.stop(gang, StopCause.STALLED)

    def _report_loss(self, key: Key, rank: int, start: Start) -> None:
        self._on_ended(RanksLost(*key, start.node, rank, start.restarts))

    def _report(self, key: Key, if_not_launched: Ended | None, results: list[Result]) -> None:
        del self._gangs[key]
        self._ports.pop(key, None)
        for rank, result in enumerate(results):
            self._runs.note_end(key, rank, result)
        ended = judge(*key, results)
        if ended.exit is Exit.NOT_LAUNCHED:
            self._folder(key).withdraw()
            ended = if_not_launched or ended
        self._on_ended(ended)


def _never_ran(key: Key) -> Ended:
    return never_ran(*key, time.time())


def _refused(launch: Launch, refusal: Refusal) -> Ended:
    node = launch.ranks[refusal.rank].member.node
    return refused(_never_ran((launch.job, launch.attempt)), refusal.rank, node, refusal.cause)
