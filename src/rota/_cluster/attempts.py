"""One attempt over many nodes: what to order of each, and when it has ended. No I/O, and no clock.

A gang starts in three rounds. Ports are chosen where they will be bound; every rank is prepared, and waits at
its gate; then all are released. Each round follows from what the nodes report, so any server can finish it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rota._cluster.messages import Order, Plan, RunOrder, RunState, Share
from rota._cluster.silence import Contact
from rota._executors.base import Ended, Launch, RanksLost, Report, RunInfo
from rota._executors.node import Key
from rota._executors.stalls import Suspicion
from rota._executors.verdict import judge, never_ran, run_info, struck_ranks
from rota._plain import to_plain
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.monitoring.pulse import Pulse
from rota._supervisor.records import Start, StopCause

_WHY_BY_CONTACT = {
    Contact.EXPIRED: "Node {} stopped answering, and its lease ran out.",
    Contact.FENCED: "Node {} stopped answering, and the fence command turned it off.",
    Contact.DECLARED_OFF: "Node {} stopped answering, and an operator declared it off.",
}


@dataclass(frozen=True, slots=True)
class Seat:
    """Where a rank is, or last was."""

    node: str
    restarts: int = 0
    vacant: bool = False  # it was lost, and waits for another node
    bygone: bool = False  # its attempt was lost, or another has followed it
    stopping: bool = False  # a stop of its attempt was committed


@dataclass(slots=True)
class _Rank:
    node: str
    restarts: int
    looked: bool = False  # its node has said what it has
    start: Start | None = None
    ready: bool = False
    result: Result | None = None
    pulse: Pulse = Pulse.UNKNOWN
    cut_off: bool = False  # given up, though it may be running
    why: str = ""  # it was lost or refused, if its supervisor cannot say
    kill: StopCause | None = None
    reported: bool = False  # as lost


class Attempt:
    def __init__(self, key: Key, seats: Sequence[Seat], now: float, *, new: bool) -> None:
        """`new` says that no earlier server can have launched it."""
        self.key = key
        self.new = new
        self._ranks = [_Rank(seat.node, seat.restarts) for seat in seats]
        for rank, seat in zip(self._ranks, seats, strict=True):
            if seat.vacant:
                rank.result, rank.reported = Result(now, None, None, launched=True), True
                rank.why = f"Node {seat.node} was lost, and none took its place."
        self._released = any(seat.vacant or seat.restarts for seat in seats)
        self._replaceable = self._released
        self._stop_cause: StopCause | None = None
        self._was_stopping = any(seat.stopping for seat in seats)  # it may end before the order is repeated
        self._launch: Launch | None = None
        self._plain_launch: Any = None
        self._revision = 0
        self._hosted: dict[str, list[str]] = {}  # by node, the roles whose first rank it has
        self._ports: dict[str, int] = {}  # by role
        self._addresses: dict[str, str] = {}
        self._suspicion = Suspicion()
        self._index()

    @property
    def may_have_stalled(self) -> bool:
        """While it may, review it as time passes, though nothing else changes."""
        return self._suspicion.since is not None and not self._stop_cause

    @property
    def nodes(self) -> Sequence[str]:
        return list(self._ranks_by_node)

    def node_of(self, rank: int) -> str | None:
        return self._ranks[rank].node if rank < len(self._ranks) else None

    def awaits(self, node: str) -> bool:
        return any(self._ranks[rank].result is None for rank in self._ranks_by_node.get(node, ()))

    def wants(self, node: str, run: RunState) -> bool:
        rank = self._ranks[run.rank] if run.rank < len(self._ranks) else None
        return rank is not None and (rank.node, rank.restarts, rank.result) == (node, run.restarts, None)

    def info(self) -> RunInfo | None:
        return run_info([rank.start for rank in self._ranks])

    def describe(self, launch: Launch) -> None:
        revision = sum(2 * rank.restarts + rank.member.lost for rank in launch.ranks)
        if revision < self._revision:
            return
        self._launch, self._plain_launch, self._revision = launch, to_plain(launch), revision
        self._replaceable = launch.restart_member
        host_by_role: dict[str, str] = {}
        for index, own in enumerate(launch.ranks):
            host_by_role.setdefault(own.position.role, own.member.node)
            if own.restarts > self._ranks[index].restarts and not own.member.lost and not self._stop_cause:
                self._ranks[index] = _Rank(own.member.node, own.restarts)
        self._hosted = {}
        for role, node in host_by_role.items():
            self._hosted.setdefault(node, []).append(role)
        self._index()

    def stop(self, terminate: bool = False) -> None:
        self._stop_cause = self._stop_cause or (StopCause.TERMINATED if terminate else StopCause.ORDERED)

    def fail_node(self, node: str) -> None:
        for index in self._ranks_by_node.get(node, ()):
            self._ranks[index].kill = StopCause.NODE_DOWN

    def forget_pulses(self, node: str) -> None:
        """What a node said before a break proves nothing: its ranks may be the very ones at work."""
        for index in self._ranks_by_node.get(node, ()):
            self._ranks[index].pulse = Pulse.UNKNOWN

    def take(self, node: str, address: str, share: Share, now: float, skew: float) -> None:
        """Hear what a node has. `skew` turns its times into the server's."""
        self._addresses[node] = address
        if share.plan:
            self._ports |= share.plan.ports
            self._addresses = {**share.plan.addresses, **self._addresses}
        self._ports = {**share.reserved, **self._ports}
        refusal = share.refusal if share.refused_revision == self._revision else None
        for index in self._ranks_by_node.get(node, ()):
            rank, run = self._ranks[index], share.run(index)
            rank.looked = True
            if rank.result:
                continue
            if run and run.restarts == rank.restarts:
                rank.start, rank.ready, rank.pulse = run.start, run.ready, run.pulse
                self._released |= run.released
                self._replaceable |= bool(run.start and run.start.replaceable)
                rank.result = run.result and _shifted(run.result, skew)
            elif rank.start:
                self._give_up(rank, now, f"Node {node} has lost its records of it.", launched=self._released)
            if refusal and not (rank.start and rank.result is None):
                self._give_up(rank, now, f"Node {node} could not start it: {refusal.cause}.", launched=False)

    def review(self, contact: Callable[[str], Contact], heard_at: Callable[[str], float], now: float) -> list[Report]:
        """Move on as far as what is known allows. An `Ended` comes last, and only once."""
        self._settle_silent(contact, heard_at)
        if not self._released:
            if any(rank.result or rank.kill for rank in self._ranks):
                self._stop_cause = self._stop_cause or StopCause.PEER_FAILED
            self._released = bool(self._launch and not self._stop_cause and all(rank.ready for rank in self._ranks))
        self._settle_absent(now)
        results = [self._result_of(rank) for rank in self._ranks]
        if not self._stop_cause and self._has_stalled(results, heard_at, now):
            self._stop_cause = StopCause.STALLED
        if any(result and not result.succeeded and not (self._replaceable and result.lost) for result in results):
            self._stop_cause = self._stop_cause or StopCause.PEER_FAILED
        if self._replaceable and not self._stop_cause:
            seats = [(rank.node, rank.restarts) for rank in self._ranks]
            if struck := struck_ranks(seats, results):
                return [loss for ranks in struck for loss in self._clear_node(ranks)]
        if all(results):
            return [self._verdict([result for result in results if result])]
        if any(result and result.lost for result in results):
            self._stop_cause = self._stop_cause or StopCause.PEER_FAILED
        return []

    def order(self, node: str, share: Share | None) -> Order | None:
        """What the node must still be told, given what it last said."""
        idle = Order(*self.key, new=self.new)
        ranks = [index for index in self._ranks_by_node.get(node, ()) if self._ranks[index].result is None]
        if not ranks:
            return None
        order = idle
        if self._launch and not self._stop_cause and (self.new or self._released or self._all_looked()):
            order = self._with_launch(order, node, ranks, share)
        if share:
            runs = (self._run_order(index, share.run(index)) for index in ranks)
            order = replace(order, runs=tuple(filter(None, runs)))
        return order if share is None or order != idle else None

    def _index(self) -> None:
        self._ranks_by_node: dict[str, list[int]] = {}
        for index, rank in enumerate(self._ranks):
            self._ranks_by_node.setdefault(rank.node, []).append(index)

    def _all_looked(self) -> bool:
        """Until then, ports may have been chosen that this server does not know of."""
        return all(rank.looked for rank in self._ranks)

    def _with_launch(self, order: Order, node: str, ranks: list[int], share: Share | None) -> Order:
        if any(role not in self._ports for roles in self._hosted.values() for role in roles):
            reserve = [role for role in self._hosted.get(node, ()) if role not in self._ports]
            return order if self._released else replace(order, reserve=tuple(reserve))
        if share is None or not self._ranks_by_node.keys() <= self._addresses.keys() | self._vacated():
            return order
        due = tuple(index for index in ranks if self._is_due(index, share.run(index)))
        if not due and (share.plan is None or share.plan.revision >= self._revision):
            return order
        plan = Plan(dict(self._ports), dict(self._addresses), self._revision)
        return replace(order, launch=self._plain_launch, plan=plan, prepare=due)

    def _vacated(self) -> set[str]:
        return {rank.node for rank in self._ranks if rank.result}

    def _is_due(self, index: int, earlier: RunState | None) -> bool:
        rank = self._ranks[index]
        is_clear = earlier is None or (earlier.result is not None and earlier.restarts < rank.restarts)
        return is_clear and not rank.start and not rank.kill

    def _run_order(self, index: int, run: RunState | None) -> RunOrder | None:
        rank = self._ranks[index]
        if run is None or run.restarts != rank.restarts or run.result:
            return None
        release = self._released and not (run.released or run.told or rank.kill)
        cause = rank.kill or self._stop_cause
        stop = cause.value if cause and cause != run.told else ""
        return RunOrder(index, rank.restarts, release, stop) if release or stop else None

    def _has_stalled(self, results: Sequence[Result | None], heard_at: Callable[[str], float], now: float) -> bool:
        if not (timeout := next((rank.start.stall_timeout for rank in self._ranks if rank.start), 0.0)):
            return False
        heard = min((heard_at(rank.node) for rank in self._ranks if rank.result is None), default=now)
        return self._suspicion.is_confirmed(timeout, [rank.pulse for rank in self._ranks], results, now, heard)

    def _settle_silent(self, contact: Callable[[str], Contact], heard_at: Callable[[str], float]) -> None:
        silent = [rank for rank in self._ranks if rank.result is None and contact(rank.node).is_silent]
        if not silent:
            return
        # No rank is released before all are prepared.
        may_run = self._released or not (self.new or any(rank.looked and not rank.start for rank in self._ranks))
        for rank in silent:
            if not may_run or contact(rank.node).is_off:
                why = _WHY_BY_CONTACT.get(contact(rank.node), "Node {} stopped answering.").format(rank.node)
                self._give_up(rank, heard_at(rank.node), why, launched=may_run)
        if any(self._is_witness(rank, contact(rank.node)) for rank in self._ranks):
            for rank in silent:
                if rank.result is None and (rank.kill or contact(rank.node) is Contact.SILENT):
                    self._give_up(rank, heard_at(rank.node), f"Node {rank.node} stopped answering.", launched=True)
                    rank.cut_off = True

    def _is_witness(self, rank: _Rank, contact: Contact) -> bool:
        """Whether the gang is, or can be, stopped through this rank, so that a member that is cut off cannot work.

        One that has finished is no help: what is left of the job is then wholly on silent nodes.
        """
        if rank.result is None:
            return rank.looked and contact is Contact.ANSWERING
        return not (rank.cut_off or rank.result.succeeded or (self._replaceable and rank.result.lost))

    def _settle_absent(self, now: float) -> None:
        """Ranks that were never prepared, and now will not be."""
        for rank in self._ranks:
            if rank.result or rank.start or not rank.looked:
                continue
            if rank.kill:
                self._give_up(rank, now, "It had not started yet.", launched=True)
            elif self._released and not rank.restarts:
                self._give_up(rank, now, f"Node {rank.node} has lost its records of it.", launched=True)
            elif self._stop_cause:
                self._give_up(rank, now, "", launched=False)

    def _give_up(self, rank: _Rank, at: float, why: str, *, launched: bool) -> None:
        rank.result, rank.why = Result(at, rank.start, None, launched), why

    def _result_of(self, rank: _Rank) -> Result | None:
        """A rank that never ran counts as lost if its node was marked down, or if it died at the open gate."""
        result = rank.result
        if result and not result.launched and (rank.kill or (self._released and not result.end and not rank.why)):
            return replace(result, end=None, launched=True)
        return result

    def _clear_node(self, indexes: list[int]) -> list[RanksLost]:
        """The scheduler replaces all of a node's ranks or none."""
        ranks = [self._ranks[index] for index in indexes]
        for rank in ranks:
            rank.kill = rank.kill or (None if rank.result else StopCause.INTERRUPTED)
        if not all(rank.result for rank in ranks) or any(rank.reported for rank in ranks):
            return []
        for rank in ranks:
            rank.reported = True
        return [RanksLost(*self.key, ranks[0].node, indexes[0], ranks[0].restarts)]

    def _verdict(self, results: list[Result]) -> Ended:
        ended = judge(*self.key, results)
        blamed = [index for index, rank in enumerate(self._ranks) if rank.why and not results[index].launched]
        lost = [index for index, result in enumerate(results) if result.lost]
        unstarted = [index for index, result in enumerate(results) if not result.launched]
        ordered = self._was_stopping or self._stop_cause in (StopCause.ORDERED, StopCause.TERMINATED)
        if len(unstarted) < len(results) and (lost or unstarted):
            if ordered and not (lost or blamed or ended.node_at_fault):  # the order came as the gates were opening
                return replace(ended, exit=Exit.SUCCESS, detail="It was stopped before all its ranks had started.")
            if lost and ended.exit is Exit.NOT_LAUNCHED:
                ended = judge(*self.key, [replace(result, launched=True) for result in results])
            return self._blame(replace(ended, exit=Exit.LOST), (lost or blamed or unstarted)[0])
        if blamed:
            return self._blame(ended, blamed[0])
        if ended.exit is Exit.NOT_LAUNCHED and not ended.node_at_fault and ordered:
            return never_ran(*self.key, ended.at)
        return ended

    def _blame(self, ended: Ended, index: int) -> Ended:
        rank = self._ranks[index]
        detail = rank.why or ended.detail
        return replace(ended, failed_rank=index, failed_node=rank.node, node_at_fault=rank.node, detail=detail)


def _shifted(result: Result, skew: float) -> Result:
    end = result.end and replace(result.end, at=result.end.at + skew, exited_at=result.end.exited_at + skew)
    return replace(result, at=result.at + skew, end=end)
