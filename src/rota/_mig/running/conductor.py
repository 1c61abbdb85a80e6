"""Decides what to create, start and destroy next. It does no I/O and reads no clock: events go in, orders come out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from rota._mig.batch import Outset
from rota._mig.plans import Step
from rota._mig.running.messages import (
    Arrived,
    Blocked,
    Create,
    Destroy,
    Done,
    Ended,
    Event,
    Gone,
    Order,
    Start,
)
from rota._mig.running.pace import USUAL_SPREAD, Pace
from rota._mig.running.situation import Replanner, Situation, Turn
from rota._mig.timetable import empty_timetables, steps_of
from rota._model.geometry import Geometry

_SHORTEST_PATIENCE = 0.25  # seconds between two plans that only lateness calls for
_MOST_OVERTAKEN = 16  # for each GPU


@dataclass(slots=True)
class _Run:
    task: int
    start: float  # in the future while its instance is being made


@dataclass(slots=True)
class _Gpu:
    live: dict[int, _Run | None] = field(default_factory=dict)  # by placement, with those being made or destroyed
    barred: frozenset[int] = frozenset()
    call: Create | Destroy | None = None  # the one that the driver is busy with
    called_at: float = 0.0


def reconfiguring(geometry: Geometry, order: Create | Destroy, start: float) -> Step:
    """The step that an order is expected to be."""
    place = geometry.placements[order.place_id]
    if isinstance(order, Create):
        return Step("create", place.size, place.slice, start, start + geometry.create_s[place.size], gpu=order.gpu)
    return Step("destroy", place.size, place.slice, start, start + geometry.destroy_s[place.size], gpu=order.gpu)


class Conductor:
    def __init__(self, geometry: Geometry, gpus: int, replanner: Replanner, spread: float = USUAL_SPREAD) -> None:
        self.stranded: set[int] = set()  # tasks with no place for any of their sizes, until slices come back
        self.wake_at = math.inf  # when to step again if nothing happens
        self._geometry, self._replanner, self._pace = geometry, replanner, Pace(spread)
        self._gpus = [_Gpu() for _ in range(gpus)]
        self._times: dict[int, Mapping[int, float]] = {}
        self._arrived_at: dict[int, float] = {}
        self._overtaken: Counter[int] = Counter()
        self._waiting: set[int] = set()
        self._turns: list[Turn] = []
        self._stale = False
        self._masks = [sum(1 << number for number in place.blocked) for place in geometry.placements]

    @property
    def idle(self) -> bool:
        return not self._waiting and not any(gpu.call or any(gpu.live.values()) for gpu in self._gpus)

    def step(self, now: float, events: Iterable[Event]) -> list[Order]:
        orders: list[Order] = []
        for event in events:
            orders += self._take(now, event)
        if self._stale or now >= self.wake_at or (self._waiting and not self._turns):
            self._sort_out()
            self._plan(now)
        orders += self._advance(now)
        if self._waiting and not self._turns:  # the replanner looks only a little way ahead
            self._plan(now)
            orders += self._advance(now)
        self.wake_at = self._first_late(now)
        return orders

    def forecast(self, now: float) -> list[Step]:
        """The expected steps from here on, with those under way."""
        places, steps = self._geometry.placements, []
        timetables = empty_timetables(self._geometry, len(self._gpus))
        for number, gpu in enumerate(self._gpus):
            live = self._outset(gpu, now).live
            timetables[number].begin(now, {places[place_id]: now + left for place_id, left in live.items()})
            if gpu.call:
                steps.append(reconfiguring(self._geometry, gpu.call, gpu.called_at))
            for place_id, run in gpu.live.items():
                if run:
                    place, end = places[place_id], now + self._remaining(run, place_id, now)
                    steps.append(Step("run", place.size, place.slice, run.start, end, run.task, number))
        for task, number, place_id in self._turns:
            timetables[number].run(task, self._times[task][places[place_id].size] * self._pace.factor, places[place_id])
        return steps + steps_of(timetables)

    def _take(self, now: float, event: Event) -> Iterator[Order]:
        self._stale |= not isinstance(event, Done)
        if isinstance(event, Arrived):
            self._times[event.task], self._arrived_at[event.task] = event.times, now
            self._waiting.add(event.task)
            return
        gpu = self._gpus[event.gpu]
        match event:
            case Done():
                call, gpu.call = gpu.call, None
                if isinstance(call, Destroy):
                    del gpu.live[call.place_id]
                elif call and (run := gpu.live[call.place_id]):
                    run.start = now
                    yield Start(run.task, event.gpu, call.place_id)
            case Ended(place_id=place_id):
                run, gpu.live[place_id] = gpu.live[place_id], None
                if run and event.succeeded:
                    self._pace.learn(self._estimate(run, place_id), now - run.start)
            case Gone(place_id=place_id):
                if gpu.call and gpu.call.place_id == place_id:
                    gpu.call = None
                if run := gpu.live.pop(place_id, None):
                    self._waiting.add(run.task)
            case Blocked():
                mask = sum(1 << number for number in event.slices)
                overlapping = frozenset(place_id for place_id, own in enumerate(self._masks) if own & mask)
                gpu.barred = overlapping | event.refused

    def _sort_out(self) -> None:
        places = self._geometry.placements
        sizes = {
            place.size for gpu in self._gpus for place_id, place in enumerate(places) if place_id not in gpu.barred
        }
        unstarted = self._waiting | self.stranded
        self.stranded = {task for task in unstarted if sizes.isdisjoint(self._times[task])}
        self._waiting = unstarted - self.stranded

    def _plan(self, now: float) -> None:
        self._stale = False
        if not self._waiting:
            self._turns = []
            return
        factor = self._pace.factor
        situation = Situation(
            self._geometry,
            {task: {size: s * factor for size, s in self._times[task].items()} for task in sorted(self._waiting)},
            [self._outset(gpu, now) for gpu in self._gpus],
            [turn for turn in self._turns if turn.place_id not in self._gpus[turn.gpu].barred],
            self._pace.spread,
            frozenset(task for task in self._waiting if self._overtaken[task] >= _MOST_OVERTAKEN * len(self._gpus)),
        )
        self._turns = list(self._replanner(situation))

    def _outset(self, gpu: _Gpu, now: float) -> Outset:
        going = gpu.call.place_id if isinstance(gpu.call, Destroy) else None
        live = {place_id: self._remaining(run, place_id, now) if run else 0.0 for place_id, run in gpu.live.items()}
        return Outset({place_id: left for place_id, left in live.items() if place_id != going}, gpu.barred)

    def _estimate(self, run: _Run, place_id: int) -> float:
        return self._times[run.task][self._geometry.placements[place_id].size]

    def _remaining(self, run: _Run, place_id: int, now: float) -> float:
        return self._pace.remaining(self._estimate(run, place_id), now - run.start)

    def _advance(self, now: float) -> list[Order]:
        """Do what can be done for each turn that is first in line for all its slices."""
        orders: list[Order] = []
        spoken_for = [0] * len(self._gpus)
        for turn in self._turns:
            if not spoken_for[turn.gpu] & self._masks[turn.place_id] and (order := self._next_for(turn, now)):
                orders.append(order)
            spoken_for[turn.gpu] |= self._masks[turn.place_id]
        self._turns = [turn for turn in self._turns if turn.task in self._waiting]
        return orders

    def _next_for(self, turn: Turn, now: float) -> Order | None:
        task, number, place_id = turn
        gpu = self._gpus[number]
        if place_id in gpu.live:
            if gpu.live[place_id] or (gpu.call and gpu.call.place_id == place_id):
                return None
            self._seat(turn, now)
            return Start(task, number, place_id)
        if gpu.call:
            return None
        in_the_way = [other for other in gpu.live if self._masks[other] & self._masks[place_id]]
        if idle := [other for other in in_the_way if not gpu.live[other]]:
            gpu.call = Destroy(number, idle[0])
        elif not in_the_way:
            self._seat(turn, now + self._geometry.create_s[self._geometry.placements[place_id].size])
            gpu.call = Create(number, place_id)
        gpu.called_at = now
        return gpu.call

    def _seat(self, turn: Turn, start: float) -> None:
        self._gpus[turn.gpu].live[turn.place_id] = _Run(turn.task, start)
        self._waiting.remove(turn.task)
        self._overtaken.update(task for task in self._waiting if self._arrived_at[task] < self._arrived_at[turn.task])

    def _first_late(self, now: float) -> float:
        """When a task will have outlasted what is now expected of it. That matters only while others wait."""
        if not self._waiting:
            return math.inf
        lefts = (self._remaining(run, place_id, now) for gpu in self._gpus for place_id, run in gpu.live.items() if run)
        first = now + min(lefts, default=math.inf) + _SHORTEST_PATIENCE
        return min(first, self.wake_at) if now < self.wake_at else first
