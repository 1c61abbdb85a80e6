"""Mending a gang that has lost nodes: it keeps the others, and takes replacements in the same domains."""

from rota._model.cluster import NodeState
from rota._model.jobs import Member
from rota._model.reasons import Ground, MemberReplaced, NodeLost, NoReplacement, Route
from rota._model.units import NEVER
from rota._model.waits import AwaitingReplacement
from rota._scheduler import search
from rota._scheduler.decisions import MembersChanged, Promised
from rota._scheduler.fleet import has_arrived
from rota._scheduler.planner import Planner
from rota._scheduler.replacement import Gang
from rota._scheduler.search import Licence
from rota._scheduler.state import Claim, Job, Node, Run, Seats, needs_by_node
from rota._scheduler.tallies import NodeSet


def _repair_ground(victim: Job) -> Ground:
    return Ground.REPAIR if victim.min_runtime else Ground.FREE


def gang_of(planner: Planner, claim: Claim) -> Gang:
    seated = iter(claim.seats)
    nodes = [None if rank in claim.gaps else next(seated)[0] for rank in range(claim.job.form.width)]
    return _gang(planner, claim.job, nodes, [node for node, _, _ in seated])


def running_gang(planner: Planner, run: Run) -> Gang:
    nodes = [planner.fleet.node_by_name.get(member.node) for member in run.members]
    return _gang(planner, run.job, nodes, list(run.spares))


def _gang(planner: Planner, job: Job, nodes: list[Node | None], spares: list[Node]) -> Gang:
    # Not the job's present form: while it holds out, that has its preferences as strict rules.
    return Gang(planner.fleet, planner.fleet.forms.of(job.shape), nodes, spares)


def _awaiting(gang: Gang, left: float, *, running: bool) -> AwaitingReplacement:
    homes = dict.fromkeys(home.name for rank in gang.gaps if (home := gang.home(rank)))
    levels = {gang.level_of(rank) for rank in gang.gaps if gang.home(rank)}
    level = levels.pop() if len(levels) == 1 else None
    return AwaitingReplacement(gang.gaps, tuple(homes), max(0.0, left), running, level or "domain")


class _Mender:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet

    def _licence(self, job: Job, nodes: NodeSet) -> Licence:
        """A replacement may displace any unprotected run. A free job's may not, as it preempts nobody."""
        fleet = self._fleet
        if not job.min_runtime:
            return Licence(nodes, (fleet.available,), lambda victim: None)
        return Licence(nodes, (fleet.available, fleet.size - self._planner.protected_tally()), _repair_ground)

    def _replacement(self, job: Job, gang: Gang, rank: int, usable: NodeSet) -> Node | None:
        """A node for one rank that can be had now: a spare, or the cheapest to clear, at home if possible."""
        fleet, room = self._fleet, gang.room_for(rank)
        for spare in gang.spares:
            if room & usable & fleet.bits.only(spare.index):
                gang.spares.remove(spare)
                return spare
        room &= usable & ~fleet.spares & ~fleet.set_of(gang.spares)
        liked = gang.home(rank, preferred=True)
        for nodes in [room & liked.nodes, room] if liked else [room]:
            found = search.preemption(fleet, gang.form_for([rank]), self._licence(job, nodes), nodes, self._planner.now)
            if found:
                return found[0][0][0]
        return None

    def _clear(self, job: Job, seats: Seats, protection: float) -> float | None:
        """Stop what is on some seats, and say by when they will be empty. None if that cannot be done in time."""
        planner, needs = self._planner, needs_by_node(seats)
        ground = self._licence(job, 0).ground
        victims = search.victims_for(needs, search.price_at(ground, planner.now))
        if victims is None:
            return None
        start_by = planner.clear_by(seats, victims)
        if self._fleet.set_of(needs) & ~self._fleet.usable(start_by + protection, job.spec.grace):
            return None  # promised to another job, and a promise is kept
        for run in victims:
            planner.preempt(run, job, ground(run.job))
        return start_by


