"""A supervisor and the command under it, on the virtual clock. It follows `_supervisor/supervisor.py`."""

from dataclasses import dataclass

from rota._executors.base import Launch
from rota._supervisor.records import End, Start, StopCause

_GRACELESS = (StopCause.NODE_DOWN, StopCause.LEASE)
_HEARTBEAT = 60.0


@dataclass(frozen=True)
class Program:
    """What a job's command does. It keeps its progress from one attempt to the next."""

    seconds: float
    failing_attempts: int  # in each of its first so many, one rank fails half-way
    on_signal: str  # exit, die, ignore or finish

    def command(self) -> list[str]:
        return ["work", str(self.seconds), str(self.failing_attempts), self.on_signal]

    @classmethod
    def of(cls, command: tuple[str, ...]) -> "Program":
        return cls(float(command[1]), int(command[2]), command[3])


class Supervisor:
    """`fate` is what truly became of its command: succeeded, failed, declared finished, stopped or lost."""

    def __init__(self, machine, folder, launch: Launch, rank: int, rendezvous: str, *, held: bool) -> None:
        self.machine, self._folder, self._launch, self._held = machine, folder, launch, held
        self._world, own = machine.world, launch.ranks[rank]
        self.job, self.attempt, self.rank, self.restarts = launch.job, launch.attempt, rank, own.restarts
        self.node, self.gpus = own.member.node, own.member.gpus
        self._program = Program.of(own.command)
        self.began: float | None = None  # its command did
        self.ended: float | None = None
        self.fate: str | None = None
        self.cause: StopCause | None = None
        self.listeners: list = []
        self._unread: StopCause | None = None  # while it waits at its gate
        self._word: bool | None = None  # the first that was written to its gate
        self._started_at = machine.clock.time()
        folder.supervisor, folder.end, folder.gate_shut, folder.gate_reached = self, None, held, False
        folder.start = Start(self.node, rendezvous, "boot", 1, 1, [], 0, 0, "", launch.restart_member, own.restarts)
        self._world.witness.prepared(self)
        self._world.weather.tempt(self)

    def __repr__(self) -> str:
        return f"job {self.job}.{self.attempt} rank {self.rank}{'+' * self.restarts} on {self.node} {list(self.gpus)}"

    @property
    def is_running(self) -> bool:
        return self.began is not None and self.ended is None

    def get_ready(self, node_fault: str = "") -> None:
        if self.ended is not None:
            return
        if node_fault or self.machine.lease_has_run_out():
            self.cause = None if node_fault else StopCause.LEASE
            self._give_up(node_fault)
        elif self._held:
            self._folder.gate_reached = True
            self._heed_word()
        else:
            self._run()

    def at_gate(self, go: bool) -> None:
        if self._word is None:
            self._word = go
            self._heed_word()

    def stop(self, cause: StopCause) -> None:
        if self.ended is not None or (self.cause and cause not in _GRACELESS):
            return
        if self.began is None:
            if not self._folder.gate_reached:
                self.cause = cause
                self._give_up()
            elif cause is StopCause.LEASE:
                self.at_gate(go=False)
            else:
                self._unread = self._unread or cause
            return
        self.cause = cause
        self._world.witness.signalled(self)
        self._world.weather.tempt(self)
        if cause in _GRACELESS:
            self._end("lost", -9)
            return
        after, reaction, grace = self._world.agenda.after, self._program.on_signal, self._launch.grace
        if cause is StopCause.INTERRUPTED and not self._launch.restart_member:
            self._stop_peers()
        fate = "lost" if cause is StopCause.INTERRUPTED else "declared finished" if reaction == "finish" else "stopped"
        seconds, status = {"ignore": (grace, -9), "die": (0.01, -15)}.get(reaction, (grace / 3, 0))
        after(seconds, self._end, fate, status)

    def abandon(self, node_fault: str = "") -> None:
        self._end(None, None, node_fault)

    def vanish(self) -> None:
        """It is killed, or the power fails, so it leaves no record of its end."""
        lived = self.machine.clock.time() - self._started_at
        self._folder.alive_at = self._started_at + lived - lived % _HEARTBEAT
        self._leave("lost" if self.is_running else None)

    def _heed_word(self) -> None:
        if self._folder.gate_reached and self._word is not None:
            self._world.agenda.after(0.001, self._run if self._word else self.abandon)

    def _run(self) -> None:
        if self.ended is not None:
            return
        world, program = self._world, self._program
        self._folder.gate_shut = self._folder.gate_reached = False
        self.began = world.agenda.now
        world.witness.began(self)
        world.weather.tempt(self)
        left = max(1.0, program.seconds - world.progress[self.job]) + self.rank / 4
        fails = self.attempt <= program.failing_attempts and self.rank == self.attempt % len(self._launch.ranks)
        world.agenda.after(left / 2 if fails else left, self._exit, int(fails))
        if self._unread:
            self.stop(self._unread)

    def _exit(self, status: int) -> None:
        if self.ended is None and not self.cause:
            self._end("failed" if status else "succeeded", status)
            if status:
                self._stop_peers()

    def _give_up(self, node_fault: str = "") -> None:
        self.abandon(node_fault)
        if node_fault or not self._launch.restart_member:
            self._stop_peers()

    def _stop_peers(self) -> None:
        for peer in list(self.machine.supervisors):
            if (peer.job, peer.attempt) == (self.job, self.attempt) and peer is not self:
                peer.stop(StopCause.PEER_FAILED)

    def _end(self, fate: str | None, status: int | None, node_fault: str = "") -> None:
        if self.ended is None:
            now, finished = self.machine.clock.time(), fate == "declared finished"
            self._folder.end = End(now, now, status, self.cause, declared_finished=finished, node_fault=node_fault)
            self._leave(fate)

    def _leave(self, fate: str | None) -> None:
        world = self._world
        self.ended, self.fate = world.agenda.now, fate
        if self.began is not None and self.rank == 0:
            world.progress[self.job] += self.ended - self.began
        self._folder.supervisor = None
        self.machine.supervisors.remove(self)
        world.witness.ended(self)
        world.weather.tempt(self)
        for listener in self.listeners:
            world.agenda.after(0.002, listener)
