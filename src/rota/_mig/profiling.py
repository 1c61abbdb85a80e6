"""Measures how long a command takes on an instance of each size, and how long the card takes over instances."""

import statistics
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rota._hardware.cards import CardError, Instance, Keeper
from rota._hardware.cards.costs import Cost
from rota._mig.running.commands import Command, last_lines
from rota._model.geometry import Spot

_LONGEST_QUOTE = 200
_NOT_RUNNABLE = (126, 127)  # the shell's statuses for a program that it cannot start, whatever the size


@dataclass(frozen=True, slots=True)
class Trial:
    """A command's runs at one size."""

    size: int
    seconds: tuple[float, ...] = ()
    failure: str = ""  # why the size cannot run it
    status: int | None = None  # of the run that failed

    @property
    def median(self) -> float | None:
        return None if self.failure else statistics.median(self.seconds)


class StoppedError(Exception):
    """`Profiler.stop` was called, so what was being measured does not count."""


class Profiler:
    """Has one instance at a time, so that nothing of its own competes with what it measures."""

    def __init__(self, keeper: Keeper, repeats: int, time_limit: float | None = None) -> None:
        self._keeper, self._repeats = keeper, repeats
        self._time_limit = min(time_limit or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX)
        self._stopped = False
        self._running: Command | None = None

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopped = True
        if running := self._running:
            running.kill()

    def free_spot(self, size: int) -> Spot | None:
        self._keeper.sweep()
        blocked = self._keeper.survey().blocked
        places = (place for place in self._keeper.geometry.placements if place.size == size)
        return next((Spot(size, place.slice) for place in places if blocked.isdisjoint(place.blocked)), None)

    def cost(self, size: int) -> Cost:
        """Time the calls as a batch makes them, with their records and look-ups."""
        creates, destroys = [], []
        for _ in range(self._repeats):
            spot = self._spot(size)
            began = time.monotonic()
            instance = self._keeper.create(spot)
            created = time.monotonic()
            if not self._keeper.destroy(instance):
                raise CardError(f"Cannot time a destroy, as something keeps {instance} in use.")
            creates.append(created - began)
            destroys.append(time.monotonic() - created)
        return Cost(size, round(statistics.median(creates), 4), round(statistics.median(destroys), 4))

    def trials(self, line: str, sizes: Sequence[int]) -> Iterator[Trial]:
        for size in sizes:
            instance = self._keeper.create(self._spot(size))
            trial = Trial(size)
            while len(trial.seconds) < self._repeats and not trial.failure:
                trial = self._run_again(trial, line, instance)
            if instance in self._keeper.survey().vanished:
                raise CardError(f"Something else removed {instance} while the command ran on it.")
            self._keeper.destroy(instance)
            yield trial
            if trial.status in _NOT_RUNNABLE:
                return

    def _spot(self, size: int) -> Spot:
        if self._stopped:
            raise StoppedError
        if not (spot := self.free_spot(size)):
            raise CardError(f"Other instances now leave no place for size {size}.")
        return spot

    def _run_again(self, trial: Trial, line: str, instance: Instance) -> Trial:
        with tempfile.TemporaryFile() as output:
            began = time.monotonic()
            self._running = command = Command(line, instance, output)
            timer = threading.Timer(0 if self._stopped else self._time_limit, command.kill)
            try:
                timer.start()
                status = command.wait()
                seconds = time.monotonic() - began
            finally:
                self._running = None
                timer.cancel()
                command.kill()
            last_words = last_lines(output, 1)
        if self._stopped:
            raise StoppedError
        if status == 0:
            return Trial(trial.size, (*trial.seconds, seconds))
        if seconds >= self._time_limit:
            return Trial(trial.size, trial.seconds, f"it ran past the time limit of {self._time_limit:g} s")
        failure = ": ".join([f"it exited with status {status}", *(words[:_LONGEST_QUOTE] for words in last_words)])
        return Trial(trial.size, trial.seconds, failure, status)
