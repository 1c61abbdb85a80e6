"""What `why` says of topology, and what is refused at once, word for word."""

import pytest

from rota._errors import InputError
from rota._model.jobs import Role, Rules
from rota._model.shortfalls import NoDomainHolds
from rota._model.units import HOUR, MINUTE
from tests.scheduler.topology.racks import fail, occupy, racks
from tests.support.scheduling import World, nodes_of

TRAINER = Role(24, name="trainer", rules=Rules(pack="rack"))


def two_pods() -> World:
    return World(racks(3, 3, pod="p") + racks(3, 3, pod="q"))


@pytest.mark.parametrize(
    ("busy", "request_", "text"),
    [
        ("pa0 pb0 pb1 qa0 qb0", {"gpus": 24, "pack": "rack"}, "no rack has 3 idle nodes: the best, p/a, has 2"),
        (
            "pa0 pb0 qa0 qb0",
            {"gpus": 6, "nodes": 3, "pack": "rack"},
            "no rack has 3 nodes with 2 idle GPUs: the best, p/a, has 2",
        ),
        (
            "pa0 pa1 pb0 qa0",
            {"gpus": 48, "pack": "rack", "group": 3},
            "only 1 of its 2 groups can have 3 idle nodes in one rack: the best for another, p/b, has 2 left",
        ),
        (
            "pa0 pa1 pa2",
            {"gpus": 32, "spread": "rack"},
            "its 4 nodes must each be in a different rack, and there is room in only 3",
        ),
        (
            "pa0 pb0",
            {"gpus": 48, "pack": "rack", "group": 3, "spread": "pod"},
            "its 2 groups must each be in a different pod, and there is room in only 1",
        ),
        (
            "pa0 pa1 pa2 qa0 qa1 qa2",
            {"gpus": 16, "pack": "pod", "spread": "rack"},
            "2 nodes must each be in a different rack of one pod: the best, p, has room for 1",
        ),
        ("pa0 pa1 qa0", {"gpus": 48, "within": "pod"}, "no pod has 6 idle nodes: the best, q, has 5"),
        (
            "pa0 pb0 qa0 qb0",
            {"roles": [Role(8), Role(16)], "within": "rack"},
            "no rack has 24 idle GPUs for the whole job: the best, p/a, has 16",
        ),
        (
            "pa0 pb0 qa0 qb0 qb1 qb2",
            {"gpus": 40, "pack": "rack", "group": 2, "within": "pod"},
            "no pod has 5 idle nodes: the best, p, has 4",
        ),
        (
            "pa0 pb0 qa0 qa1 qa2",
            {"roles": [TRAINER, Role(8)], "within": "pod"},
            "no pod can hold the whole job by its other rules: the best, p, has 32 idle GPUs",
        ),
        (
            "pa0 pb0 qa0 qb0",
            {"roles": [Role(8, name="rollouts"), TRAINER]},
            "for role trainer, no rack has 3 idle nodes: the best, p/a, has 2",
        ),
    ],
)
def test_a_job_is_told_which_level_blocks_it_and_what_the_best_domain_has(busy, request_, text):
    world = two_pods()
    occupy(world, *busy.split())
    assert world.why(world.submit("a", **request_)).describe().startswith(f"Enough GPUs are idle, but {text}. ")


def test_the_level_and_the_best_domain_are_data_too():
    world = World(racks(3, 3))
    occupy(world, "a0", "a1", "b0")
    reason = world.why(world.submit("a", 24, pack="rack"))
    assert reason.shortfall == NoDomainHolds(level="rack", wanted=3, best="b", idle=2, gpus_each=None)
    assert reason.to_dict()["shortfall"]["kind"] == "no_domain_holds"


def test_a_job_that_is_short_of_gpus_too_is_told_both():
    world = World(racks(3, 3))
    occupy(world, "a0", "a1", "a2", "b0")
    assert world.why(world.submit("a", 16, pack="rack", spares=1)).room == (
        "It needs 24 GPUs, spares included, and 16 are idle. No rack has 3 idle nodes: the best, b, has 2."
    )


def test_a_job_is_told_when_the_free_gpus_are_in_different_islands():
    world = World(nodes_of("1x4", islands=((0, 1), (2, 3))))
    _, second, _, fourth = world.submit_many(4, "b")
    world.end(second)
    world.end(fourth)
    assert world.why(world.submit("a", 2, one_island=True)).room == (
        "Enough GPUs are idle, but no node has 2 idle in one island: the best, n0, has 1."
    )


