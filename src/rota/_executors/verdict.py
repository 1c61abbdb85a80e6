"""Turns how each rank ended into how the attempt did."""

from collections.abc import Sequence
from dataclasses import replace
from signal import Signals

from rota._executors.base import Ended, Limits, RunInfo
from rota._model.units import format_duration, format_memory
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.records import End, Start, StopCause


def judge(job: int, attempt: int, results: Sequence[Result]) -> Ended:
    ends = {rank: result.end for rank, result in enumerate(results) if result.end}
    ended = Ended(
        job,
        attempt,
        at=max(result.at for result in results),
        exit=Exit.FAILURE,
        killed_after_grace=any(end.killed_after_grace for end in ends.values()),
        checkpointed=any(end.checkpointed for end in ends.values()),
        signalled=any(end.stop_cause in (StopCause.ORDERED, StopCause.TERMINATED) for end in ends.values()),
    )
    for rank, result in enumerate(results):
        if result.start and result.start.restarts and not result.launched:
            return replace(_lost(ended, rank, result), detail=f"Rank {rank} could not be restarted.")
    for rank, result in enumerate(results):
        if result.start and result.end and result.end.node_fault:
            return refused(ended, rank, result.start.node, result.end.node_fault)
    if not all(result.launched for result in results):
        return replace(ended, exit=Exit.NOT_LAUNCHED, detail="Its launch was cut short.")
    for rank, result in enumerate(results):
        if result.lost:  # whatever its peers did next was most likely caused by this
            return _lost(ended, rank, result)

    if any(end.asked_requeue for end in ends.values()):  # it would not ask with its work unsaved
        return replace(ended, exit=Exit.REQUEUE, checkpointed=True, detail="It asked to be queued again.")
    stopped = any(end.stop_cause for end in ends.values())
    failed = sorted((rank for rank in ends if ends[rank].status), key=lambda rank: ends[rank].exited_at)
    failed_unasked = [rank for rank in failed if not ends[rank].stop_cause]
    declared_finished = any(end.declared_finished for end in ends.values())
    if not failed_unasked and (declared_finished or not stopped):
        # Not SUCCESS even if no stop came: the scheduler may have ordered one that is still on its way.
        return replace(ended, exit=Exit.FINISHED, exit_code=0)
    if any(end.stop_cause == StopCause.STALLED for end in ends.values()):  # whatever failed did so because of that
        return _with_memory_kills(_stalled(ended, results), results)
    if stopped and not (failed_unasked or ended.signalled):
        # For a peer that turns out not to have failed: an earlier server gave it up, and its node has come back.
        return replace(ended, exit=Exit.LOST, detail="It was stopped while one of its nodes did not answer.")
    if not failed:
        late = " Some of its processes were killed as the grace period ran out." * ended.killed_after_grace
        return replace(ended, exit=Exit.SUCCESS, exit_code=0, detail=f"It exited when told to stop.{late}")
    rank = (failed_unasked or failed)[0]
    return _with_memory_kills(_failed(ended, rank, results[rank].start, ends[rank], in_gang=len(results) > 1), results)


def never_ran(job: int, attempt: int, at: float) -> Ended:
    return Ended(job, attempt, at, Exit.NOT_LAUNCHED, detail="It was stopped before it started.")


def refused(ended: Ended, rank: int, node: str, cause: str) -> Ended:
    detail = f"Node {node} could not start it: {cause}."
    return replace(ended, exit=Exit.NOT_LAUNCHED, failed_rank=rank, failed_node=node, node_at_fault=node, detail=detail)


def struck_ranks(seats: Sequence[tuple[str, int]], results: Sequence[Result | None]) -> list[list[int]]:
    """The ranks of each node that lost one, given each rank's node and restarts. Empty if every node has."""
    ranks_by_seat: dict[str | int, list[int]] = {}
    for rank, (node, restarts) in enumerate(seats):
        # A replacement has its node to itself, even if lost ranks were there before it.
        ranks_by_seat.setdefault(rank if restarts else node, []).append(rank)
    lost = {rank for rank, result in enumerate(results) if result and result.lost}
    struck = [ranks for ranks in ranks_by_seat.values() if not lost.isdisjoint(ranks)]
    return struck if len(struck) < len(ranks_by_seat) else []


