"""How GPU time is divided among budgets."""

import pytest

from rota._model.cluster import NodeState
from rota._model.jobs import JobState
from rota._model.units import DAY, HOUR, MINUTE, NEVER
from tests.support.scheduling import World, nodes_of

TREE = {"a": 50, "a/a1": 70, "a/a2": 30, "b": 30, "c": 20}
POINT = 0.01


def busy(world, *projects, gpus=2):
    for project in projects:
        world.submit_many(world.cluster.gpus // gpus, project, gpus, min_runtime=2 * HOUR)


def test_a_project_gets_the_product_of_its_shares_however_much_others_queue():
    world = World("5x8", TREE)
    busy(world, "a/a1", "a/a2", "c")
    world.submit_many(150, "b", 2, min_runtime=2 * HOUR, priority=100)
    world.advance(2 * DAY)
    parts = [world.part(project) for project in ("a/a1", "a/a2", "b", "c")]
    assert parts == pytest.approx([0.35, 0.15, 0.3, 0.2], abs=1.5 * POINT)


def test_what_a_budget_leaves_unused_goes_to_its_sibling():
    world = World("5x8", TREE)
    busy(world, "a/a2", "b", "c", gpus=4)
    world.advance(2 * DAY)
    assert [world.part(project) for project in ("a/a2", "b", "c")] == pytest.approx([0.5, 0.3, 0.2], abs=1.5 * POINT)


def test_what_a_whole_branch_leaves_unused_is_divided_by_share():
    world = World("5x8", TREE)
    busy(world, "b", "c", gpus=4)
    world.advance(2 * DAY)
    assert [world.part("b"), world.part("c")] == pytest.approx([0.6, 0.4], abs=1.5 * POINT)


def test_standings_are_compared_from_the_root_down():
    world = World("1x8", TREE)
    world.submit("a/a1", 8, work=4 * HOUR, min_runtime=4 * HOUR)
    world.submit("b", 8, work=HOUR)
    world.advance(5 * HOUR)
    world.submit("c", 8)
    unused, used = world.submit("a/a2"), world.submit("b")
    assert world.budget("a/a2").standing < world.budget("b").standing < world.budget("a").standing
    assert world.scheduler.queue_order() == [used.id, unused.id]


def test_a_project_with_no_share_runs_free_jobs_until_a_funded_one_comes():
    world = World("1x8", {"a": 1, "guests": 0})
    guest = world.submit("guests", 8, min_runtime=0)
    world.advance(HOUR)
    assert (guest.state, world.budget("guests").standing) == (JobState.RUNNING, NEVER)
    world.submit("a")
    assert world.preempted() == [guest]


def test_use_slides_out_of_the_window():
    world = World("1x8")
    world.submit("a", 8, work=2 * HOUR)
    used = []
    for wait in (7 * DAY, HOUR, HOUR):
        world.advance(wait)
        used.append(world.budget("a").used)
    assert used == [16, 8, 0]
    assert world.budget("a").standing == 0
    assert world.budget("a").allocated == 4 * 7 * 24


def test_allocation_follows_healthy_capacity_and_survives_a_restart():
    world = World("2x8")
    world.advance(HOUR)
    world.set_node("n1", NodeState.DOWN)
    world.advance(HOUR)
    world.restart()
    assert world.budget("a").allocated == 8 + 4


def test_standings_are_sound_from_the_moment_that_the_first_node_comes_up():
    world = World("1x8")
    world.set_node("n0", NodeState.DOWN)
    world.submit("a", 8, min_runtime=2)
    world.submit("b", 1)
    world.advance(HOUR)
    world.set_node("n0", NodeState.UP)
    world.advance(3)
    (victim,) = world.preempted()
    assert 0 < victim.run.stop_reason.own_number < 1


def test_a_gpu_is_charged_and_allocated_by_the_weight_of_its_type():
    nodes = nodes_of("1x8", "h", gpu_type="H100") + nodes_of("1x8", "a", gpu_type="A100")
    world = World(nodes, gpu_weights={"A100": 0.5})
    world.submit("a", 8, gpu_type="H100")
    world.submit("b", 8, gpu_type="A100")
    world.advance(HOUR)
    assert (world.budget("a").used, world.budget("b").used, world.budget("a").allocated) == (8, 4, 6)


def test_a_minimum_runtime_counts_from_the_moment_it_is_granted_or_reserved():
    world = World("1x8")
    world.submit("a", 8, min_runtime=8 * HOUR)
    world.submit("b", 8, min_runtime=2 * HOUR)
    a, b = world.budget("a"), world.budget("b")
    assert (a.used, a.promised, b.promised) == (0, 64, 16)
    assert a.standing > b.standing > 0


def test_an_idle_project_does_not_take_the_whole_cluster_for_its_longest_protection():
    world = World("2x8")
    with world.at_once():
        world.submit_many(16, "a", min_runtime=8 * HOUR)
        world.submit_many(16, "b", min_runtime=4 * HOUR)
    assert world.gpus_held("a") in (5, 6)


def test_a_job_that_ends_early_does_not_leave_its_project_in_credit():
    world = World("1x8", {"small": 1, "large": 9})
    quitter = world.submit("small", 8, min_runtime=8 * HOUR)
    world.advance(HOUR)
    small, large = world.submit_many(8, "small"), world.submit_many(8, "large")
    world.advance(1)
    world.end(quitter)
    assert {job.state for job in large} == {JobState.RUNNING} and {job.state for job in small} == {JobState.QUEUED}


def test_a_project_that_had_the_cluster_to_itself_for_days_is_not_then_shut_out():
    world = World("2x8")
    busy(world, "a", gpus=4)
    world.advance(3 * DAY)
    busy(world, "b", gpus=4)
    daily = []
    for _ in range(4):
        world.advance(DAY)
        daily.append(world.part("a", since=world.now - DAY))
    assert min(daily) > 0.1
    assert sum(daily) / 4 < 0.45


@pytest.mark.parametrize(
    ("size", "shares", "gpus"),
    [
        ("1x8", {"a": 1, "b": 1}, 4),
        ("1x8", {"a": 1, "b": 9}, 2),
        ("2x8", {"a": 3, "b": 1}, 8),
        ("4x8", {"a": 1, "b": 9, "c": 10}, 8),
        ("12x8", {"a": 2, "b": 49, "c": 49}, 8),
    ],
)
def test_neither_short_jobs_nor_top_priority_gain_a_team_a_point(size, shares, gpus):
    def part_of_a(**terms):
        world = World(size, shares)
        world.stream("a", gpus, depth=4, **terms)
        busy(world, *list(shares)[1:], gpus=gpus)
        world.advance(3 * DAY)
        return world.part("a")

    honest = part_of_a(work=2 * HOUR)
    assert part_of_a(work=15 * MINUTE, min_runtime=15 * MINUTE) < honest + POINT
    assert part_of_a(work=2 * HOUR, priority=1000) < honest + POINT