@pytest.mark.parametrize("min_runtime", [HOUR, 0], ids=["funded", "free"])
def test_a_job_that_holds_out_for_a_preference_is_told_for_how_much_longer(min_runtime):
    world = World(racks(2, 2))
    occupy(world, "a0", "b0")
    job = world.submit("a", 16, prefer_pack="rack", prefer_wait=30 * MINUTE, min_runtime=min_runtime)
    world.advance(18 * MINUTE)
    assert world.why(job).holds_out_for == 12 * MINUTE
    assert world.why(job).room == (
        "Enough GPUs are idle, but no rack has 2 idle nodes: the best, a, has 1. "
        "It holds out for the placement that it prefers for another 12m."
    )


def test_a_job_that_only_prefers_the_nodes_that_are_down_is_not_told_to_wait_for_them():
    world = World(racks(2, 1))
    fail(world, "a0")
    assert world.why(world.submit("a", 16, prefer_pack="rack", prefer_wait=HOUR)).kind == "holding_out"


def test_a_running_gang_is_told_how_long_it_waits_for_a_lost_members_node():
    world = World(racks(2))
    job = world.submit("a", 16, pack="rack", restart_member=True)
    fail(world, "a1")
    assert world.why(job).describe() == (
        "It lost the node of rank 1, and keeps its others. It waits up to 10m more for a replacement in rack a; "
        "after that, the whole job restarts."
    )


@pytest.mark.parametrize(
    ("request_", "message", "instead"),
    [
        (
            {"gpus": 32, "pack": "rack"},
            "The cluster can never hold 32 GPUs, in one rack. The largest that fits is 24 GPUs on 3 nodes.",
            {"gpus": 24},
        ),
        (
            {"gpus": 64, "pack": "rack", "group": 4},
            "each 4 nodes in one rack. The largest that fits is 24 GPUs on 3 nodes, or all 8 nodes in groups of 3.",
            {"group": 3},
        ),
        (
            {"gpus": 5, "nodes": 5, "spread": "rack"},
            "each node in a different rack. The largest that fits is 4 GPUs on 4 nodes.",
            {"gpus": 4, "nodes": 4},
        ),
        (
            {"gpus": 48, "group": 2, "spread": "pod"},
            "each group of 2 in a different pod. The largest that fits is 32 GPUs on 4 nodes",
            {"gpus": 32},
        ),
        ({"gpus": 56, "within": "pod"}, "all in one pod. The largest that fits is 48 GPUs on 6 nodes.", {"gpus": 48}),
        ({"gpus": 24, "pack": "rack", "spares": 1}, "The largest that fits is 16 GPUs on 2 nodes.", {"gpus": 16}),
        ({"gpus": 15, "spares": 1}, "Spares are whole nodes, so the job must take whole nodes too.", {"gpus": 16}),
        (
            {"roles": [TRAINER, Role(32, name="rollouts")], "within": "pod"},
            "For rollouts, beside trainer, the largest that fits is 24 GPUs on 3 nodes.",
            {"roles": [TRAINER, Role(24)]},
        ),
        ({"gpus": 16, "pack": "rak"}, "has no level 'rak'. Did you mean 'rack'?", {"pack": "rack"}),
        ({"gpus": 16, "prefer_spread": "row"}, "Choose from: node, pod, rack.", {"prefer_spread": "pod"}),
        ({"gpus": 16, "group": 2}, "A group of 2 needs a level to be packed in or spread over.", {"pack": "rack"}),
        ({"gpus": 8, "spares": 1, "min_runtime": 0}, "A free job cannot keep spares", {"min_runtime": HOUR}),
        (
            {"gpus": 32, "group": 2, "spread": "rack", "prefer_pack": "pod"},
            "A strict pack by rack already gives the preferred pack by pod.",
            {"prefer_pack": None},
        ),
        (
            {"gpus": 32, "group": 2, "pack": "pod", "spread": "rack", "prefer_pack": "rack"},
            "Nodes that must each be in a different rack can never be packed in one rack.",
            {"prefer_pack": None},
        ),
    ],
)
def test_a_rule_that_can_never_be_met_is_refused_and_what_is_offered_instead_starts(request_, message, instead):
    world = two_pods()
    with pytest.raises(InputError) as refusal:
        world.submit("a", **request_)
    assert message in str(refusal.value)
    assert world.submit("a", **request_ | instead).run