def run_info(starts: Sequence[Start | None]) -> RunInfo | None:
    """None unless every rank has started."""
    known = [start for start in starts if start]
    if not known or len(known) < len(starts):
        return None
    limits = tuple(Limits(start.cpus, start.memory, start.why_not_limited) for start in known)
    warnings = tuple(start.code_warning for start in known if start.code_warning)
    return RunInfo(tuple(start.rendezvous for start in known), limits, warnings)


def _lost(ended: Ended, rank: int, result: Result) -> Ended:
    node = result.start.node if result.start else None
    what = "was terminated from outside Rota" if result.end else "was killed"
    detail = f"Its supervisor on {node} {what}." if node else "Its supervisor was killed, or the machine restarted."
    if result.rebooted:
        detail = f"Node {node} restarted while it ran."
    if result.end and result.end.stop_cause == StopCause.NODE_DOWN:
        detail = f"What it had on {node} was killed when that node was marked down."
    if result.end and result.end.stop_cause == StopCause.LEASE:
        detail = f"What it had on {node} was killed, as that node heard from no server until its lease ran out."
    if result.end and result.end.stop_cause == StopCause.INSTANCE_GONE:
        detail = f"Its MIG instance on {node} was removed from outside Rota, as by a reset of the GPU."
    return replace(ended, exit=Exit.LOST, failed_rank=rank, failed_node=node, node_at_fault=node, detail=detail)


def _failed(ended: Ended, rank: int, start: Start | None, end: End, *, in_gang: bool) -> Ended:
    assert end.status
    node = start.node if start else None
    if end.out_of_memory:
        what = f"ran out of memory{f' (limit {format_memory(start.memory)})' if start else ''}"
    elif end.killed_after_grace:
        what = "was killed as its grace period ran out"
    else:
        what = f"exited with status {end.status}" if end.status > 0 else f"was ended by {_name(-end.status)}"
        what += " after it was told to stop" if end.stop_cause else ""
    return replace(
        ended,
        exit_code=end.status if end.status > 0 else 128 - end.status,
        failed_rank=rank,
        failed_node=node,
        out_of_memory=end.out_of_memory,
        detail=f"Rank {rank}{f' on {node}' if node else ''} {what}." if in_gang else f"It {what}.",
    )


def _stalled(ended: Ended, results: Sequence[Result]) -> Ended:
    """No rank of a gang is blamed: those that wait in a collective look just like the one that they wait for."""
    start = next((result.start for result in results if result.start), None)
    quiet = f" for {format_duration(start.stall_timeout)}" if start else ""
    if len(results) > 1:
        detail = f"It stalled: no rank showed a sign of life{quiet}. Each rank's log has its stacks."
        return replace(ended, stalled=True, detail=detail)
    detail = f"It stalled, showing no sign of life{quiet}. Its log has its stacks."
    return replace(ended, stalled=True, failed_rank=0, failed_node=start.node if start else None, detail=detail)


def _with_memory_kills(ended: Ended, results: Sequence[Result]) -> Ended:
    """A worker that was killed may be why another rank failed first, or why all of them hung."""
    killed = [rank for rank, result in enumerate(results) if result.end and result.end.out_of_memory]
    if ended.out_of_memory or not killed:
        return ended
    start = results[killed[0]].start
    whose = f"rank {killed[0]}{f' on {start.node}' if start else ''}" if len(results) > 1 else "it"
    limit = f" (limit {format_memory(start.memory)})" if start else ""
    return replace(ended, out_of_memory=True, detail=f"{ended.detail} A process of {whose} ran out of memory{limit}.")


def _name(signal: int) -> str:
    try:
        return Signals(signal).name
    except ValueError:
        return f"signal {signal}"