class Restarts(_Mender):
    """Gangs that restart whole. Until every gap is filled, their other nodes are held for them, uncharged."""

    def begin(self, run: Run) -> None:
        """The run has ended for a lost node, and its job is queued again."""
        gang, job = running_gang(self._planner, run), run.job
        self._drop_lost(gang)
        if any(gang.nodes):
            self._planner.watcher.dequeue(job)
            self._mend(job, gang, self._new_deadline(job))

    def _new_deadline(self, job: Job) -> float:
        return self._planner.now + (self._planner.settings.replacement_wait if job.min_runtime else 0.0)

    def lose_node(self, claim: Claim) -> None:
        gang = gang_of(self._planner, claim)
        self._drop_lost(gang)
        self._mend(claim.job, gang, claim.start_by if claim.gaps else self._new_deadline(claim.job))

    def _drop_lost(self, gang: Gang) -> None:
        gang.nodes = [node if node and node.state is NodeState.UP else None for node in gang.nodes]
        gang.spares = [node for node in gang.spares if node.state is NodeState.UP]

    def advance(self) -> None:
        for claim in [claim for claim in self._planner.holding if claim.gaps]:
            gang = gang_of(self._planner, claim)
            if self._fill(claim.job, gang) or claim.start_by <= self._planner.now:
                self._mend(claim.job, gang, claim.start_by)

    def wake_at(self) -> float:
        return min([claim.start_by for claim in self._planner.holding if claim.gaps], default=NEVER)

    def reason(self, job: Job, now: float) -> AwaitingReplacement | None:
        if job.claim is None or not job.claim.gaps:
            return None
        return _awaiting(gang_of(self._planner, job.claim), job.claim.start_by - now, running=False)

    def _fill(self, job: Job, gang: Gang) -> bool:
        planner, gaps = self._planner, gang.gaps
        usable = self._fleet.usable(planner.now + planner.settings.default_grace + job.min_runtime, job.spec.grace)
        for rank in gaps:
            if gang.home(rank) or len(gang.group_of(rank)) == 1:
                gang.nodes[rank] = self._replacement(job, gang, rank, usable)
        return gang.gaps != gaps

    def _mend(self, job: Job, gang: Gang, deadline: float) -> None:
        planner = self._planner
        planner.drop_claim(job)
        self._fill(job, gang)
        for node, _, _ in gang.seats():  # its protection must still end before they close, or are due to another job
            needed_at = min(node.closes_at, node.reservation.due if node.reservation else NEVER)
            deadline = min(deadline, needed_at - job.min_runtime)
        waits = planner.now < deadline and any(gang.home(rank) for rank in gang.gaps)
        if gang.gaps and not waits:
            mended = self._move_groups(job, gang)
        elif mended := (start_by := self._clear(job, gang.seats(), job.min_runtime)) is not None:
            until = deadline if gang.gaps else start_by or planner.now
            claim = planner.add_claim(job, gang.seats(), planner.now, until, Route.REPAIR, holding=True)
            claim.gaps = gang.gaps
            planner.decisions.append(Promised(claim.promise()))
        if not mended:
            planner.void(job, NoReplacement())

    def _move_groups(self, job: Job, gang: Gang) -> bool:
        """Promise each broken group a whole new domain, as soon as protections allow."""
        planner, fleet = self._planner, self._fleet
        ranks = sorted({rank for gap in gang.gaps for rank in gang.group_of(gap)})
        if not job.min_runtime or gang.role_of(ranks[0]) != gang.role_of(ranks[-1]):
            return False
        for rank in ranks:
            gang.nodes[rank] = None
        racks = {node.domains[fleet.topology.innermost] for node in gang.nodes if node}
        gang.spares = [node for node in gang.spares if node.domains[fleet.topology.innermost] in racks]
        kept = fleet.set_of(needs_by_node(gang.seats()))
        nodes = gang.room_for(ranks[0]) & fleet.unreserved & ~fleet.spares & ~kept
        licence = self._licence(job, nodes)
        found = planner.soonest(job, licence, nodes, gang.form_for(ranks))
        if found is None or kept & ~fleet.unreserved:
            return False
        for rank, (node, _, _) in zip(ranks, found[1], strict=True):
            gang.nodes[rank] = node
        if not planner.promise(job, gang.seats(), found[0], licence, Route.REPAIR):
            return False
        planner.watcher.enqueue(job)
        return True


