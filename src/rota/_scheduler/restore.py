"""Between the scheduler's working state and a snapshot, both ways."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest

from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec, JobState
from rota._model.reasons import Chosen, NodeLost, Pledged, Reason, Route, SlicesTaken
from rota._model.units import NEVER
from rota._scheduler.blocking import all_blocked, block
from rota._scheduler.decisions import PromiseVoided
from rota._scheduler.planner import Planner
from rota._scheduler.snapshot import JobRecord, Promise, RunRecord, Snapshot, Usage
from rota._scheduler.state import Job, Need, Run, Seats


def new_job(planner: Planner, spec: JobSpec, queued_at: float) -> Job:
    project = planner.ledger.project(spec.project)
    user = planner.ledger.user(project, spec.user)
    form = planner.fleet.forms.of(spec.shape)
    return Job(spec, spec.id, spec.shape, form, project, user, queued_at, spec.min_runtime)


def next_min_runtime(spec: JobSpec, ran: float) -> float:
    """No protection is granted, or counted, beyond the time limit."""
    due = max(spec.min_runtime, spec.grant.through - ran) if spec.grant and spec.funded else spec.min_runtime
    return due if spec.time_limit is None else min(due, spec.time_limit - spec.counted(ran))


def restore(planner: Planner, snapshot: Snapshot) -> list[Job]:
    """Fill a new planner. The jobs that are not running are left for the caller to hold or queue."""
    fleet, ledger = planner.fleet, planner.ledger
    planner.pause = snapshot.pause
    for name, state in snapshot.node_states.items():
        if node := fleet.node_by_name.get(name):
            fleet.set_state(node, state)
    for name, at in snapshot.closings.items():
        if node := fleet.node_by_name.get(name):
            fleet.set_closing(node, at)
    for blocked in snapshot.blocked:
        block(planner, blocked)
    for allocation in snapshot.allocations:
        ledger.allocate(allocation)
    running = [
        Usage(record.spec.project, record.spec.user, run.units, run.start, run.protected_until, run.express)
        for record in snapshot.jobs
        if (run := record.run)
    ]
    ledger.replay(snapshot.usage, running)
    jobs = []
    for record in snapshot.jobs:
        job = new_job(planner, record.spec, record.queued_at)
        job.attempts, job.ran = record.attempts, record.ran
        job.min_runtime = next_min_runtime(record.spec, record.ran)
        job.voided, job.failures, job.failed_at = record.voided, record.failures, record.failed_at
        job.over_limit = record.unplaced
        if record.run:
            _restore_run(planner, job, record.run)
        jobs.append(job)
    promised = [(record.promise, job) for record, job in zip(snapshot.jobs, jobs, strict=True) if record.promise]
    for promise, job in sorted(promised, key=lambda pair: pair[0].due):
        _restore_promise(planner, job, promise)
    return jobs


def _restore_run(planner: Planner, job: Job, record: RunRecord) -> None:
    needs = planner.fleet.retake(record.members, job.form)
    tally = planner.fleet.tally(needs)
    run = Run(job, record.start, record.protected_until, record.members, needs, tally, record.units, record.express)
    run.spares = tuple(filter(None, map(planner.fleet.node_by_name.get, record.spares)))
    run.short_since, run.forfeit = record.short_since, record.forfeit
    planner.adopt(run)
    if record.stop_reason:
        planner.mark_stopping(run, record.stop_reason, planner.now if record.stopped_at is None else record.stopped_at)


def _restore_promise(planner: Planner, job: Job, promise: Promise) -> None:
    sliced = promise.instance or job.shape.slicing
    seats = _promised_slot(planner, job, promise) if sliced else _promised_nodes(planner, job, promise)
    if isinstance(seats, Reason):
        job.voided = seats
        planner.decisions.append(PromiseVoided(job.id, seats))
        return
    route = Route(promise.reason.route) if isinstance(promise.reason, Chosen) else Route.TURN
    claim = planner.add_claim(job, seats, promise.due, promise.start_by, route, holding=promise.holding)
    claim.pledge = promise.reason if isinstance(promise.reason, Pledged) else None
    claim.gaps = promise.gaps


def _promised_slot(planner: Planner, job: Job, promise: Promise) -> Seats | Reason:
    """Or else why the promise is void."""
    fleet, cuts, name = planner.fleet, job.form.cuts, promise.nodes[0]
    node = fleet.node_by_name.get(name)
    if not (node and node.split and cuts and fleet.bits.only(node.index) & cuts.nodes & fleet.up):
        return NodeLost(name)
    slot = node.split.grid.slot_of(promise.instance) if promise.instance else None
    if slot is None or slot.mask & node.split.blocked or slot.spot.size not in cuts.sizes[node.split.grid].thrifty:
        return SlicesTaken(name)
    return [(node, 0, replace(cuts.host, slot=slot))]


def _promised_nodes(planner: Planner, job: Job, promise: Promise) -> Seats | Reason:
    fleet, form = planner.fleet, job.form.whole or job.form
    wanted = [(index, part, need) for index, part in enumerate(form.parts) for need in part.needs]
    wanted = [seat for rank, seat in enumerate(wanted) if rank not in promise.gaps]
    seats = []
    for name, seat in zip_longest(promise.nodes, wanted):
        node = fleet.node_by_name.get(name)
        if node is None or not fleet.bits.only(node.index) & (seat[1].eligible if seat else fleet.up) & fleet.up:
            return NodeLost(name)
        seats.append((node, seat[0], seat[2]) if seat else (node, 0, Need(node.spec.gpus)))
    return seats


def snapshot(planner: Planner, jobs: Iterable[Job]) -> Snapshot:
    records = [
        JobRecord(
            job.spec, job.queued_at, job.attempts, job.ran, _run_record(job), _promise(job), job.voided, job.failures,
            job.failed_at, job.state is JobState.HELD and bool(job.array and job.array.limit),
        )
        for job in jobs
    ]  # fmt: skip
    states = {node.spec.name: node.state for node in planner.fleet.nodes if node.state is not NodeState.UP}
    closings = {node.spec.name: node.closes_at for node in planner.fleet.nodes if node.closes_at < NEVER}
    ledger, blocked = planner.ledger, all_blocked(planner.fleet)
    return Snapshot(records, list(ledger.usage), list(ledger.allocations), states, closings, planner.pause, blocked)


def _run_record(job: Job) -> RunRecord | None:
    if (run := job.run) is None:
        return None
    spares = tuple(node.spec.name for node in run.spares)
    return RunRecord(
        run.start, run.members, run.protected_until, run.units, run.express, run.stop_reason, run.stopped_at, spares,
        run.short_since, run.forfeit,
    )  # fmt: skip


def _promise(job: Job) -> Promise | None:
    return job.claim.promise() if job.claim else None
