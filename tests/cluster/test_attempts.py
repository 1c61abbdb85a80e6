"""How a server judges an attempt that it took over half-way, from what the nodes say."""

import pytest

from rota._cluster.attempts import Attempt, Seat
from rota._cluster.messages import RunState, Share
from rota._cluster.silence import Contact
from rota._executors.base import Ended
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.records import End, Start, StopCause


def verdict_on(*ends: End, ordered: str = "") -> Ended:
    seats = [Seat(f"n{rank}", stopping=ordered == "by the last server") for rank in range(len(ends))]
    attempt = Attempt((1, 1), seats, now=0, new=False)
    if ordered == "by this server":
        attempt.stop()
    for rank, end in enumerate(ends):
        start, ran = Start(f"n{rank}", "", "", 1, 1, [], 0, 0, ""), end.status is not None
        run = RunState(rank, 0, start, ready=True, released=ran, result=Result(end.at, start, end, launched=ran))
        attempt.take(f"n{rank}", "", Share(1, 1, (run,)), now=9, skew=0)
    (ended,) = attempt.review(lambda _: Contact.ANSWERING, lambda _: 9, now=9)
    return ended


@pytest.mark.parametrize("status", [0, -15])
def test_a_gang_that_was_stopped_for_a_silent_node_is_lost_though_the_node_came_back(status):
    stopped = End(1, 1, status, StopCause.PEER_FAILED)
    assert verdict_on(stopped, stopped).exit is Exit.LOST


def test_a_gang_that_was_stopped_for_a_rank_that_failed_has_failed():
    assert verdict_on(End(2, 2, 0, StopCause.PEER_FAILED), End(1, 1, 3)).exit is Exit.FAILURE


@pytest.mark.parametrize("ordered", ["by this server", "by the last server"])
def test_no_node_is_blamed_for_a_gang_that_was_told_to_stop_as_its_gates_opened(ordered):
    ended = verdict_on(End(1, 1, 0, StopCause.ORDERED), End(1, 1, None), ordered=ordered)
    assert (ended.exit, ended.node_at_fault) == (Exit.SUCCESS, None)
