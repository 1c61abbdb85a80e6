"""`benchmarks/kills.py` does the same with 200 kills."""

from tests.support.kills import RECOVERING, SERVING, STARTING, Ordeal


def test_no_promise_is_broken_by_kills_of_the_server_under_load(live):
    verdict = Ordeal(live, seed=1).run([SERVING, RECOVERING, STARTING, SERVING, RECOVERING, SERVING])
    assert verdict.broken == []
    assert verdict.outcomes["completed"]
