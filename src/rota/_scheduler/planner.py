"""What a policy can do: start a job, preempt for it, or promise it nodes.

Whatever it asks, no GPU or slice is given twice, no job starts on a node out of service, and no protected run is
stopped.
"""

from bisect import bisect_left, insort
from heapq import heappush
from typing import Protocol

from rota._model.cluster import ClusterSpec, NodeState
from rota._model.jobs import JobState, Member
from rota._model.reasons import Cancelled, Ground, NodeDraining, NoReplacement, Reason, Requeued, Route, TimeLimit
from rota._model.units import NEVER, milliseconds
from rota._model.waits import Paused
from rota._scheduler import search, slots
from rota._scheduler.decisions import Decision, Promised, PromiseVoided, ProtectionExtended, Start, Stop
from rota._scheduler.fleet import Fleet, has_arrived, is_vacant
from rota._scheduler.ledger import Ledger
from rota._scheduler.outlook import Found, Opening, Outlook
from rota._scheduler.search import Licence
from rota._scheduler.state import REASON_BY_ROUTE, Claim, Form, Job, Node, Run, Seats, needs_by_node, units_of
from rota._scheduler.tallies import NodeSet, Tally
from rota._scheduler.victims import lost_work, pledge_for, preemption_reason

_SPARED_MARKUP = 1e6
_MOST_DELAY = 0.375  # of the longest minimum runtime
_MAY_STOP_PROTECTED = (Cancelled, Requeued, TimeLimit, NoReplacement)

_MOST_STALE_LIMITS = 1000  # of attempts that have ended, which would otherwise stay until they were due


class IllegalDecisionError(RuntimeError):
    """A decision would have broken a promise, and was not made. This is always a bug."""


class Watcher(Protocol):
    """Is told of each change that a policy may want to index."""

    def enqueue(self, job: Job) -> None:
        """The job waits for the policy to find it GPUs. It may have a reservation, after a restart."""

    def dequeue(self, job: Job) -> None:
        """The job has GPUs, will have them soon, or is gone. It need not have been enqueued."""

    def began(self, run: Run) -> None:
        """An attempt has started. A free one is exposed straight after."""

    def exposed(self, run: Run) -> None:
        """The run's protection is over."""

    def left(self, run: Run, was_exposed: bool) -> None:
        """The run is stopping, or has ended without being stopped."""


