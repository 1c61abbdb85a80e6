"""The executor for one machine, whose nodes are either that machine or emulated on it."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rota._executors.base import Ended, Launch, Limits, RunInfo
from rota._executors.environment import job_environment
from rota._executors.folders import AttemptFolder, lock_root
from rota._executors.rendezvous import free_port
from rota._executors.verdict import judge
from rota._executors.watcher import Gang, Watcher
from rota._scheduler.events import Exit
from rota._supervisor.handles import Launcher, Refusal, Result, Supervised
from rota._supervisor.records import RunFolder, RunSpec, StopCause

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
        self._gpu_ids = gpu_ids
        self._emulated = emulated
        self._log_limit = log_limit
        self._started = False
        # Only the watcher's thread touches these.
        self._gangs: dict[_Key, Gang] = {}
        self._ports: dict[_Key, int] = {}

    def start(self, on_ended: Callable[[Ended], None]) -> None:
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
        return RunInfo(starts[0].rendezvous, limits)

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
        if starts := folder.starts():
            self._ports[key] = int(starts[0].rendezvous.rpartition(":")[2])
        self._watch(key, folder.ranks())
        return True

    def _launch(self, launch: Launch) -> None:
        key = launch.job, launch.attempt
        folder = self._folder(key)
        if self._adopt(key):
            return
        if folder.is_withdrawn():
            self._on_ended(_never_ran(key))
            return
        try:
            runs = folder.create(len(launch.ranks))
            port = free_port(set(self._ports.values()))
            specs = [self._spec(launch, rank, run, port) for rank, run in enumerate(runs)]
        except (OSError, LookupError) as error:
            folder.withdraw()
            self._on_ended(_refused(launch, Refusal(0, str(error))))
            return
        self._ports[key] = port
        refusal = self._launcher.launch(specs)
        self._watch(key, runs, _refused(launch, refusal) if refusal else None)

    def _spec(self, launch: Launch, rank: int, run: RunFolder, port: int) -> RunSpec:
        own = launch.ranks[rank]
        devices = [self._device(index) for index in own.member.gpus]
        return RunSpec(
            folder=str(run.path),
            node=own.member.node,
            rendezvous=f"{_HOST}:{port}",
            command=list(own.command),
            working_folder=launch.folder,
            environment=job_environment(launch, rank, devices=devices, host=_HOST, port=port, emulated=self._emulated),
            stop_signal=launch.stop_signal,
            grace=launch.grace,
            cpus=own.cpus,
            memory=own.memory,
            log_limit=self._log_limit,
        )

    def _device(self, index: int) -> str:
        if self._emulated:
            return str(index)
        if index >= len(self._gpu_ids):
            raise LookupError(f"this machine has no GPU {index}")
        return self._gpu_ids[index]

    def _stop(self, key: _Key) -> None:
        if not self._adopt(key):
            self._folder(key).withdraw()
            self._on_ended(_never_ran(key))
        elif gang := self._gangs.get(key):
            self._watcher.stop(gang, StopCause.ORDERED)

    def _watch(self, key: _Key, runs: Sequence[RunFolder], if_not_launched: Ended | None = None) -> None:
        gang = Gang([Supervised(run) for run in runs], partial(self._report, key, if_not_launched))
        self._gangs[key] = gang
        self._watcher.watch(gang)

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
