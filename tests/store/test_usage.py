import random

import pytest
import sqlalchemy as sa

from rota._model.units import DAY, HOUR, gpu_hours
from rota._scheduler import usage
from rota._store.databases.versions import migrate
from rota._store.schema import attempts, horizons, usage_hours
from tests.support.control import emulated
from tests.support.tables import rows_of

MOST_APART = 5


@pytest.fixture
def busy(control, monkeypatch):
    """Far more attempts have ended than are kept apart, some in the express lane."""
    monkeypatch.setattr(usage, "MOST_APART", MOST_APART)
    monkeypatch.setattr(usage, "_SUMMED_AT_ONCE", 2)
    control.start(emulated(nodes=4, lookback=DAY))
    chance, running = random.Random(1), []
    for _ in range(60):
        running.append(control.submit(gpus=chance.choice([1, 3]), min_runtime=chance.choice([0, 300, HOUR])))
        control.pass_time(chance.uniform(0, 400))
        if len(running) > 3:
            control.end(running.pop(chance.randrange(4)))
    for job in running:
        control.end(job)
    return control


def used_live_and_after_a_restart(control):
    live = control.reports.budgets().budgets[0].used_gpu_hours
    control.start()
    return live, control.reports.budgets().budgets[0].used_gpu_hours


def test_summed_use_is_exact_but_for_the_hour_that_the_windows_edge_cuts(busy):
    with busy.store.transaction() as connection:
        ended = connection.execute(sa.select(attempts)).all()
    stored = busy.store.snapshot(since=0).usage
    assert len(stored) <= MOST_APART + 2 * 5 < sum(1 for row in ended if row.units) / 2
    assert len(busy.controller.scheduler().snapshot().usage) <= MOST_APART + 2 + 2 * 5
    assert used_live_and_after_a_restart(busy) == (gpu_hours(sum(row.charge for row in ended)),) * 2

    def used_since(edge):
        return gpu_hours(sum(1000 * row.units * max(0, row.ended_at - max(edge, row.started_at)) for row in ended))

    edge = (ended[0].started_at // HOUR + 2) * HOUR
    busy.pass_time(edge + DAY - busy.now)
    assert used_live_and_after_a_restart(busy) == pytest.approx((used_since(edge),) * 2)
    busy.pass_time(HOUR / 2)
    for used in used_live_and_after_a_restart(busy):
        assert used_since(edge + HOUR) < used < used_since(edge)


def test_an_older_database_gets_the_sums_that_would_have_been_recorded(busy):
    recorded = rows_of(busy.store)["usage_hours"]
    with busy.store.transaction() as connection:
        usage_hours.drop(connection)
        horizons.drop(connection)
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0007'")
        migrate(connection, "0008")
    assert rows_of(busy.store)["usage_hours"] == recorded
    assert {row[3] for row in recorded} == {False, True}
