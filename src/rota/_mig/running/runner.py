"""Drives the conductor with real cards and processes. Threads only wait; all else happens in `run`'s own."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue

from rota._hardware.cards import Keeper
from rota._mig.plans import Step
from rota._mig.running.commands import Command
from rota._mig.running.conductor import Conductor
from rota._mig.running.driver import Report
from rota._mig.running.logbook import Logbook
from rota._mig.running.messages import Arrived, Create, Destroy, Done, Ended, Event, Gone, Start
from rota._mig.running.outcomes import History, Outcome, State
from rota._mig.running.station import Station
from rota._mig.task_file import Task

_GRACE_S = 10.0  # from SIGTERM to SIGKILL
_TICK_S = 0.1
_MOST_ATTEMPTS = 3  # for a task whose instances keep vanishing


@dataclass(slots=True)
class _Attempt:
    order: Start
    command: Command
    asked_to_stop: bool = False
    lost: bool = False  # its instance has vanished


@dataclass(frozen=True)
class Listener:
    warn: Callable[[str], None]
    changed: Callable[[Outcome], None]  # a task started or ended


class Runner:
    """The keepers' cards are alike. The caller closes the keepers afterwards, which removes the instances."""

    def __init__(self, keepers: Sequence[Keeper], conductor: Conductor, logbook: Logbook, listener: Listener) -> None:
        self.history = History()
        self.conductor = conductor
        self._logbook, self._listener = logbook, listener
        self._stations = [Station(gpu, keeper, self.history, listener.warn) for gpu, keeper in enumerate(keepers)]
        self._inbox: SimpleQueue[Callable[[], Iterable[Event]]] = SimpleQueue()
        self._attempts: dict[int, _Attempt] = {}
        self._awaited = 0  # calls to cards
        self._stop_requests = 0
        self._began = time.monotonic()
        self._ended = math.inf

    @property
    def now(self) -> float:
        """Seconds since the start. It stops when `run` ends, as the history does not have the closing destroys."""
        return min(time.monotonic(), self._ended) - self._began

    @property
    def idle(self) -> bool:
        return self.conductor.idle and self._inbox.empty()

    def add(self, tasks: Sequence[Task]) -> None:
        if tasks:
            self._inbox.put(partial(self._arrive, tasks))

    def stop(self) -> None:
        """Safe in a signal handler. A second call cuts the tasks' grace short."""
        self._stop_requests += 1
        self._inbox.put(list)

    def run(self, tasks: Sequence[Task], tick: Callable[[], bool]) -> None:
        """`tick` is called several times a second, and says whether to wait for more tasks when there are none."""
        try:
            events = self._arrive(tasks) + self._survey_all()
            while not self._stop_requests:
                if events := self._step(events):
                    continue
                if not tick() and self.idle and not self._awaited:
                    events = self._survey_all() if self.conductor.stranded else []
                    if not events:
                        self._fail_stranded()
                        return
                else:
                    events = self._wait()
        finally:
            self._wind_down()
            self._ended = time.monotonic()

    def _wait(self) -> list[Event]:
        for gpu, station in enumerate(self._stations):
            if station.driver.survey_is_due:
                self._when_done(station.driver.survey(), partial(self._surveyed, gpu))
        try:
            return list(self._inbox.get(timeout=min(_TICK_S, max(self.conductor.wake_at - self.now, 0)))())
        except Empty:
            return []

    def _step(self, events: list[Event]) -> list[Event]:
        """Returns the endings of tasks that could not even be started."""
        unstarted: list[Event] = []
        for order in self.conductor.step(self.now, events):
            station = self._stations[order.gpu]
            match order:
                case Start():
                    unstarted += self._start(order)
                case Create():
                    call = station.driver.create(station.spot(order.place_id))
                    self._when_done(call, partial(self._reconfigured, order, self.now))
                case Destroy():
                    call = station.driver.destroy(station.instances.pop(order.place_id))
                    self._when_done(call, partial(self._reconfigured, order, self.now))
        return unstarted

    def _when_done(self, call: Future[Report], handle: Callable[[Report], list[Event]]) -> None:
        def take() -> list[Event]:
            self._awaited -= 1
            return handle(call.result())

        self._awaited += 1
        call.add_done_callback(lambda _: self._inbox.put(take))

    def _arrive(self, tasks: Sequence[Task]) -> list[Event]:
        events: list[Event] = []
        for number, task in enumerate(tasks, len(self.history.outcomes)):
            outcome = Outcome(task, self._logbook.log_of(number, task), self.now)
            self.history.outcomes.append(outcome)
            if self._logbook.take_earlier_success(task):
                outcome.state = "skipped"
            else:
                events.append(Arrived(number, task.times))
        return events

    def _reconfigured(self, order: Create | Destroy, began: float, report: Report) -> list[Event]:
        station, spot = self._stations[order.gpu], self._stations[order.gpu].spot(order.place_id)
        if isinstance(order, Create):
            station.note_create(order.place_id, report)
        if report.refusal:
            return [Gone(order.gpu, order.place_id), *self._surveyed(order.gpu, report)]
        step = Step("create" if report.made else "destroy", spot.size, spot.slice, began, self.now, gpu=order.gpu)
        self.history.steps.append(step)
        return [Done(order.gpu)]

    def _survey_all(self) -> list[Event]:
        calls = [station.driver.survey() for station in self._stations]
        return [event for gpu, call in enumerate(calls) for event in self._surveyed(gpu, call.result())]

    def _surveyed(self, gpu: int, report: Report) -> list[Event]:
        station, before = self._stations[gpu], self._stations[gpu].blocked
        attempts = {attempt.order.place_id: attempt for attempt in self._attempts.values() if attempt.order.gpu == gpu}
        events: list[Event] = []
        for place_id in station.note_survey(self.now, report):
            if attempt := attempts.get(place_id):
                attempt.lost = True
                attempt.command.kill()
            else:
                events.append(Gone(gpu, place_id))
        return events if station.blocked == before else [*events, station.blocked]

    def _start(self, order: Start) -> list[Event]:
        outcome, instance = self.history.outcomes[order.task], self._stations[order.gpu].instances[order.place_id]
        outcome.attempts, outcome.exit_status = outcome.attempts + 1, None
        outcome.run = Step("run", instance.spot.size, instance.spot.slice, self.now, self.now, order.task, order.gpu)
        variables = {"ROTA_TASK_NAME": outcome.task.name}
        try:
            with outcome.log.open("wb" if outcome.attempts == 1 else "ab") as log:
                command = Command(outcome.task.command, instance, log, variables)
        except OSError as error:
            self._settle(outcome, "failed", f"it could not be started: {error}")
            return [Ended(order.gpu, order.place_id, succeeded=False)]
        attempt = self._attempts[order.task] = _Attempt(order, command)
        threading.Thread(target=lambda: self._inbox.put(partial(self._exited, attempt, command.wait()))).start()
        self._settle(outcome, "running")
        return []

    def _exited(self, attempt: _Attempt, status: int) -> list[Event]:
        attempt.command.kill()
        outcome = self.history.outcomes[attempt.order.task]
        assert outcome.run
        outcome.run, outcome.exit_status = replace(outcome.run, end=self.now), status
        self.history.steps.append(outcome.run)
        if status == 0 or self._stop_requests:
            return self._conclude(attempt)
        # The fault may be the card's, and then the task deserves another try.
        gpu = attempt.order.gpu
        call = self._stations[gpu].driver.survey()
        self._when_done(call, lambda report: self._surveyed(gpu, report) + self._conclude(attempt))
        return []

    def _conclude(self, attempt: _Attempt) -> list[Event]:
        task, gpu, place_id = attempt.order.task, attempt.order.gpu, attempt.order.place_id
        outcome = self.history.outcomes[task]
        del self._attempts[task]
        if attempt.asked_to_stop:  # a command that saves its work and exits with 0 has not finished it
            self._settle(outcome, "stopped", "the run was stopped")
        elif outcome.exit_status == 0:
            self._settle(outcome, "succeeded")
            try:
                self._logbook.add_success(outcome.task)
            except OSError as error:
                self._listener.warn(f"--resume would run {outcome.task.name} again: {error.strerror}.")
        elif attempt.lost and outcome.attempts < _MOST_ATTEMPTS:
            self._settle(outcome, "waiting", "its instance vanished")
            return [Gone(gpu, place_id)]
        elif attempt.lost:
            self._settle(outcome, "failed", f"its instance vanished {outcome.attempts} times")
        else:
            self._settle(outcome, "failed", f"it exited with status {outcome.exit_status}")
        ended = Ended(gpu, place_id, outcome.state == "succeeded")
        return [ended, Gone(gpu, place_id)] if attempt.lost else [ended]

    def _settle(self, outcome: Outcome, state: State, cause: str = "") -> None:
        outcome.state, outcome.cause = state, cause
        self._listener.changed(outcome)

    def _fail_stranded(self) -> None:
        refusal = next((station.last_refusal.rstrip(".") for station in self._stations if station.last_refusal), "")
        for task in sorted(self.conductor.stranded):
            outcome = self.history.outcomes[task]
            sizes = ", ".join(map(str, outcome.task.times))
            cause = refusal or "other instances hold the slices"
            self._settle(outcome, "failed", f"no instance of its sizes ({sizes}) could be made: {cause}")

    def _wind_down(self) -> None:
        self._stop_requests = max(self._stop_requests, 1)
        try:
            self._take_endings(0)
            for attempt in self._attempts.values():
                attempt.asked_to_stop = self.history.outcomes[attempt.order.task].exit_status is None
                attempt.command.ask_to_stop()
            self._take_endings(_GRACE_S)
        finally:
            for attempt in self._attempts.values():
                attempt.command.kill()
            for station in self._stations:
                station.driver.finish()
        while self._attempts or self._awaited:
            self._inbox.get()()

    def _take_endings(self, patience: float) -> None:
        deadline = self.now + patience
        with contextlib.suppress(Empty):
            while self._attempts and self._stop_requests < 2:
                self._inbox.get(timeout=max(deadline - self.now, 0))()