class Patches(_Mender):
    """Gangs that run on while only their lost members are restarted."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._deadlines: dict[Run, float] = {}
        self._claims = planner.patching

    def lose(self, run: Run, node: Node) -> None:
        members = tuple(Member("", (), m.role) if m.node == node.spec.name else m for m in run.members)
        self._planner.reseat(run, members, run.spares)
        self._announce(run, (), NodeLost(node.spec.name))
        self.watch(run)

    def watch(self, run: Run) -> None:
        since = self._planner.now if run.short_since is None else run.short_since
        self._deadlines[run] = since + self._planner.settings.replacement_wait

    def __bool__(self) -> bool:
        return bool(self._deadlines or self._claims)

    def reason(self, job: Job, now: float) -> AwaitingReplacement | None:
        if job.run is None or job.run.stop_reason or not (gang := running_gang(self._planner, job.run)).gaps:
            return None
        return _awaiting(gang, self._deadlines[job.run] - now, running=True)

    def drop(self, claim: Claim) -> None:
        del self._claims[claim]
        self._fleet.remove_claim(claim)

    def wake_at(self) -> float:
        return min([time for time in self._deadlines.values() if time > self._planner.now], default=NEVER)

    def advance(self) -> None:
        for claim, rank in list(self._claims.items()):
            run = claim.job.run
            if run is None or run not in self._deadlines or run.stop_reason:
                self.drop(claim)
            elif has_arrived(claim):
                self.drop(claim)
                self._join(run, rank, claim.seats)
        for run, deadline in list(self._deadlines.items()):
            if run.job.run is not run or run.stop_reason or not any(member.lost for member in run.members):
                del self._deadlines[run]
            elif not self._find_seats(run) and deadline <= self._planner.now:
                del self._deadlines[run]
                self._planner.stop(run, NoReplacement())

    def _find_seats(self, run: Run) -> bool:
        """Whether every lost member now has a node, or is about to."""
        planner, job, gang = self._planner, run.job, running_gang(self._planner, run)
        for claim, rank in self._claims.items():
            if claim.job is job:
                gang.nodes[rank] = claim.seats[0][0]
        gang.spares = [node for node in gang.spares if node.state is NodeState.UP and node not in gang.nodes]
        usable = self._fleet.usable(max(planner.now, run.protected_until), job.spec.grace)
        for rank in gang.gaps:
            if (node := self._replacement(job, gang, rank, self._new_home(job, gang, rank, usable))) is None:
                continue
            seats = gang.seat_for(rank, node)
            if (start_by := self._clear(job, seats, max(0.0, run.protected_until - planner.now))) is not None:
                gang.nodes[rank], only = node, self._fleet.bits.only(node.index)
                claim = Claim(job, seats, needs_by_node(seats), only, planner.now, start_by, Route.REPAIR, 0, True)
                self._claims[claim] = rank
                self._fleet.add_claim(claim)
                if has_arrived(claim):
                    self.drop(claim)
                    self._join(run, rank, seats)
        return not gang.gaps

    def _new_home(self, job: Job, gang: Gang, rank: int, usable: NodeSet) -> NodeSet:
        """The first member of a group that was lost whole settles its domain, so it goes only where all can follow."""
        group = list(gang.group_of(rank))
        if len(group) == 1 or gang.home(rank):
            return usable
        nodes = usable & gang.room_for(rank) & ~self._fleet.spares
        found = search.preemption(
            self._fleet, gang.form_for(group), self._licence(job, nodes), nodes, self._planner.now
        )
        return self._fleet.set_of(needs_by_node(found[0])) if found else 0

    def _join(self, run: Run, rank: int, seats: Seats) -> None:
        node = seats[0][0]
        members = (*run.members[:rank], *self._fleet.assign(seats), *run.members[rank + 1 :])
        self._planner.reseat(run, members, tuple(spare for spare in run.spares if spare is not node))
        self._announce(run, (rank,), MemberReplaced(rank, node.spec.name))

    def _announce(self, run: Run, launch: tuple[int, ...], reason: MemberReplaced | NodeLost) -> None:
        spares = tuple(node.spec.name for node in run.spares)
        self._planner.decisions.append(
            MembersChanged(run.job.id, run.job.attempts, run.members, spares, launch, reason)
        )
