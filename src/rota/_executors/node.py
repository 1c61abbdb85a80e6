"""What runs attempts on one machine, whether they lie wholly on it or it has a share of them."""

import os
import select
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rota._errors import RotaError
from rota._executors.card_watch import CardWatch
from rota._executors.folders import AttemptFolder, lock_root
from rota._executors.gauge import Gauge
from rota._executors.old_runs import OldRunsHere
from rota._executors.peers import Peers
from rota._executors.specs import Site, run_spec
from rota._executors.watcher import Watcher
from rota._model.cluster import NodeSpec
from rota._supervisor import workplace
from rota._supervisor.handles import Launcher, Refusal, Result
from rota._supervisor.inside import door
from rota._supervisor.monitoring.progress import read_reports
from rota._supervisor.records import RunSpec

Key = tuple[int, int]  # job, attempt

_CHUNK = 1 << 20


class NodeRuns:
    """The runs under one folder. `launch` and `refresh_peers` are for tasks of the watcher's."""

    def __init__(self, root: Path, site: Site) -> None:
        self._root = root.resolve()
        self._site = site
        self._lock: int | None = None
        self.cards = CardWatch(self._root, site.card_pace)
        self.gauge = Gauge(self._root, site)
        self.old = OldRunsHere(self._root)

    def open(self) -> None:
        self._lock = lock_root(self._root)
        self._launcher = Launcher(self._lock)
        self.watcher = Watcher()

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            self.watcher.close()
            self.cards.close()
            self.gauge.close()
            self._launcher.close()
            os.close(lock)

    def folder(self, key: Key) -> AttemptFolder:
        return AttemptFolder(self._root, *key)

    def watch_cards(self, nodes: Sequence[NodeSpec]) -> None:
        """Those of these nodes, and no others."""
        self.cards.watch([card for node in nodes for card in self._site.cards(node, self._root)], only=True)

    def note_end(self, key: Key, rank: int, result: Result) -> None:
        """Call it before telling of the end, so that no job is sent to slices which the run could not have or free."""
        if self.folder(key).rank(rank).has_made():
            self.cards.refresh()
            if result.end is None:  # its supervisor died, and so did not remove it
                self.cards.sweep_soon()

    def launch(self, peers: Peers, ranks: Sequence[int], *, held: bool = False) -> Refusal | None:
        """Start all of these ranks or none. If `held`, each then waits at its gate.

        A rank that replaces a lost one takes over any folder that it had here, so that its log goes on.
        """
        launch = peers.launch
        folder = self.folder((launch.job, launch.attempt))
        specs: list[RunSpec] = []
        for rank in ranks:
            try:
                run = folder.create(rank)
                if not specs:
                    peers.write()
                if card := self._site.card_of(launch.ranks[rank], self._root):
                    self.cards.watch([card])
                specs.append(run_spec(peers, rank, run, self._site, card))
                if launch.ranks[rank].restarts:
                    run.forget_end()
                    run.add_to_log(f"Rank {rank} was lost, and restarts on {specs[-1].node}.")
            except (OSError, LookupError) as error:
                return Refusal(rank, str(error))
        refusal = self._launcher.launch(specs, held=held)
        return refusal and Refusal(ranks[refusal.rank], refusal.cause)

    def refresh_peers(self, peers: Peers) -> None:
        with suppress(OSError):  # a full disk is no reason to stop the survivors
            peers.write()
        for run in self.folder((peers.launch.job, peers.launch.attempt)).runs().values():
            workplace.share_peers(run, peers.file)

    def read_log(self, key: Key, rank: int, offset: int, limit: int) -> bytes:
        try:
            with self.folder(key).rank(rank).log.open("rb") as log:
                size = os.fstat(log.fileno()).st_size
                offset = max(0, size + offset) if offset < 0 else offset
                return os.pread(log.fileno(), min(limit, size - offset), offset) if offset < size else b""
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def read_ensembles(self, attempts: Iterable[Key]) -> list[list[str]]:
        return [read_reports(self.folder(key).rank(0)) for key in attempts]

    def open_door(self, key: Key, rank: int) -> "DoorChannel":
        try:
            return DoorChannel(door.connect(self.folder(key).rank(rank)))
        except OSError as error:
            raise RotaError(f"Rank {rank} of job {key[0]} is not running.") from error


class DoorChannel:
    """A `Channel` to a supervisor on this machine."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self._connection = connection

    def send(self, data: bytes) -> None:
        try:
            self._connection.sendall(data, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise RotaError("The connection to the job has closed.") from error

    def receive(self, timeout: float) -> bytes | None:
        try:
            poll = select.poll()
            poll.register(self._connection, select.POLLIN)
            return self._connection.recv(_CHUNK, socket.MSG_DONTWAIT) if poll.poll(1000 * max(timeout, 0)) else None
        except BlockingIOError:
            return None
        except (OSError, ValueError):  # the latter if it was closed here
            return b""

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)  # wakes a thread that is sending or receiving
        self._connection.close()
