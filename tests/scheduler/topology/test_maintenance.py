"""No protection is granted past the moment that a node closes."""

from rota._model.reasons import NodeClosed
from rota._model.units import HOUR, MINUTE
from rota._model.waits import BeforeMaintenance
from tests.scheduler.topology.racks import fail, occupy, racks
from tests.support.scheduling import World


def test_a_closing_node_takes_only_jobs_whose_protection_ends_in_time():
    world = World("1x8")
    world.close("n0", at=2 * HOUR)
    world.restart()
    long, short, free = (world.submit("a", min_runtime=hours * HOUR) for hours in (3, 2, 0))
    assert short.run and free.run and not long.run
    assert world.why(long).describe() == (
        "Nodes that it needs close for maintenance in 2h, before its minimum runtime would end. "
        "A shorter one could start sooner."
    )


def test_a_job_starts_when_the_maintenance_is_called_off():
    world = World("1x8")
    world.close("n0", at=MINUTE)
    job = world.submit()
    world.close("n0", at=None)
    assert job.run


def test_a_gang_is_told_of_maintenance_when_that_is_what_keeps_it_off_an_idle_rack():
    world = World(racks(2, 2), {"a": 1, "b": 99})
    world.submit("a", 16, pack="rack", work=HOUR)
    world.advance(HOUR)
    occupy(world, "b0", min_runtime=20 * MINUTE)
    world.close("a1", at=world.now + 30 * MINUTE)
    assert world.why(world.submit("a", 16, pack="rack")) == BeforeMaintenance(30 * MINUTE)


def test_a_job_is_told_of_maintenance_that_begins_too_soon_after_its_node_would_open():
    world = World("1x8")
    occupy(world, "n0", min_runtime=2 * HOUR)
    world.close("n0", at=2.5 * HOUR)
    assert world.why(world.submit("a", 8)) == BeforeMaintenance(2.5 * HOUR)


def test_a_promise_on_a_node_that_will_close_is_withdrawn_and_made_elsewhere():
    world = World(racks(2, 2))
    occupy(world, "a0", min_runtime=HOUR)
    occupy(world, "b0", "b1", min_runtime=7 * HOUR)
    job = world.submit("a", 16, pack="rack")
    assert job.promise.nodes == ("a0", "a1")
    world.close("a1", at=1.5 * HOUR)
    assert job.promise.nodes == ("b0", "b1") and world.scheduler.snapshot().jobs[-1].voided == NodeClosed("a1")


def test_a_replacement_is_not_a_node_that_closes_within_the_new_protection():
    world = World(racks(4))
    job = world.submit("a", 16, pack="rack")
    world.close("a2", at=30 * MINUTE)
    fail(world, "a0")
    assert job.nodes == ["a3", "a1"]
