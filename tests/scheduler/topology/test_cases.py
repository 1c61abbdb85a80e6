"""Situations that users of other schedulers reported."""

from random import Random

from rota._model.cluster import NodeState
from rota._model.units import HOUR, MINUTE
from tests.scheduler.topology.racks import fail, occupy, racks, racks_of
from tests.support.scheduling import World, nodes_of


def test_preemption_clears_one_whole_rack_and_does_not_take_the_idle_node_of_each():
    world = World(racks(2, 2))
    others = occupy(world, "a1", "b0", min_runtime=MINUTE)
    world.advance(HOUR)
    job = world.submit("a", 16, pack="rack")
    world.advance(MINUTE)
    assert racks_of(job) in ("aa", "bb")
    assert len(world.preempted()) == 1 and world.preempted()[0] in others


def test_a_job_that_prefers_one_rack_takes_the_only_one_with_room():
    world = World(racks(2, 2, 2))
    occupy(world, "b0", "c0")
    assert world.submit("a", 16, prefer_pack="rack").nodes == ["a0", "a1"]


def test_groups_stay_whole_after_the_nodes_have_registered_again():
    nodes = racks(17, 17, 17)
    Random(0).shuffle(nodes)
    world = World(nodes)
    fail(world, *(node.name for node in nodes))
    with world.at_once():
        for node in reversed(nodes):
            world.set_node(node.name, NodeState.UP)
    world.restart()
    letters = racks_of(world.submit("a", 36 * 8, pack="rack", group=12))
    assert sorted([letters[:12], letters[12:24], letters[24:]]) == ["a" * 12, "b" * 12, "c" * 12]


def test_a_group_with_no_node_to_spare_in_its_rack_is_not_split_and_is_told_why_it_waits():
    world = World(racks(2, 3, 2))
    blockers = occupy(world, "c0", "c1")
    job = world.submit("a", 32, pack="rack", group=2)
    world.cancel(*blockers)
    world.advance(MINUTE)
    fail(world, "a0", "b0")
    world.advance(4 * MINUTE)
    assert not job.run and set(job.promise.nodes) == {"a1", "b1", "b2"}
    assert world.why(job).describe() == (
        "It lost the node of rank 0, and keeps its others. It waits up to 6m more for a replacement in rack a; "
        "after that, the group moves whole to another rack."
    )
    world.advance(6 * MINUTE)
    assert job.nodes == ["c0", "c1", "b2", "b1"]


def test_a_nodes_ranks_are_consecutive_and_so_are_a_groups():
    a0, a1, b0, b1 = racks(2, 2)
    job = World([a0, b0, a1, b1]).submit("a", 32, pack="rack", group=2)
    node_by_rank = [member.node for member in job.run.members for _ in member.gpus]
    assert node_by_rank == ["a0"] * 8 + ["a1"] * 8 + ["b0"] * 8 + ["b1"] * 8


def test_nodes_without_a_label_are_not_a_rack():
    world = World(nodes_of("2x8") + racks(2))
    first, second = world.submit_many(2, "a", 16, pack="rack")
    assert first.nodes == ["a0", "a1"] and not second.run


def test_racks_of_one_name_in_two_pods_are_different_racks():
    world = World(racks(2, pod="p") + racks(2, pod="q"))
    occupy(world, "pa0", "qa0")
    packed = world.submit("a", 16, pack="rack")
    assert not packed.run
    assert "no rack has 2 idle nodes: the best, p/a, has 1." in world.why(packed).describe()
    assert world.submit("a", 16, spread="rack").nodes == ["pa1", "qa1"]