class Planner:
    watcher: Watcher

    def __init__(self, cluster: ClusterSpec, now: float) -> None:
        self.settings = cluster.policy
        self.fleet = Fleet(cluster)
        self.ledger = Ledger(cluster, now)
        self.now = now
        self.decisions: list[Decision] = []
        self.running: dict[int, Job] = {}
        self.protected: list[Opening] = []  # sorted
        self.time_limits: list[tuple[float, int, int]] = []  # a heap of (when, job, attempt)
        self.holding: dict[Claim, None] = {}  # claims whose victims are stopping, oldest first
        self.patching: dict[Claim, int] = {}  # claims for running gangs' lost members, and the rank of each
        self.withheld: NodeSet = 0  # nodes that the policy is emptying for a job, without a promise
        self.pause: Paused | None = None

    # What policies call

    def usable(self, job: Job, begins: float) -> NodeSet:
        """The nodes that the job would leave in time for others' reservations."""
        nodes = self.fleet.usable(begins + job.min_runtime, job.spec.grace)
        if job.claim and not job.claim.holding:
            nodes |= job.claim.nodes
        return nodes

    def start(self, job: Job, nodes: NodeSet, route: Route) -> bool:
        """Start a job on GPUs that are open now, if it fits there."""
        if self.fleet.spares and job.min_runtime:
            nodes &= ~self.fleet.spares
        form = slots.form_to_start(self.fleet, job, self.now) if job.form.cuts else job.form
        seats = search.open_seats(self.fleet, form, nodes & self.usable(job, self.now), self.now, job.min_runtime)
        if seats is None:
            return False
        if not (job.claim and job.claim.holding):
            self.watcher.dequeue(job)
        self._launch(job, seats, route)
        return True

    def take(self, job: Job, licence: Licence, route: Route) -> bool:
        """Start a job, or else stop the cheapest runs that make room, and hold their GPUs for it."""
        if (self.fleet.open_gpus >= job.form.gpus or job.form.cuts) and self.start(job, licence.nodes, route):
            return True
        nodes = licence.nodes & self.usable(job, self.now)
        form = slots.beside_promises(self.fleet, job, self.now) if job.form.cuts else job.form
        while plan := search.preemption(self.fleet, form, licence, nodes, self.now):
            seats, victims = plan
            start_by = self.clear_by(seats, victims)
            if job.claim and start_by > job.claim.start_by:
                self.fleet.awaits_exit = True
                return False
            # Waiting out the victims' grace may make it too late for a reservation on those nodes.
            if late := self.fleet.set_of(needs_by_node(seats)) & ~self.usable(job, start_by):
                self.fleet.awaits_exit = True
                nodes &= ~late
                continue
            if form.cuts and slots.delays_a_promise(self.fleet, job, seats, start_by):
                self.fleet.awaits_exit, form = True, slots.beside_promises(self.fleet, job, start_by)
                continue
            self.drop_claim(job)
            for run in victims:
                self.preempt(run, job, licence.ground(run.job))
            self.watcher.dequeue(job)
            claim = self.add_claim(job, seats, self.now, start_by, route, holding=True)
            if not victims and has_arrived(claim):  # the lesser members of an uneven gang fit where no search looks
                self._launch(job, seats, route)
            else:
                self.decisions.append(Promised(claim.promise()))
            return True
        return False

    def reserve(self, job: Job, licence: Licence, route: Route, *, thrifty: bool = False) -> bool:
        """Promise a job the nodes that it can have soonest, going by when protections end.

        A `thrifty` promise may be a little later, on nodes less likely to fall idle before then.
        An earlier promise is only ever replaced by a sooner one.
        """
        fleet = self.fleet
        nodes = licence.nodes & (fleet.unreserved | (job.claim.nodes if job.claim else 0))
        openings = self._openings()
        if job.claim:
            openings = openings[: bisect_left(openings, (job.claim.due,))]
        while found := (outlook := Outlook(fleet, job.form, licence, nodes, self.now)).soonest(openings):
            if closing := self.closing_too_soon(job, *found):
                nodes &= ~closing
                continue
            if thrifty and not job.form.cuts:
                latest = found[0] + self.settings.max_min_runtime * _MOST_DELAY
                later = outlook.thriftiest(openings, found, min(latest, job.claim.due if job.claim else NEVER))
                found = found if self.closing_too_soon(job, *later) else later
            return self.promise(job, found[1], found[0], licence, route)
        return False

    def _start_by(self, due: float, seats: Seats) -> float:
        graces = [other.spec.grace for node, _, _ in seats for other in node.holders()]
        return due + max([self.settings.default_grace, *graces])

    def closing_too_soon(self, job: Job, due: float, seats: Seats) -> NodeSet:
        """If some of the seats would close before the job's protection ended, all the nodes that would."""
        closes_at = min([node.closes_at for node, _, _ in seats])
        if closes_at < NEVER and closes_at < (until := self._start_by(due, seats) + job.min_runtime):
            return self.fleet.closing_before(until)
        return 0

    def promise(self, job: Job, seats: Seats, due: float, licence: Licence, route: Route) -> bool:
        """Reserve seats whose runs can all be stopped by `due`, unless they close or the job has a sooner promise."""
        start_by = self._start_by(due, seats)
        if (job.claim and start_by >= job.claim.start_by) or self.closing_too_soon(job, due, seats):
            return False
        others = [holder for node, _, _ in seats for holder in node.holders()]
        pledge = pledge_for([job, *others], route, due - self.now)  # before the promise itself moves standings
        self.drop_claim(job)
        claim = self.add_claim(job, seats, due, start_by, route, holding=False)
        claim.pledge = pledge
        self.decisions.append(Promised(claim.promise()))
        claim.spared = frozenset(other.run for other in others if other.run and not licence.ground(other))
        return True

    def soonest(self, job: Job, licence: Licence, nodes: NodeSet, form: Form | None = None) -> Found | None:
        return Outlook(self.fleet, form or job.form, licence, nodes, self.now).soonest(self._openings())

    def protected_tally(self) -> Tally:
        """The GPUs that are protected, or claimed by jobs that soon will be."""
        return sum(held for _, _, _, held in self._openings())

    def _openings(self) -> list[Opening]:
        openings = self.protected.copy() if self.holding or self.patching else self.protected
        for claim in (*self.holding, *self.patching):
            insort(openings, (claim.protected_until, claim.job.id, claim.job, self.fleet.tally(claim.needs)))
        return openings

    # Claims

    def clear_by(self, seats: Seats, victims: list[Run]) -> float:
        latest = self.now + max([run.job.spec.grace for run in victims], default=0)
        for node, _, _ in seats:
            for run in node.runs:
                if run.leaving and run.stopped_at is not None:
                    latest = max(latest, run.stopped_at + run.job.spec.grace)
        return latest

    def add_claim(self, job: Job, seats: Seats, due: float, start_by: float, route: Route, *, holding: bool) -> Claim:
        needs = needs_by_node(seats)
        amount = units_of(seats) * milliseconds(job.min_runtime)
        claim = job.claim = Claim(job, seats, needs, self.fleet.set_of(needs), due, start_by, route, amount, holding)
        self.fleet.add_claim(claim)
        self.ledger.reserve(job.user, amount)
        if holding:
            self.holding[claim] = None
        return claim

    def drop_claim(self, job: Job) -> None:
        if claim := job.claim:
            job.claim = None
            self.fleet.remove_claim(claim)
            self.ledger.reserve(job.user, -claim.amount)
            self.holding.pop(claim, None)

    def void(self, job: Job, reason: Reason) -> None:
        """Take back a promise. The job waits as if it had never had one."""
        self.watcher.dequeue(job)
        self.drop_claim(job)
        job.voided = reason
        self.decisions.append(PromiseVoided(job.id, reason))
        self.watcher.enqueue(job)

    def call_in(self, claim: Claim) -> None:
        """A reservation is due: stop what is in its way, whatever the standings now are."""

        def price(run: Run) -> float | None:
            return None if run.protected else lost_work(run, self.now) * (_SPARED_MARKUP if run in claim.spared else 1)

        for run in [run for node in claim.needs for run in node.runs if run.stop_reason and not run.leaving]:
            self._let_go(run)  # it meant to come back to these nodes, but a promise is kept
        victims = search.victims_for(claim.needs, price)
        owners = [node.spare_for for node in claim.needs if node.spare_for]
        if victims is None or any(run.protected for run in owners):
            return  # a run here began late, behind a victim that outstayed its grace
        for run in dict.fromkeys((*victims, *owners)):
            self.preempt(run, claim.job, Ground.PROMISE if run.job.min_runtime else Ground.FREE)
        self.watcher.dequeue(claim.job)
        self.fleet.remove_claim(claim)
        claim.holding = True
        self.fleet.add_claim(claim)
        self.holding[claim] = None
        self.decisions.append(Promised(claim.promise()))

    def start_claimants(self) -> None:
        for claim in list(self.holding):
            if not claim.gaps and has_arrived(claim):
                self._launch(claim.job, claim.seats, claim.route)

    # Runs

    def _launch(self, job: Job, seats: Seats, route: Route) -> None:
        needs = job.claim.needs if job.claim and job.claim.seats is seats else needs_by_node(seats)
        if self.pause:
            raise IllegalDecisionError(f"starts are paused, so job {job.id} cannot be started")
        if job.state is not JobState.QUEUED or job.run:
            raise IllegalDecisionError(f"job {job.id} is {job.state}, and cannot be started")
        for node, need in needs.items():
            if node.state is not NodeState.UP or not is_vacant(node, need):
                raise IllegalDecisionError(f"{node.spec.name} has no room for job {job.id}")
        self.drop_claim(job)
        units = units_of(seats) if job.min_runtime else 0
        spares: tuple[Node, ...] = ()
        if len(seats) > job.form.width:
            seats, spares = seats[: job.form.width], tuple([node for node, _, _ in seats[job.form.width :]])
            needs = needs_by_node(seats)
        members = self.fleet.assign(seats)
        until, express = self.now + job.min_runtime, route is Route.EXPRESS
        job.attempts += 1
        names = tuple([node.spec.name for node in spares]) if spares else ()
        self.decisions.append(
            Start(job.id, job.attempts, members, until, units, express, REASON_BY_ROUTE[route], names)
        )
        if units:
            self.ledger.meter(job.user, self.now, units)
            if express:
                self.ledger.book_express(job.user, self.now, units, job.min_runtime)
        self.adopt(Run(job, self.now, until, members, needs, self.fleet.tally(needs), units, express, spares=spares))

    def adopt(self, run: Run) -> None:
        """Index a run whose GPUs are already taken from its nodes' idle lists."""
        job = run.job
        job.run, job.state, job.voided = run, JobState.RUNNING, None
        self.running[job.id] = job
        self.fleet.occupy(run)
        self.watcher.began(run)
        if job.spec.time_limit is not None:
            ends_at = run.start + job.spec.time_limit - job.spec.counted(job.ran)
            heappush(self.time_limits, (ends_at, job.id, job.attempts))
            if len(self.time_limits) > 2 * len(self.running) + _MOST_STALE_LIMITS:
                self.time_limits[:] = sorted(
                    (at, id_, attempt)
                    for at, id_, attempt in self.time_limits
                    if id_ in self.running and self.running[id_].attempts == attempt
                )
        if run.protected_until > run.start:
            self._protect(run)
        else:
            self.watcher.exposed(run)

    def _protect(self, run: Run) -> None:
        run.protected, job = True, run.job
        insort(self.protected, (run.protected_until, job.id, job, run.tally))
        self.ledger.protect(job.user, run.units, run.protected_until, self.now)

    def extend(self, run: Run, until: float) -> None:
        """Protect a run for longer, or again."""
        if any(node.reservation and node.reservation.due < until for node in run.needs):
            raise IllegalDecisionError(f"job {run.job.id} would be protected on a node that is promised")
        self._withdraw(run)
        if run.express:  # or it would fill the lane for days
            self.ledger.book_express(run.job.user, run.start, run.units, run.start - run.protected_until)
        run.protected_until, run.express = until, False
        self.watcher.began(run)
        self._protect(run)
        self.fleet.epoch += 1
        self.decisions.append(ProtectionExtended(run.job.id, run.job.attempts, until))

    def reseat(self, run: Run, members: tuple[Member, ...], spares: tuple[Node, ...]) -> None:
        """Change a run's members. A new one's GPUs are already taken from its node's idle list."""
        fleet, watched = self.fleet, run.stop_reason is None
        if watched:
            self.watcher.left(run, was_exposed=not run.protected)
        fleet.vacate(run)
        run.members, run.spares = members, spares
        if not any(member.lost for member in members):
            run.short_since = None
        elif run.short_since is None:
            run.short_since = self.now
        run.needs = fleet.retake(members, run.job.form)
        run.tally = fleet.tally(run.needs)
        fleet.occupy(run)
        if run.protected:
            key = run.protected_until, run.job.id
            self.protected[bisect_left(self.protected, key)] = (*key, run.job, run.tally)
        if watched:
            self.watcher.began(run)
            if not run.protected:
                self.watcher.exposed(run)

    def expose(self, run: Run, *, early: bool = False) -> None:
        self._unprotect(run)
        if early:
            if run.express:
                self.ledger.book_express(run.job.user, self.now, run.units, self.now - run.protected_until)
            run.protected_until = self.now
            self.fleet.epoch += 1
        self.watcher.exposed(run)
        self.fleet.epoch += run.job.form.counts_host
        for node in run.needs:
            if node.state is NodeState.DRAIN:
                self.stop(run, NodeDraining(node.spec.name))
                break

    def _unprotect(self, run: Run) -> None:
        run.protected = False
        del self.protected[bisect_left(self.protected, (run.protected_until, run.job.id))]
        self.ledger.protect(run.job.user, -run.units, run.protected_until, self.now)

    def preempt(self, run: Run, claimant: Job, ground: Ground | None) -> None:
        if ground is None or not claimant.min_runtime:
            raise IllegalDecisionError(f"job {claimant.id} has no ground to stop job {run.job.id}")
        self.stop(run, preemption_reason(run.job, claimant, ground, self.ledger, self.now))

    def stop(self, run: Run, reason: Reason) -> None:
        if self.now < run.protected_until and not isinstance(reason, _MAY_STOP_PROTECTED):
            raise IllegalDecisionError(f"job {run.job.id} is protected, and cannot be stopped")
        self.decisions.append(Stop(run.job.id, run.job.attempts, reason))
        self.mark_stopping(run, reason, self.now)

    def mark_stopping(self, run: Run, reason: Reason, since: float) -> None:
        if run.stop_reason is None:
            self._withdraw(run)
            self.fleet.give_up_spares(run)
            run.stopped_at, run.job.state = since, JobState.STOPPING
        run.stop_reason = reason
        # A gang that leaves a draining node comes straight back to its others.
        if not (isinstance(reason, NodeDraining) and run.job.mendable and run.job.min_runtime):
            self._let_go(run)

    def _let_go(self, run: Run) -> None:
        run.leaving = True
        for node in run.needs:
            self.fleet.refresh(node)
        self.fleet.epoch += run.job.form.counts_host

    def release(self, run: Run) -> None:
        """Nothing of the run is left on its nodes."""
        if run.stop_reason is None:
            self._withdraw(run)
        self.fleet.vacate(run)
        run.job.run = None
        del self.running[run.job.id]

    def _withdraw(self, run: Run) -> None:
        was_exposed = not run.protected
        if run.protected:
            self._unprotect(run)
        self.watcher.left(run, was_exposed)
