"""The reason a job is in its present state, worked out on demand from what the scheduler holds."""

from dataclasses import replace

from rota._model.reasons import Ground, Protected, Reason, Unprotected
from rota._model.settings import PolicySettings
from rota._model.units import format_duration
from rota._model.waits import (
    AllProtected,
    ArrayLimit,
    BackingOff,
    BeforeMaintenance,
    BehindOwnJob,
    HoldingOut,
    LacksRoom,
    NodesMissing,
    NothingIdle,
    OnHold,
    Outranked,
    Reclaiming,
    Reserved,
    SlicesOutOfUse,
    awaiting,
)
from rota._scheduler.fleet import Fleet, could_hold
from rota._scheduler.ledger import Account
from rota._scheduler.placement import seat
from rota._scheduler.planner import Planner
from rota._scheduler.policies.base import Policy
from rota._scheduler.room import describe_room
from rota._scheduler.search import Licence, open_seats
from rota._scheduler.slots import slot_when_empty
from rota._scheduler.state import Form, Job, Need, Node, Seats
from rota._scheduler.tallies import NodeSet

Alike = dict[tuple[Form, Account, bool, NodeSet], Reason]


def reason_for(job: Job, planner: Planner, policy: Policy, now: float, alike: Alike) -> Reason:
    """`alike` keeps the reasons that whole sweeps share, and is good until the next step."""
    if run := job.run:
        if run.stop_reason:
            return run.stop_reason
        if run.forfeit:
            return run.forfeit
        return Protected(run.protected_until - now) if run.protected_until > now else Unprotected(job.spec.funded)
    if job.held_back:
        return reason_held(job, planner.settings, now)
    if planner.pause:
        return planner.pause
    if (claim := job.claim) and claim.holding:
        leaving = {run.job.id for node in claim.needs for run in node.runs if run.stop_reason}
        return Reclaiming(tuple(sorted(leaving)), max(0.0, claim.start_by - now))
    if claim or job.form is not planner.fleet.forms.of(job.shape):
        return _reason_queued(job, planner, policy, now)
    likeness = job.form, job.project, bool(job.min_runtime), planner.fleet.closing_before(now + job.min_runtime)
    reason = alike.get(likeness)
    if reason is None or (isinstance(reason, BehindOwnJob) and reason.job == job.id):
        reason = _reason_queued(job, planner, policy, now)
        if isinstance(reason, BehindOwnJob | NothingIdle | NodesMissing):
            alike[likeness] = reason
    return reason


def _reason_queued(job: Job, planner: Planner, policy: Policy, now: float) -> Reason:
    fleet, claim = planner.fleet, job.claim
    room, shortfall = describe_room(fleet, job.form)
    plain = fleet.forms.of(job.shape)
    left = 0.0 if job.form is plain else max(0.0, job.queued_at + job.spec.prefer_wait - now)
    if left:
        room += f" It holds out for the placement that it prefers for another {format_duration(left)}."
    if claim:
        reason: Reason = Reserved(claim.promise().nodes, max(0.0, claim.start_by - now), room)
    elif not seats_when_empty(fleet, plain, fleet.up):
        if plain.cuts and (blocked := tuple(node.spec.name for node in fleet.members(plain.cuts.nodes & fleet.up))):
            return SlicesOutOfUse(blocked)
        return NodesMissing(_missing(fleet, plain))
    elif job.form is not plain and _only_prefers(job, plain, planner, now):
        reason = HoldingOut(room)
    else:
        reason = _unpromised(job, planner, policy, room, now)
    return replace(reason, shortfall=shortfall, holds_out_for=left) if isinstance(reason, LacksRoom) else reason


def reason_held(job: Job, settings: PolicySettings, now: float) -> Reason:
    if job.spec.hold:
        return OnHold.of(job.spec.hold)
    if job.unmet:
        return awaiting(job.unmet, now)
    if job.over_limit and job.array:
        return ArrayLimit(job.array.id, job.array.limit or 0)
    return BackingOff(len(job.failures), job.spec.retries, max(0.0, job.retry_at(settings) - now))


def _only_prefers(job: Job, plain: Form, planner: Planner, now: float) -> bool:
    fleet = planner.fleet
    nodes = planner.usable(job, now) & ~fleet.spares
    could_start = open_seats(fleet, plain, nodes) and not open_seats(fleet, job.form, fleet.up)
    return bool(could_start) or not seats_when_empty(fleet, job.form, fleet.up)


def _unpromised(job: Job, planner: Planner, policy: Policy, room: str, now: float) -> Reason:
    fleet, form = planner.fleet, job.form
    if closing := fleet.closing_before(now + job.min_runtime) & fleet.up:
        nodes = fleet.unreserved & ~fleet.spares
        if not open_seats(fleet, form, nodes & ~closing) and (seats := open_seats(fleet, form, nodes)):
            return _before_maintenance(seats, now)
        if not seats_when_empty(fleet, form, fleet.up & ~closing):
            return _before_maintenance(seats_when_empty(fleet, form, fleet.up), now)
    if not job.min_runtime:
        return NothingIdle(room, has_share=bool(job.project.share))
    return policy.objection(job, room) or _what_holds_it(job, planner, policy.licence(job), room, now)


def _before_maintenance(seats: Seats, now: float) -> BeforeMaintenance:
    return BeforeMaintenance(max(0.0, min(node.closes_at for node, _, _ in seats) - now))


def seats_when_empty(fleet: Fleet, form: Form, nodes: NodeSet) -> Seats:
    def cost(node: Node, need: Need) -> float | None:
        return 0.0 if could_hold(node, need) else None

    if form.cuts:
        return (seats_when_empty(fleet, form.whole, nodes) if form.whole else []) or slot_when_empty(
            fleet, form.cuts, nodes
        )
    return seat(fleet, form, lambda part: [nodes], cost) or []


def _missing(fleet: Fleet, form: Form) -> int:
    if not seats_when_empty(fleet, form, fleet.bits.everyone):
        return 0
    wanted = 0
    for part in form.parts:
        wanted |= part.eligible
    return (wanted & ~fleet.up).bit_count()


def _what_holds_it(job: Job, planner: Planner, licence: Licence, room: str, now: float) -> Reason:
    fleet = planner.fleet
    nodes, too_late = fleet.unreserved, None
    while found := planner.soonest(job, licence, nodes):
        if not (closing := planner.closing_too_soon(job, *found)):
            return AllProtected(room, max(0.0, found[0] - now))
        nodes, too_late = nodes & ~closing, too_late or found[1]
    if too_late:
        return _before_maintenance(too_late, now)
    anyone = Licence(fleet.up, [fleet.size - planner.protected_tally()], lambda other: Ground.STANDING)
    if found := planner.soonest(job, anyone, nodes):
        holders = [holder for node, _, _ in found[1] for holder in node.holders()]
        projects = sorted({other.project.path for other in holders if not licence.ground(other)})
        return Outranked(room, tuple(projects), max(0.0, found[0] - now), job.project.path)
    return AllProtected(room, None, tuple(claim.job.id for claim in fleet.reservations))
