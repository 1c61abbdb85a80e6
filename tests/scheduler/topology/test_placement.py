"""Where jobs go. The harness checks the strict rules at every start; these say what is chosen among what is allowed."""

from random import Random

import pytest

from rota._model.cluster import NodeSpec, NodeState
from rota._model.jobs import Role, Rules, Shape
from rota._model.units import HOUR, MINUTE
from rota._scheduler.fleet import Fleet
from rota._scheduler.placement import seat
from tests.scheduler.topology.racks import occupy, racks, racks_of
from tests.support.rules import domain
from tests.support.scheduling import World, nodes_of

LEVELS = "zone", "pod", "rack"
PAIRS = (0, 1), (2, 3)


def tree() -> list[NodeSpec]:
    """Two zones of two pods of two racks of two nodes, listed in no order. A name spells out the path."""
    names = [f"{index:04b}" for index in Random(1).sample(range(16), 16)]
    return [NodeSpec(name, 8, labels=dict(zip(LEVELS, name, strict=False))) for name in names]


def domains(world, job, level) -> int:
    return len({domain(world.cluster, world.mirror.nodes[name], level) for name in job.nodes})


def all_but(world, *names) -> list[str]:
    return [name for name in world.mirror.nodes if name not in names]


@pytest.mark.parametrize("rule", ["pack", "prefer_pack", "within", "prefer_within"])
@pytest.mark.parametrize(("level", "mate"), [("zone", "1101"), ("pod", "1011"), ("rack", "1001")])
def test_a_pack_finds_the_only_two_nodes_that_share_a_domain(rule, level, mate):
    world = World(tree())
    occupy(world, *all_but(world, "0000", "1000", mate))
    assert sorted(world.submit("a", 16, **{rule: level}).nodes) == ["1000", mate]


@pytest.mark.parametrize("rule", ["spread", "prefer_spread"])
@pytest.mark.parametrize(("level", "count"), [("zone", 2), ("pod", 4), ("rack", 8), ("node", 16)])
def test_a_spread_uses_every_domain_of_its_level(rule, level, count):
    world = World(tree())
    assert domains(world, world.submit("a", count, nodes=count, **{rule: level}), level) == count


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("rule", "free"), [("pack", ("0000", "1000")), ("spread", ("0000", "0001"))])
def test_a_strict_rule_waits_where_a_preferred_one_gives_way(rule, free, level):
    world = World(tree())
    occupy(world, *all_but(world, *free))
    assert not world.submit("a", 16, **{rule: level}).run
    assert sorted(world.submit("a", 16, **{f"prefer_{rule}": level}).nodes) == list(free)


def test_a_pack_that_cannot_be_had_still_uses_the_fewest_racks():
    assert racks_of(World(racks(1, 3, 1, 2)).submit("a", 40, prefer_pack="rack")) == "bbbdd"


def test_a_spread_that_cannot_be_had_is_still_even():
    assert racks_of(World(racks(4, 4)).submit("a", 32, prefer_spread="rack")) == "aabb"


def test_a_preference_is_worth_breaking_up_whole_nodes():
    world = World(racks(1, 1, 2))
    occupy(world, "a0", "b0", gpus=4)
    assert racks_of(world.submit("a", 4, nodes=2, prefer_pack="rack")) == "cc"


def test_each_group_gets_a_different_rack_though_one_could_hold_two():
    assert racks_of(World(racks(6, 2, 1)).submit("a", 40, group=2, spread="rack")) == "aabbc"


def test_a_job_holds_out_for_its_preference_and_then_takes_what_there_is():
    world = World(racks(2, 2))
    occupy(world, "a0", "b0")
    job = world.submit("a", 16, prefer_pack="rack", prefer_wait=20 * MINUTE)
    world.advance(10 * MINUTE)
    world.restart()
    world.advance(HOUR)
    assert (job.started, racks_of(job)) == (20 * MINUTE, "ab")


def test_a_job_that_holds_out_starts_as_soon_as_it_can_have_its_preference():
    world = World(racks(2, 2))
    occupy(world, "a0")
    occupy(world, "b0", work=5 * MINUTE)
    job = world.submit("a", 16, prefer_pack="rack", prefer_wait=20 * MINUTE)
    world.advance(HOUR)
    assert (job.started, racks_of(job)) == (5 * MINUTE, "bb")


def test_a_job_does_not_hold_out_for_what_the_cluster_could_never_give():
    assert World(racks(2, 2)).submit("a", 24, prefer_pack="rack", prefer_wait=HOUR).run


def test_a_job_that_loses_its_claim_after_holding_out_holds_out_no_longer():
    world = World(racks(2, 1, 1))
    occupy(world, "a0", min_runtime=0, stop_time=5 * MINUTE)
    job = world.submit("a", 16, prefer_pack="rack", prefer_wait=MINUTE, min_runtime=2 * HOUR)
    occupy(world, "b0", "c0", work=3 * MINUTE)
    world.advance(2 * MINUTE)
    world.set_node("a1", NodeState.DOWN)
    world.advance(5 * MINUTE)
    assert job.run


