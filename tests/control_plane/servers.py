"""One life of a server: the real controller, store and executor, with the agenda in place of their threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from rota._cluster.executor import ClusterExecutor
from rota._executors.local import LocalExecutor
from rota._health.messages import Check, Checked, Notified, Notify, Repair, Repaired
from rota._health.records import Finding
from rota._scheduler.decisions import MembersChanged, Stop
from rota._server.control.controller import Controller
from rota._server.control.seats import seats_of
from rota._store.databases import terms
from rota._store.errors import DeposedError, StoreError
from rota._store.rows import Step
from rota._store.store import Store
from tests.control_plane.network import VirtualLinks

_TICK = 1.5  # the real one is shorter, so silence is noticed a little late here
_LONGEST_SLEEP = 30.0


class Crash(BaseException):
    """The server's process is gone, so no handler of its own may see this."""


class Server:
    def __init__(self, world) -> None:
        self.world = world
        self.alive, self.ready = True, False
        self.store = _Store(self)
        self._executor = None
        self._alarm = 0  # only the latest counts
        self._has_news = False

    def start(self) -> None:
        world = self.world
        world.story.tell("a server starts")
        try:
            with self.store.transaction() as connection:
                term = terms.take_over(connection, terms.read_pulse(connection), floor=0)
            self.store.term = term
            world.witness.server_began()
            self._executor = _Cluster(self) if world.setup.many_machines else _Local()
            caretaker = _Caretaker(self)
            self.controller = Controller(world.setup, self.store, self._executor, caretaker, world.clock.time)
            self._executor.start(self._news(self.controller.report_end), self._news(self.controller.roster.report))
            caretaker.start(self._news(self.controller.care.report))
            self.controller.recover()
        except (Crash, StoreError):
            world.story.states["died while recovering"] += 1
            self.die()
        else:
            self.ready = True
            self._rearm()

    def die(self) -> None:
        if self.alive:
            self.alive = self.ready = False
            if self._executor:
                self._executor.vanish()
            self.world.mourn(self)

    def call(self, work: Callable[[Controller], object]) -> object:
        """As `ControlLoop.call`. It may raise Crash."""
        try:
            return work(self.controller)
        except DeposedError:
            self.world.story.states["commit of a deposed server refused"] += 1
            raise
        finally:
            self.controller.take_changed_jobs()
            self._rearm()

    def _news(self, report: Callable) -> Callable:
        def take(news: object) -> None:
            report(news)
            self._has_news = True
            self._rearm()

        return take

    def _rearm(self) -> None:
        if not self.ready:
            return
        wake_at = self.controller.wake_at
        is_due = self._has_news or wake_at <= self.controller.now()
        delay = 0 if is_due else min(wake_at - self.world.clock.time(), _LONGEST_SLEEP)
        self._alarm += 1
        self.world.agenda.after(delay + 0.001 + 0.02 * self.world.weather.jitter.random(), self._wake, self._alarm)

    def _wake(self, alarm: int) -> None:
        if not self.ready or alarm != self._alarm:
            return
        if self._has_news or self.controller.wake_at <= self.controller.now():
            self._has_news = False
            with suppress(Crash, StoreError):
                self.call(Controller.advance)
        else:
            self._rearm()


class _Store(Store):
    def __init__(self, server: Server) -> None:
        super().__init__(server.world.engine)
        self._server = server
        self._step: Step | None = None
        self.is_sound = False  # while another thread would be reading

    def record(self, step: Step) -> None:
        self._step = step
        try:
            super().record(step)
        finally:
            self._step = None

    @contextmanager
    def transaction(self) -> Iterator:
        world = self._server.world
        if not self._server.alive:
            raise Crash
        if not self.is_sound and world.weather.strikes("database out of reach", ""):
            raise StoreError("The database is out of reach.")
        with super().transaction() as connection:
            driver = connection.connection.driver_connection
            changes = driver.total_changes
            yield connection
            if wrote := driver.total_changes != changes:
                world.weather.commits += 1
                self._tempt_fate("before")
        if wrote:
            if self._step:
                world.witness.committed(self._step)
            self._tempt_fate("after")

    def _tempt_fate(self, side: str) -> None:
        world = self._server.world
        is_rare = self._step and any(isinstance(each, Stop | MembersChanged) for each in self._step.decisions)
        times = 5 if is_rare else 1
        if world.weather.crashes(side, times):
            self._server.die()
            raise Crash
        if world.weather.strikes(f"error {side} a commit", "", times=times):
            raise StoreError("The commit failed, or seemed to.")
        if side == "after" and world.weather.strikes("crash amid the acts", "", times=times):
            world.agenda.after(0.08 * world.weather.jitter.random(), self._server.die)


class _Cluster(ClusterExecutor):
    def __init__(self, server: Server) -> None:
        super().__init__(VirtualLinks(server.world), term=server.store.term, locate=partial(_seats, server.store))
        self._server, self._agenda = server, server.world.agenda
        self._queue: list[Callable] = []

    def start(self, on_ended, on_node) -> None:
        self._on_ended, self._on_node = on_ended, on_node
        self._links.start(self)
        self._agenda.after(_TICK, self._tick)

    def vanish(self) -> None:
        self._links.close()

    def submit(self, task) -> None:
        if not self._queue:
            self._agenda.after(0.001, self._turn)
        self._queue.append(task)

    def _turn(self) -> None:
        tasks, self._queue = self._queue, []
        if self._server.alive:
            for task in tasks:
                with suppress(DeposedError):
                    task()
            self._dispatcher.advance()

    def _tick(self) -> None:
        if self._server.alive:
            self._agenda.after(_TICK, self._tick)
            self._turn()
            self._dispatcher.tick()

    def _settle(self) -> None:
        def is_over() -> bool:
            return not self._server.alive or (not self._queue and self._dispatcher.is_settled())

        self._agenda.run(self._agenda.now + 3, is_over)


def _seats(store: _Store, job: int, attempt: int):
    store.is_sound = True
    try:
        return seats_of(store, job, attempt)
    finally:
        store.is_sound = False


class _Local(LocalExecutor):
    def __init__(self) -> None:
        super().__init__(Path("/runs"), emulated=True)

    def recover(self, live) -> None:
        super().recover(live)
        self._runs.watcher.lags = True

    def vanish(self) -> None:
        self._runs.close()


class _Caretaker:
    """A node fails its check while it is sick. A repair cures it, and outlives the server that began it."""

    def __init__(self, server: Server) -> None:
        self._server, self._world = server, server.world
        self.has_checks = False

    def start(self, on_answer) -> None:
        self._on_answer = on_answer

    def configure(self, cluster, working_folder, gpu_ids) -> None:
        self.has_checks = bool(cluster.scripts.checks)

    def carry_out(self, command) -> None:
        world = self._world
        match command:
            case Check(node, at):
                findings = (Finding("disk", "The disk is bad."),) * (node in world.sick)
                world.agenda.after(0.5, self._answer, Checked(node, at, findings))
            case Repair(node, at):
                if (node, at) not in world.repairs:
                    world.witness.repair_began(node)
                    world.repairs[node, at] = world.agenda.now + 10
                    world.agenda.after(10, world.sick.discard, node)
                world.agenda.after(max(0, world.repairs[node, at] - world.agenda.now), self._answer, Repaired(node, at))
            case Notify(node):
                world.agenda.after(0.5, self._answer, Notified(node))

    def _answer(self, answer) -> None:
        if self._server.alive:
            self._on_answer(answer)
