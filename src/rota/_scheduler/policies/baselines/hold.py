"""Emptying nodes for the first job in line, so that smaller ones cannot pass it for ever.

This is no promise: the runs in its way may never be stoppable, and nobody knows when they will end.
"""

from rota._model.units import NEVER
from rota._scheduler.fleet import host_left
from rota._scheduler.lanes import NodeSet
from rota._scheduler.placement import seat
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.estimates import declared_length, expected_end
from rota._scheduler.search import GroundFor, Licence
from rota._scheduler.state import Job, Need, Node, needs_by_node


class Hold:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._job: Job | None = None
        self._ready_by = NEVER  # only ever moves sooner, so backfilling comes to an end

    def open_to(self, job: Job) -> NodeSet:
        """The nodes on which a job further back is not expected to delay the first."""
        in_time = self._planner.now + declared_length(job) <= self._ready_by
        return self._fleet.up if in_time else self._fleet.up & ~self._planner.withheld

    def release(self, job: Job) -> None:
        if job is self._job:
            self._job, self._planner.withheld = None, 0

    def keep_for(self, job: Job, licence: Licence) -> None:
        """Hold the nodes expected to clear soonest. Later, trade a busy one only for one that is clear."""
        fleet, held = self._fleet, self._planner.withheld
        if job is not self._job or not held or held & ~fleet.up:
            self._job, self._ready_by, self._planner.withheld = job, NEVER, 0
            self._choose(job, licence.ground, fleet.up, may_be_busy=fleet.up)
            return
        clear = 0
        for part in job.form.parts:
            clear |= (licence.tiers[-1] + part.lift) & part.eligible & fleet.up
        if clear & ~held:
            self._choose(job, licence.ground, clear | held, may_be_busy=held)

    def _choose(self, job: Job, ground: GroundFor, nodes: NodeSet, may_be_busy: NodeSet) -> None:
        fleet, now = self._fleet, self._planner.now

        def wait(node: Node, need: Need) -> float | None:
            clear_at = self._clear_at(node, need, ground)
            return clear_at - now if clear_at <= now or fleet.lanes.only(node.index) & may_be_busy else None

        if seats := seat(fleet, job.form, lambda part: [nodes], wait, breadth=len(fleet.nodes)):
            needs = needs_by_node(seats)
            self._planner.withheld = fleet.set_of(needs)
            self._ready_by = min(self._ready_by, max([self._clear_at(*held, ground) for held in needs.items()]))

    def _clear_at(self, node: Node, need: Need, ground: GroundFor) -> float:
        """When enough of a node's jobs are expected to have ended, or will be stoppable."""
        now = self._planner.now
        leaving = [(expected_end(claim.job, now), held) for claim, held in node.claims.items()]
        for run, held in node.runs.items():
            if not run.stop_reason:
                leaving.append((run.protected_until if ground(run.job) else expected_end(run.job, now), held))
        leaving.sort(key=lambda pair: pair[0])
        gpus, clear_at = node.spare, now
        cpus, memory = host_left(node, once_stopped=True) if need.cpus or need.memory else (0, 0)
        for leaves_at, held in leaving:
            if gpus >= need.gpus and cpus >= need.cpus and memory >= need.memory:
                break
            gpus, cpus, memory = gpus + held.gpus, cpus + held.cpus, memory + held.memory
            clear_at = max(now, leaves_at)
        return clear_at
