import random
from dataclasses import replace

import pytest

from rota._model.cluster import BudgetSpec
from rota._model.units import DAY, HOUR, MINUTE
from rota._store.utilisation import MOST_STEPS, Trace, busyness, busyness_by_holder, busyness_by_hour, read_traces
from tests.support.sampling import Sampled


def test_sums_by_job_user_budget_and_hour_agree(control):
    tree = BudgetSpec("a", 1, (BudgetSpec("x", 1), BudgetSpec("y", 1))), BudgetSpec("ab", 1)
    control.setup = replace(control.setup, cluster=replace(control.setup.cluster, budgets=tree))
    control.now = start = 300 * HOUR
    gpus = Sampled(control, sample_every="10m")
    jobs = [control.submit(project=project, gpus=count) for project, count in (("a/x", 4), ("a/y", 1), ("ab", 2))]
    gpus.percent = dict(zip(jobs, (50, 100, 10), strict=True))
    gpus.run_for(3 * HOUR + 30 * MINUTE)
    with control.store.transaction() as connection:

        def hours(since=start, until=control.now, **scope):
            found = busyness(connection, since, until, **scope)
            return pytest.approx((found.measured / HOUR, found.busy / HOUR))

        assert hours(budget="a") == (17.5, 10.5)
        assert hours(budget="a/x") == (14, 7)
        assert hours(user="ada") == (24.5, 11.2)
        cut = start + 45 * MINUTE, start + 135 * MINUTE
        (trace,) = read_traces(connection, jobs[:1]).values()
        assert hours(*cut, budget="a/x") == (6, 3)
        assert [sum(each) / HOUR for each in zip(*trace.within(*cut), strict=True)] == pytest.approx([6, 3])
        assert busyness(connection, start, control.now, user="bob").utilisation is None
        assert list(busyness_by_hour(connection, start, control.now)) == [start + n * HOUR for n in range(4)]
        own = busyness_by_holder(connection, start + 30 * MINUTE, control.now)["ab", "ada"]
        assert (own.measured, own.utilisation, own.emulated) == (6 * HOUR, pytest.approx(0.1), True)


def test_a_trace_stays_small_and_loses_no_time_however_long_the_attempt():
    draw, trace, now, busy = random.Random(0), Trace(1000.0, 30.0, False), 1000.0, 0.0
    while now < 30 * DAY:
        seconds, part = draw.uniform(1, 4000), draw.random()
        trace.add(now, now + seconds, 8, 8 * part)
        now, busy = now + seconds, busy + 8 * part * seconds
        assert len(trace.measured) <= MOST_STEPS
    assert (sum(trace.measured), sum(trace.busy)) == pytest.approx((8 * (now - 1000), busy))
