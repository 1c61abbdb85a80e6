"""Emptying nodes for the first job in a line, so that smaller ones cannot pass it for ever.

This is no promise: the runs in its way may never be stoppable, and nobody knows when they will end.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import itemgetter, or_

from rota._scheduler.fleet import could_hold, host_left
from rota._scheduler.placement import may_fit, seat
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.estimates import all_ended_by, backfill_length, expected_end
from rota._scheduler.search import GroundFor, Licence
from rota._scheduler.state import Job, Need, Node, Run, needs_by_node
from rota._scheduler.tallies import NodeSet


@dataclass(slots=True)
class Clearing:
    since: float
    nodes: NodeSet = 0
    # Runs that were backfilled never count here, so backfilling ends when the older ones have.
    awaited: dict[Run, None] = field(default_factory=dict)
    stoppable_at: float = 0.0  # the runs that it need not await
    ready_by: float = 0.0


class Clearings:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._by_job: dict[Job, Clearing] = {}

    def open_to(self, job: Job, ahead: Iterable[Clearing]) -> NodeSet:
        """The nodes on which a job is not expected to delay those ahead of it."""
        ends = self._planner.now + backfill_length(job, self._planner.settings.max_min_runtime)
        return self._fleet.up & ~sum([clearing.nodes for clearing in ahead if ends > clearing.ready_by])

    def release(self, job: Job) -> None:
        if self._by_job.pop(job, None):
            self._publish()

    def keep_for(self, job: Job, licence: Licence, ahead: Iterable[Clearing]) -> Clearing:
        """Hold the nodes expected to clear soonest. Later, trade a busy one only for one that is clear."""
        now, nodes = self._planner.now, self._fleet.up & ~sum([clearing.nodes for clearing in ahead])
        clearing = self._by_job.get(job)
        if clearing is None or not clearing.nodes or clearing.nodes & ~nodes:
            clearing = self._by_job[job] = Clearing(now)
            if may_fit(job.form, self._fleet.size, nodes):
                self._choose(clearing, job, licence.ground, nodes, may_be_busy=nodes)
            self._publish()
        else:
            roomy = [(licence.tiers[-1] + part.lift) & part.eligible for part in job.form.parts]
            if clear := reduce(or_, roomy) & nodes & ~clearing.nodes:
                self._choose(clearing, job, licence.ground, clear | clearing.nodes, may_be_busy=clearing.nodes)
                self._publish()
        clearing.ready_by = max(clearing.stoppable_at, all_ended_by(clearing.awaited, now))
        return clearing

    def _publish(self) -> None:
        self._planner.withheld = reduce(or_, [clearing.nodes for clearing in self._by_job.values()], 0)

    def _choose(self, clearing: Clearing, job: Job, ground: GroundFor, nodes: NodeSet, may_be_busy: NodeSet) -> None:
        fleet, now = self._fleet, self._planner.now

        def wait(node: Node, need: Need) -> float | None:
            if not could_hold(node, need):
                return None
            leaving = self._in_the_way(node, need, ground)
            if not leaving or leaving[-1][0] <= now:
                return 0.0
            return leaving[-1][0] - now if fleet.bits.only(node.index) & may_be_busy else None

        if not (seats := seat(fleet, job.form, lambda part: [nodes], wait, breadth=len(fleet.nodes))):
            return
        needs = needs_by_node(seats)
        clearing.nodes, clearing.awaited, clearing.stoppable_at = fleet.set_of(needs), {}, 0.0
        for node, need in needs.items():
            for leaves_at, holder, _ in self._in_the_way(node, need, ground):
                if holder.run and holder.run.start <= clearing.since:
                    if ground(holder):
                        clearing.stoppable_at = max(clearing.stoppable_at, leaves_at)
                    else:
                        clearing.awaited[holder.run] = None

    def _in_the_way(self, node: Node, need: Need, ground: GroundFor) -> list[tuple[float, Job, Need]]:
        """The jobs that must leave a node, in the order that they are expected to end or will be stoppable."""
        now = self._planner.now
        leaving = [(expected_end(claim.job, now), claim.job, held) for claim, held in node.claims.items()]
        for run, held in node.runs.items():
            if not run.stop_reason:
                leaving.append((run.protected_until if ground(run.job) else expected_end(run.job, now), run.job, held))
        leaving.sort(key=itemgetter(0))
        gpus = node.available
        cpus, memory = host_left(node, once_stopped=True) if need.cpus or need.memory else (0, 0)
        for count, (_, _, held) in enumerate(leaving):
            if gpus >= need.gpus and cpus >= need.cpus and memory >= need.memory:
                return leaving[:count]
            gpus, cpus, memory = gpus + held.gpus, cpus + held.cpus, memory + held.memory
        return leaving
