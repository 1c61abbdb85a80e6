"""A machine's disk and kernel, in memory: all that the real agent, executor and watcher stand on."""

import math
from functools import partial
from types import SimpleNamespace

from rota._executors.watcher import Watcher
from rota._supervisor.handles import Refusal, Result
from rota._supervisor.records import End, Start, StopCause
from tests.control_plane.agenda import Clock
from tests.control_plane.supervisors import Supervisor


class Machine:
    def __init__(self, world, name: str, clock: Clock) -> None:
        self.world, self.name, self.clock = world, name, clock
        self.files: dict[str, str] = {}
        self.folders: dict[tuple[int, int], AttemptFolder] = {}
        self.supervisors: list[Supervisor] = []  # that live
        self.after_work = lambda: None  # called whenever its watcher has done something
        self._lease_until = self._alarm = math.inf  # by its uptime

    def lose_power(self) -> None:
        for supervisor in list(self.supervisors):
            supervisor.vanish()
        self._lease_until = self._alarm = math.inf

    def write(self, name: str, text: str) -> None:
        self.files[name] = text
        if name.endswith("/lease"):
            self._lease_until = float(text)
            if self._lease_until < self._alarm:
                self._set_alarm()

    def lease_has_run_out(self) -> bool:
        return self.clock.monotonic() >= self._lease_until

    def _set_alarm(self) -> None:
        self._alarm = self._lease_until
        left = max(0, self._alarm - self.clock.monotonic()) / self.clock.pace
        self.world.agenda.after(left + 0.5, self._mind_lease, self._alarm)  # a supervisor looks once a second

    def _mind_lease(self, alarm: float) -> None:
        if alarm != self._alarm:
            return
        if not self.lease_has_run_out():
            self._set_alarm()
            return
        self._alarm = math.inf
        if self.supervisors:
            self.world.witness.lease_ran_out(self.name)
        for supervisor in list(self.supervisors):
            supervisor.stop(StopCause.LEASE)


class MemoryPath:
    def __init__(self, machine: Machine, text: str) -> None:
        self._machine, self._text = machine, text
        self.name = text.rpartition("/")[2]

    def __truediv__(self, name: str) -> "MemoryPath":
        return MemoryPath(self._machine, f"{self._text}/{name}")

    def resolve(self) -> "MemoryPath":
        return self

    def mkdir(self, *_, **__) -> None:
        pass

    def iterdir(self) -> list["MemoryPath"]:
        return [MemoryPath(self._machine, name) for name in self._machine.files if name.startswith(f"{self._text}/")]

    def read_text(self) -> str:
        if self._text not in self._machine.files:
            raise FileNotFoundError(self._text)
        return self._machine.files[self._text]

    def read_bytes(self) -> bytes:
        return self.read_text().encode()

    def write(self, text: str) -> None:
        self._machine.write(self._text, text)

    def touch(self, _mode: int) -> None:
        self.write("")

    def unlink(self, missing_ok: bool) -> None:
        self._machine.files.pop(self._text, None)


