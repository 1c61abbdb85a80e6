"""A server's journal, played back through the simulator's driver, with the record in place of its made-up world."""

import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import sqlalchemy as sa

from rota._model.cluster import ClusterSpec, NodeState
from rota._model.scenario import SimulationSettings
from rota._model.units import NEVER
from rota._plain import from_plain, to_plain
from rota._scheduler.cues import Awaited, Built, Cue, Reshared, Woke
from rota._scheduler.decisions import Decision
from rota._scheduler.events import AttemptEnded, Event, Submitted
from rota._scheduler.scheduler import Scheduler
from rota._server.config.setup import Setup
from rota._simulator.driver import Simulation, Work
from rota._store import schema
from rota._store.store import Store

_KIND_BY_NAME = {kind.__name__: kind for kind in get_args(Cue | Event)}


class DivergedError(AssertionError):
    """The simulator decided otherwise than the record says."""


@dataclass(frozen=True)
class _Turn:
    step: int  # the journal's row
    at: float
    cues: Sequence[Cue]
    events: Sequence[Event] = ()
    decisions: Sequence[dict] = ()


def read_journal(store: Store) -> tuple[list[dict], dict[int, ClusterSpec]]:
    """Its steps, and the cluster of each setup."""
    with store.transaction() as connection:
        steps = [row._asdict() for row in connection.execute(sa.select(schema.steps).order_by(schema.steps.c.id))]
        setups = connection.execute(sa.select(schema.setups))
        return steps, {row.id: Setup.from_dict(row.setup).cluster for row in setups}


def play_back(steps: Sequence[dict], clusters: Mapping[int, ClusterSpec]) -> Simulation:
    """Raises DivergedError at the first step whose decisions differ in any field. The journal must be whole."""
    playback = _Playback(deque(_turns(steps)), clusters)
    playback.run()
    return playback


def _turns(steps: Sequence[dict]) -> Iterator[_Turn]:
    cues = []
    for step in steps:
        events = []
        for entry in (from_plain(_KIND_BY_NAME[plain["type"]], plain) for plain in step["events"]):
            if isinstance(entry, Woke):
                yield _Turn(step["id"], entry.at, cues)
                cues = []
            else:
                (cues if isinstance(entry, Cue) else events).append(entry)
        if events or step["decisions"]:  # otherwise only the health machine moved
            yield _Turn(step["id"], step["at"], cues, events, step["decisions"])
            cues = []


class _Playback(Simulation):
    def __init__(self, turns: deque[_Turn], clusters: Mapping[int, ClusterSpec]) -> None:
        first = Scheduler(ClusterSpec("none yet", (), ()), turns[0].at if turns else NEVER)
        super().__init__(first, SimulationSettings(), work=())
        self._turns, self._clusters = turns, clusters
        self._has_decided = False

    def _happenings(self) -> list[Event]:
        self._turn = self._turns.popleft()
        for cue in self._turn.cues:
            self._follow(cue)
        for event in self._turn.events:
            if isinstance(event, Submitted):
                self.work_by_id[event.job.id] = Work(str(event.job.id), event.job, self.now, NEVER)
            elif isinstance(event, AttemptEnded):
                for attempt in list(self._running):
                    if (attempt.work.spec.id, attempt.number) == (event.job, event.attempt):
                        self._end(attempt, event.exit, event.node)
        return list(self._turn.events)

    def _next_moment(self, until: float) -> float:
        return self._turns[0].at if self._turns else NEVER

    def _carry_out(self, decisions: list[Decision]) -> None:
        made = [json.loads(json.dumps({"type": type(each).__name__, **to_plain(each)})) for each in decisions]
        if made != (recorded := list(self._turn.decisions)):
            live, simulated = (
                [each for each in one if each not in other] for one, other in ((recorded, made), (made, recorded))
            )
            raise DivergedError(
                f"At step {self._turn.step}, only the server decided {live}, and only the simulator {simulated}."
            )
        self._has_decided |= bool(decisions)
        super()._carry_out(decisions)

    def _follow(self, cue: Cue) -> None:
        match cue:
            case Built(at, setup, node_states, closings, blocked):
                # The server read the rest from its tables. Here it comes from the scheduler, so the two must agree.
                snapshot = self.scheduler.snapshot()
                states = {node: NodeState(state) for node, state in node_states.items()}
                snapshot = replace(snapshot, node_states=states, closings=closings, blocked=blocked)
                if not self._has_decided:
                    snapshot = replace(snapshot, allocations=())
                self.scheduler = Scheduler(self._clusters[setup], at, snapshot)
            case Reshared(at, setup):
                self.scheduler.reshare(self._clusters[setup], at)
            case Awaited(nodes):
                self.scheduler.awaited = nodes
