"""The reason a job is in its present state, worked out on demand from what the scheduler holds."""

from rota._model.reasons import Ground, Protected, Reason, Unprotected
from rota._model.units import counted, format_memory
from rota._model.waits import (
    AfterJobs,
    AllProtected,
    NodesMissing,
    NothingIdle,
    Outranked,
    Reclaiming,
    Reserved,
)
from rota._scheduler.fleet import Fleet, could_hold
from rota._scheduler.placement import seat
from rota._scheduler.planner import Planner
from rota._scheduler.policies.base import Policy
from rota._scheduler.search import Licence, open_seats
from rota._scheduler.state import Form, Job, Need, Node


def reason_for(job: Job, planner: Planner, policy: Policy, now: float) -> Reason:
    fleet = planner.fleet
    if run := job.run:
        if run.stop_reason:
            return run.stop_reason
        return Protected(run.protected_until - now) if run.protected_until > now else Unprotected(job.spec.funded)
    if job.awaited:
        return AfterJobs(job.awaited)
    if claim := job.claim:
        within = max(0.0, claim.start_by - now)
        if not claim.holding:
            return Reserved(claim.promise().nodes, within, describe_room(fleet, job.form))
        leaving = {run.job.id for node in claim.needs for run in node.runs if run.stop_reason}
        return Reclaiming(tuple(sorted(leaving)), within)
    if not _fits_when_empty(fleet, job.form, fleet.up):
        return NodesMissing(_missing(fleet, job.form))
    room = describe_room(fleet, job.form)
    if not job.min_runtime:
        return NothingIdle(room, has_share=bool(job.project.share))
    return policy.objection(job, room) or _what_holds_it(job, planner, policy.licence(job), room, now)


def _fits_when_empty(fleet: Fleet, form: Form, nodes: int) -> bool:
    def cost(node: Node, need: Need) -> float | None:
        return 0.0 if could_hold(node, need) else None

    return seat(fleet, form, lambda part: [nodes], cost) is not None


def _missing(fleet: Fleet, form: Form) -> int:
    if not _fits_when_empty(fleet, form, fleet.lanes.everyone):
        return 0
    wanted = 0
    for part in form.parts:
        wanted |= part.eligible
    return (wanted & ~fleet.up).bit_count()


def _what_holds_it(job: Job, planner: Planner, licence: Licence, room: str, now: float) -> Reason:
    fleet = planner.fleet
    if found := planner.soonest(job, licence, fleet.unreserved):
        return AllProtected(room, max(0.0, found[0] - now))
    anyone = Licence(fleet.up, [fleet.size - planner.protected_tally()], lambda other: Ground.STANDING)
    if found := planner.soonest(job, anyone, fleet.unreserved):
        holders = [holder for node, _, _ in found[1] for holder in node.holders()]
        projects = sorted({other.project.path for other in holders if not licence.ground(other)})
        return Outranked(room, tuple(projects), max(0.0, found[0] - now), job.project.path)
    return AllProtected(room, None, tuple(claim.job.id for claim in fleet.reservations))


def describe_room(fleet: Fleet, form: Form) -> str:
    """What is idle, against what the shape needs."""
    if open_seats(fleet, form, fleet.up):
        return "There is room for it now, but that is kept for other jobs."
    for part in form.parts:
        need, wanted = part.need, part.role.nodes
        idle = sum(node.open for node in fleet.members(fleet.lanes.at_least(fleet.open, 1) & part.eligible))
        nodes = fleet.lanes.at_least(fleet.open, need.gpus) & part.eligible & fleet.up
        roomy = nodes.bit_count()
        if idle < part.role.gpus:
            verb = "is" if idle == 1 else "are"
            return f"It needs {counted(part.role.gpus, 'GPU')} and {idle or 'none'} {verb} free."
        if roomy < wanted:
            have = f"only {roomy} of the {wanted} nodes it needs {'has' if roomy == 1 else 'have'}"
            return f"{counted(idle, 'GPU')} are free, but {have if roomy else 'no node has'} {need.gpus}."
        if part.counts_host and any((nodes & pool).bit_count() >= wanted for pool in part.pools):
            host = [counted(need.cpus, "CPU")] * bool(need.cpus)
            host += [f"{format_memory(need.memory)} of memory"] * bool(need.memory)
            beside = " beside its GPUs" if need.gpus else ""
            return f"{'No node has' if wanted == 1 else 'Too few nodes have'} {' and '.join(host)} free{beside}."
    return "Enough GPUs are free, but not of one type."