class RunFolder:
    """It is its own `Gate`."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.supervisor: Supervisor | None = None
        self.start: Start | None = None
        self.end: End | None = None
        self.alive_at: float | None = None
        self.gate_shut = self.gate_reached = False

    def has_started(self) -> bool:
        return self.start is not None

    def read_start(self) -> Start | None:
        return self.start

    def add_to_log(self, sentence: str) -> None:
        pass

    def is_shut(self) -> bool:
        return self.gate_shut

    def is_reached(self) -> bool:
        return self.gate_reached

    def open(self) -> None:
        if self.supervisor:
            self.supervisor.at_gate(go=True)

    def turn_back(self) -> None:
        if self.supervisor:
            self.supervisor.at_gate(go=False)


class AttemptFolder:
    def __init__(self, machine: Machine, key: tuple[int, int]) -> None:
        self._machine, self._key = machine, key
        self._runs: dict[int, RunFolder] = {}
        self._withdrawn = False
        self.peers_file = self.plan_file = MemoryPath(machine, f"/runs/{key}/plan.json")

    def rank(self, rank: int) -> RunFolder:
        return self._runs.get(rank) or RunFolder(self._machine.clock)

    def create(self, rank: int) -> RunFolder:
        return self._runs.setdefault(rank, self.rank(rank))

    def runs(self) -> dict[int, RunFolder]:
        return dict(sorted(self._runs.items()))

    def make(self) -> None:
        pass

    def set_aside(self) -> None:
        self.plan_file.unlink(missing_ok=True)
        del self._machine.folders[self._key]

    def was_launched(self) -> bool:
        return self.rank(0).has_started()

    def starts(self) -> list[Start]:
        starts = [run.start for run in self.runs().values()]
        return starts if all(starts) else []

    def withdraw(self) -> None:
        self._withdrawn = True

    def is_withdrawn(self) -> bool:
        return self._withdrawn


class Supervised:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen_alive = False
        self.descriptor: tuple[Supervised, Supervisor] | None = None
        self.result: Result | None = None

    def connect(self) -> None:
        if self._folder.supervisor:
            self.descriptor, self._seen_alive = (self, self._folder.supervisor), True

    def stop(self, cause: StopCause) -> None:
        if self.descriptor:
            self.descriptor[1].stop(cause)

    def settle(self) -> None:
        folder = self._folder
        if folder.end:
            self.result = Result(folder.end.at, folder.start, folder.end, launched=folder.end.status is not None)
        else:
            at = (not self._seen_alive and folder.alive_at) or folder.clock.time()
            self.result = Result(at, folder.start, None, self._seen_alive or folder.has_started())


class VirtualWatcher(Watcher):
    """The real reviews of gangs, with no thread. Tasks run at once, or in turn while it `lags`."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._poll = SimpleNamespace(register=self._register)
        self._connected, self._unsettled, self._look_at = {}, set(), {}
        self._closed = False
        self._busy_until = 0.0
        self.lags = False

    def submit(self, task) -> None:
        if self.lags:
            agenda = self._machine.world.agenda
            self._busy_until = max(self._busy_until, agenda.now) + 0.01
            agenda.after(self._busy_until - agenda.now, self._do, task)
        else:
            self._do(task)

    def close(self) -> None:
        self._closed = True

    def _do(self, task) -> None:
        if not self._closed:
            task()
            self._machine.after_work()

    def _register(self, descriptor: tuple[Supervised, Supervisor], _events: int) -> None:
        descriptor[1].listeners.append(partial(self._do, partial(self._hang_up, descriptor)))

    def _hang_up(self, descriptor: tuple[Supervised, Supervisor]) -> None:
        gang, run = self._connected.pop(descriptor)
        run.descriptor = None
        self._review(gang)


class _Idle:
    """For MIG cards and old folders, of which there are none."""

    def __getattr__(self, name: str):
        return lambda *_: ()


class NodeRuns:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.watcher = VirtualWatcher(machine)
        self.cards = self.old = _Idle()

    def open(self) -> None:
        pass

    def close(self) -> None:
        self.watcher.close()

    def watch_cards(self, nodes) -> None:
        pass

    def note_end(self, key, rank, result) -> None:
        pass

    def refresh_peers(self, peers) -> None:
        pass

    def folder(self, key: tuple[int, int]) -> AttemptFolder:
        if key not in self._machine.folders:
            self._machine.folders[key] = AttemptFolder(self._machine, key)
        return self._machine.folders[key]

    def launch(self, peers, ranks, *, held: bool = False) -> Refusal | None:
        machine, launch, weather = self._machine, peers.launch, self._machine.world.weather
        folders = {rank: self.folder((launch.job, launch.attempt)).create(rank) for rank in ranks}
        unlucky, prepared = weather.jitter.choice(ranks), []
        is_refused = weather.strikes("launch refused", f"{launch.job}.{launch.attempt} on {machine.name}")
        for rank, folder in folders.items():
            folder.end = None
            if is_refused and rank == unlucky:
                for supervisor in prepared:
                    supervisor.abandon()
                return Refusal(rank, "it is out of luck")
            prepared.append(Supervisor(machine, folder, launch, rank, peers.rendezvous(rank), held=held))
            machine.supervisors.append(prepared[-1])
        fault = "it failed" * weather.strikes("before script failed", f"{launch.job}.{launch.attempt}")
        delay = weather.jitter.choice((0.003, 0.003, 0.003, 1.5))
        for supervisor in sorted(prepared, key=lambda each: each.rank != unlucky):
            machine.world.agenda.after(delay, supervisor.get_ready, fault * (supervisor.rank == unlucky))
        return None