@pytest.mark.parametrize("rules", [{}, {"pack": "rack", "group": 2}, {"prefer_pack": "pod"}])
def test_ranks_follow_the_topology_whatever_order_the_nodes_were_listed_in(rules):
    nodes = World(tree()).submit("a", 128, **rules).nodes
    for size, depth in ((2, 3), (4, 2), (8, 1)):
        assert all(len({name[:depth] for name in nodes[first : first + size]}) == 1 for first in range(0, 16, size))


def test_small_jobs_fill_one_node_and_then_one_rack_before_they_touch_another():
    world = World(racks(3, 3, 3))
    small = [world.submit("b", gpus) for gpus in (1, 2, 1, 4, 2, 1, 4, 1, 8)]
    assert {name for job in small for name in job.nodes} == {"a0", "a1", "a2"}
    assert racks_of(world.submit("a", 48, pack="rack", group=3)) == "bbbccc"


def test_a_group_takes_the_tightest_rack_that_leaves_a_node_for_a_replacement():
    assert racks_of(World(racks(8, 4, 5)).submit("a", 32, pack="rack")) == "cccc"


def test_a_small_job_keeps_off_the_last_node_that_could_mend_a_gang():
    world = World(racks(3, 2))
    assert racks_of(world.submit("a", 16, pack="rack")) == "aa"
    assert racks_of(world.submit("b", 8)) == "b"


def test_the_lesser_member_of_an_uneven_gang_takes_a_node_too_tight_for_the_others():
    world = World(racks(3))
    occupy(world, "a0", gpus=2)
    job = world.submit("a", 20, pack="rack")
    assert [(member.node, len(member.gpus)) for member in job.run.members] == [("a1", 7), ("a2", 7), ("a0", 6)]


def test_gpus_come_from_one_island_where_they_can_and_small_jobs_leave_islands_whole():
    world = World(nodes_of("1x4", islands=((0, 2), (1, 3))))
    assert [world.submit("a", gpus).run.members[0].gpus for gpus in (1, 2, 1)] == [(0,), (1, 3), (2,)]


def test_a_job_that_needs_one_island_stops_only_what_is_in_that_island():
    world = World(nodes_of("1x4", islands=PAIRS))
    first, second, third, fourth = (world.submit("b", min_runtime=runtime) for runtime in (HOUR, HOUR, 0, 0))
    world.end(second)
    world.end(fourth)
    job = world.submit("a", 2, one_island=True)
    world.advance(MINUTE)
    assert job.run.members[0].gpus == (2, 3) and world.preempted() == [third] and first.run


def test_two_roles_each_get_an_island_of_one_node():
    roles = [Role(2, name=name, rules=Rules(one_island=True)) for name in ("prefill", "decode")]
    job = World(nodes_of("1x4", islands=PAIRS)).submit(roles=roles)
    assert [member.gpus for member in job.run.members] == list(PAIRS)


def test_prefill_and_decode_start_together_in_one_rack():
    world = World(racks(2, 2, 3))
    job = world.submit(roles=[Role(8, name="prefill"), Role(16, name="decode")], within="rack")
    assert racks_of(job) == "ccc" and [member.role for member in job.run.members] == [0, 1, 1]


def test_rollouts_go_anywhere_but_leave_the_trainer_its_rack():
    roles = [Role(16, name="rollouts"), Role(16, name="trainer", rules=Rules(pack="rack"))]
    assert racks_of(World(racks(2, 1, 1)).submit(roles=roles)) == "bcaa"


def test_a_promise_is_for_the_rack_that_opens_first_and_not_the_nodes_that_do():
    world = World(racks(2, 2), {"a": 9, "b": 1})
    for name, hours in {"a0": 1, "a1": 8, "b0": 2, "b1": 2}.items():
        occupy(world, name, min_runtime=hours * HOUR)
    job = world.submit("a", 16, pack="rack")
    assert (job.promise.nodes, job.promise.due) == (("b0", "b1"), 2 * HOUR)
    world.advance(2 * HOUR + MINUTE)
    assert racks_of(job) == "bb"


def test_roles_that_are_a_node_short_in_every_rack_are_given_up_on_at_once():
    fleet, priced = Fleet(World(racks(*[18] * 8)).cluster), []

    def cost(node, need):
        priced.append(node)
        return 0.0 if need.gpus <= 8 else None

    form = fleet.forms.of(Shape((Role(80, 10), Role(72, 9)), within="rack"))
    assert seat(fleet, form, lambda part: [fleet.up], cost) is None
    assert len(priced) < 10 * len(fleet.nodes)
