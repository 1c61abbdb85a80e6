"""The auditor's checks on topology: rules, spares, closings, and gangs that have lost a node."""

from collections.abc import Sequence

from rota._model.cluster import NodeState
from rota._model.jobs import Member
from rota._model.reasons import Route
from rota._model.units import NEVER
from rota._scheduler.decisions import MembersChanged
from rota._scheduler.snapshot import Promise
from tests.support.mirror import Attempt, Job, Mirror
from tests.support.rules import as_preferred, broken_rule, by_role, groups_of, pack_level


def seats_of(job: Job, promise: Promise) -> tuple[list[str], list[str]]:
    """A node for each rank, or an empty name for a gap; and the spares."""
    names = iter(promise.nodes)
    return ["" if rank in promise.gaps else next(names) for rank in range(job.spec.shape.nodes)], list(names)


class Gangs:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror

    def check_seats(self, job: Job, ranks: Sequence[str], spares: Sequence[str], route: Route) -> None:
        mirror, shape = self._mirror, job.spec.shape
        mended = route == Route.REPAIR  # it may have used up spares
        asked = sum(role.spares * len(role.groups()) for role in shape.roles)
        assert len(spares) <= asked if mended else len(spares) == asked, f"job {job.id} has the wrong spares"
        assert len(set(spares)) == len(spares)
        broken = broken_rule(mirror.cluster, shape, ranks, () if mended else spares)
        assert not broken, f"job {job.id}: {broken}"
        if job.holds_out(mirror.now) and not mended:
            assert not broken_rule(mirror.cluster, as_preferred(shape), ranks, spares), f"job {job.id} gave in early"
        for name, need in zip(ranks, job.needs(), strict=True):
            assert not name or mirror.nodes[name].gpus >= need.gpus, f"{name} is too small for job {job.id}"

    def check_start(self, run: Attempt) -> None:
        job = run.job
        self.check_seats(job, run.nodes, run.spares, run.reason.route)
        assert [member.role for member in run.members] == [
            index for index, role in enumerate(job.spec.shape.roles) for _ in range(role.nodes)
        ]
        for member in run.members:
            self._check_member(run, member)
        held = {member.node for other in (run, *self._mirror.runs.values()) for member in other.members if member.gpus}
        assert held.isdisjoint(run.spares), f"a spare of job {job.id} is in use"
        self._check_not_spares(run, run.spares)
        late = job.promise and run.start > job.promise.start_by
        assert late or run.protected_until <= self._closes((*run.nodes, *run.spares)), "protected past a closing"

    def _closes(self, names: Sequence[str]) -> float:
        return min(self._mirror.closings.get(name, NEVER) for name in names)

    def _check_member(self, run: Attempt, member: Member) -> None:
        islands = self._mirror.nodes[member.node].islands
        if islands and run.job.spec.shape.roles[member.role].rules.one_island:
            assert any(set(member.gpus) <= set(island) for island in islands), f"job {run.job.id} spans islands"
        if run.job.spec.funded and member.gpus:
            self._check_not_spares(run, [member.node])

    def _check_not_spares(self, run: Attempt, names: Sequence[str]) -> None:
        assert self._mirror.spares(but=run).isdisjoint(names), f"job {run.job.id} is funded, and on another's spare"

    def check_promise(self, job: Job, promise: Promise) -> None:
        ranks, spares = seats_of(job, promise)
        repair = promise.reason.route == Route.REPAIR
        assert repair or not promise.gaps
        if not (job.promise and job.promise.nodes == promise.nodes):
            self.check_seats(job, ranks, spares, promise.reason.route)
        assert promise.start_by + job.protection <= self._closes(promise.nodes), "promised past a closing"
        if repair and (job.promise is None or job.promise.holding):
            last = job.attempts[-1]
            before, _ = seats_of(job, job.promise) if job.promise else (last.nodes, ())
            self._check_mended(job, [name if name in self._mirror.up() else "" for name in before], ranks, spares)

    def check_change(self, run: Attempt, change: MembersChanged, lost: Sequence[str]) -> None:
        """`lost` are the nodes reported so in this step."""
        job, ranks = run.job, [member.node for member in change.members]
        assert change.attempt == run.number and set(change.spares) <= set(run.spares)
        self.check_seats(job, ranks, change.spares, Route.REPAIR)
        for rank, (old, new, need) in enumerate(zip(run.members, change.members, job.needs(), strict=True)):
            if rank in change.launch:
                assert old.lost and run.signalled is None and (new.role, len(new.gpus)) == (old.role, need.gpus)
                assert self._mirror.node_states[new.node] is NodeState.UP and new.node not in change.spares
                assert run.protected_until <= max(self._mirror.now, self._closes([new.node]))
                self._check_member(run, new)
            else:
                assert new == old or (new.lost and old.node in lost), f"rank {rank} of job {job.id} was moved"
        if change.launch and len(change.members) - len(change.launch) == sum(not m.lost for m in run.members):
            self._check_mended(job, run.nodes, ranks, change.spares)

    def _check_mended(self, job: Job, before: Sequence[str], after: Sequence[str], spares: Sequence[str]) -> None:
        """Only a group that lost a node may move, and a spare that would do is used before any other node."""
        mirror, shape = self._mirror, job.spec.shape
        for role, ranks in by_role(shape, range(shape.nodes)):
            for group in groups_of(role, ranks) if pack_level(role) else [[rank] for rank in ranks]:
                if all(before[rank] for rank in group):
                    assert all(after[rank] == before[rank] for rank in group), f"job {job.id} lost a sound node"
        wanted = {name for other in mirror.promised() if other is not job for name in other.promise.nodes}
        ready = [name for name in spares if name in mirror.up() and name not in {*wanted, *mirror.closings}]
        own = seats_of(job, job.promise)[1] if job.promise else job.attempts[-1].spares
        for rank, name in enumerate(after if len(shape.roles) == 1 else ()):
            if name and not before[rank] and name not in own:
                for spare in ready:
                    swapped = [*after[:rank], spare, *after[rank + 1 :]]
                    assert broken_rule(mirror.cluster, shape, swapped), f"job {job.id} passed over its spare {spare}"

    def check_nobody_is_left_short(self) -> None:
        mirror = self._mirror
        if all(run.signalled is None for run in mirror.runs.values()):
            for run in mirror.runs.values():
                assert mirror.now < run.short_since + mirror.cluster.policy.replacement_wait, "a wait has no end"
