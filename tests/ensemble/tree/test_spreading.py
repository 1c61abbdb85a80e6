"""How a tree of managers spreads tasks, on the virtual clock."""

from collections.abc import Sequence
from typing import Any

import pytest

from rota._ensemble.tree.actions import Start
from rota._ensemble.tree.manager import Manager
from rota._ensemble.tree.messages import Batch
from rota._ensemble.tree.policies import Policies, Routing, TaskInfo
from rota._ensemble.tree.shape import Node, plan
from rota._errors import InputError
from tests.support.trees import Watched, nodes


@pytest.mark.parametrize(
    ("count", "given", "height", "children"),
    [
        (1, {}, 0, 0),
        (32, {}, 1, 32),
        (128, {}, 2, 12),
        (8192, {}, 3, 21),
        (128, {"depth": 1}, 1, 128),
        (128, {"fan_out": 4}, 4, 2),
        (128, {"depth": 2, "fan_out": 4}, 2, 32),
    ],
)
def test_the_shape_follows_the_node_count_unless_given(
    count: int, given: dict[str, int], height: int, children: int
) -> None:
    tree = plan(nodes(count), **given)
    assert (tree.height, len(tree.children), list(tree.nodes)) == (height, children, nodes(count))


def test_an_impossible_shape_or_unknown_policy_is_refused() -> None:
    with pytest.raises(InputError, match="depth must be at least 1"):
        plan(nodes(2), depth=0)
    with pytest.raises(InputError, match="fan-out must be at least 2"):
        plan(nodes(2), fan_out=1)
    with pytest.raises(InputError, match="Unknown order 'best': choose from arrival, shortest"):
        Policies.of(order="longest,best")


def test_the_root_gets_no_more_letters_when_tasks_are_ten_times_as_many() -> None:
    letters = []
    for count in (1600, 16000):
        ensemble = Watched(plan(nodes(4), depth=2))
        ensemble.add([8 * 4 / count] * count)
        ensemble.finish()
        letters.append(ensemble.root_letters)
    assert letters[1] < 1.3 * letters[0]


def test_batches_grow_for_short_tasks_and_the_root_takes_in_only_so_many() -> None:
    manager, submitted, sizes = Manager(plan(nodes(1)), None), 0, []
    for _ in range(100):
        room = manager.room()
        manager.submit(Batch(submitted, room, range(room)))
        submitted += room
        assert manager.unfinished < 40_000
        for start in manager.flush(0):
            if isinstance(start, Start):
                sizes.append(start.batch.size)
                manager.finished(0, start.worker, start.batch.first, sizes[-1], None, sizes[-1] * 2e-6)
    assert sizes[0] == 1
    assert max(sizes) > 4000


def test_tasks_get_named_cores_and_parts_of_a_gpu_share_one() -> None:
    ensemble = Watched(plan(nodes(1, cores=8, gpus=3)))
    ensemble.add([1] * 3, gpus=1 / 3)
    ensemble.add([1], cores=4, gpus=2)
    ensemble.finish(within=1.1)
    assert [ensemble.run_of(task).placement[:2] for task in range(4)] == [
        ((0,), ("g0",)),
        ((1,), ("g0",)),
        ((2,), ("g0",)),
        ((3, 4, 5, 6), ("g1", "g2")),
    ]


def test_tasks_that_wait_for_a_gpu_leave_the_other_cores_to_work() -> None:
    ensemble = Watched(plan(nodes(2, cores=8, gpus=1)))
    ensemble.add([10] * 20, gpus=1)
    plain = ensemble.add([1] * 120)
    ensemble.finish()
    assert max(ensemble.run_of(task).ended for task in plain) < 11


@pytest.mark.parametrize("needs", [{"cores": 4}, {"nodes": 1}, {"nodes": 3}])
def test_a_large_task_is_not_starved_by_a_stream_of_small_ones(needs: dict[str, Any]) -> None:
    ensemble = Watched(plan(nodes(4, cores=4), depth=2))
    ensemble.add([0.1 + task % 7 / 20 for task in range(40)])
    (large,) = ensemble.add([1], **needs)
    ensemble.add([0.1 + task % 7 / 20 for task in range(2000)])
    ensemble.finish()
    assert ensemble.run_of(large).began < 3
    ensemble.assert_nothing_shared()


def test_a_task_of_several_nodes_goes_round_one_that_is_long_busy() -> None:
    ensemble = Watched(plan(nodes(4), depth=2))
    ensemble.add([1000, 1000])
    ensemble.run(until=1)
    (gang,) = ensemble.add([1], nodes=2)
    ensemble.finish()
    assert ensemble.run_of(gang).began < 10


@pytest.mark.parametrize(
    ("needs", "cause"),
    [
        ({"cores": 3}, "it needs 3 cores, and no node has more than 2"),
        ({"gpus": 0.5}, "it needs 0.5 GPU, and no node has any"),
        ({"nodes": 3}, "it needs 3 nodes, and the ensemble has 2 that it could use"),
    ],
)
def test_a_task_that_can_never_fit_fails_alone(needs: dict[str, Any], cause: str) -> None:
    ensemble = Watched(plan(nodes(2)))
    ensemble.add([1], **needs)
    ensemble.add([1] * 4)
    ensemble.finish(within=2)
    assert ensemble.refused == {0: cause}


@pytest.mark.parametrize(("count", "depth"), [(1, 0), (4, 2)])
def test_nothing_stays_behind_a_long_task_while_others_idle(count: int, depth: int) -> None:
    ensemble = Watched(plan(nodes(count, cores=2 if count == 1 else 1), depth))
    ensemble.add([0.001] * 500 + [100] + [0.001] * 500)
    ensemble.finish()
    assert max(ran.ended for ran in ensemble.ran if ran.task != 500) < 2


@pytest.mark.parametrize("slow", ["root.0", "root.1.1", "root.0.0.1"])
def test_idle_branches_steal_from_a_slow_one_at_every_level(slow: str) -> None:
    ends = {}
    for steal in (True, False):
        ensemble = Watched(plan(nodes(8), depth=3), Policies(steal=steal))
        ensemble.slow_down(slow, 10)
        ensemble.add([1] * 64)
        ensemble.finish()
        ends[steal] = ensemble.now
    assert ends[True] < 11 < 20 <= ends[False]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("arrival", [0, 1, 2]),
        ("shortest", [1, 0, 2]),
        ("longest", [2, 0, 1]),
        ("largest", [1, 2, 0]),
        (lambda task: task.tag, [2, 1, 0]),
    ],
)
def test_orders(order: Any, expected: list[int]) -> None:
    ensemble = Watched(plan(nodes(1, cores=5)), Policies.of(order))
    for seconds, cores, tag in [(2, 3, "c"), (1, 5, "b"), (3, 4, "a")]:
        ensemble.add([seconds], seconds, cores=cores, tag=tag)
    ensemble.finish()
    assert [ran.task for ran in ensemble.ran] == expected


@pytest.mark.parametrize(("routing", "expected"), [("round-robin", "n0"), ("least-loaded", "n1")])
def test_round_robin_takes_turns_whatever_the_load(routing: str, expected: str) -> None:
    ensemble = Watched(plan(nodes(2, cores=4)), Policies.of(routing=routing))
    for seconds in (100, 0.1, 0.1):
        ensemble.run(until=ensemble.now + 1, settle=True)
        ensemble.add([seconds])
    ensemble.finish()
    assert [ensemble.run_of(task).node for task in range(3)] == ["n0", "n1", expected]


def test_tagged_tasks_stay_on_their_nodes_even_while_others_idle() -> None:
    machines = [*nodes(3), Node("fat", (0, 1), tags=frozenset(["memory"]))]
    ensemble = Watched(plan(machines, depth=2), Policies.of(routing="tag"))
    tagged, unknown = ensemble.add([1] * 30, tag="memory"), ensemble.add([1] * 10, tag="other")
    ensemble.finish()
    assert {ensemble.run_of(task).node for task in tagged} == {"fat"}
    assert len({ensemble.run_of(task).node for task in unknown}) == 1


def test_each_level_may_have_a_routing_policy_of_the_users_own() -> None:
    class LastOnly(Routing):
        def allowed(self, task: TaskInfo, branches: Sequence[Any]) -> Sequence[Any]:
            return branches[-1:]

    ensemble = Watched(plan(nodes(4), depth=2), Policies.of(routing=[LastOnly(), "least-loaded"]))
    ensemble.add([1] * 20)
    ensemble.finish()
    assert {ran.node for ran in ensemble.ran} == {"n2", "n3"}


def test_a_task_that_the_routing_policy_allows_nowhere_fails_alone() -> None:
    class NoTags(Routing):
        def allowed(self, task: TaskInfo, branches: Sequence[Any]) -> Sequence[Any]:
            return [] if task.tag else branches

    ensemble = Watched(plan(nodes(4), depth=2), Policies.of(routing=NoTags()))
    ensemble.add([1], tag="unwanted")
    ensemble.add([1] * 4)
    ensemble.finish()
    assert ensemble.refused == {0: "the routing policy allows it nowhere"}


@pytest.mark.parametrize(("count", "depth"), [(1, 0), (4, 2)])
def test_cancelled_tasks_are_stopped_and_never_delivered(count: int, depth: int) -> None:
    ensemble = Watched(plan(nodes(count), depth))
    ensemble.add([100], nodes=min(count, 2))
    ensemble.add([100] * 30)
    kept = ensemble.add([1] * 5)
    ensemble.run(until=1)
    ensemble.cancel(0, kept.start)
    ensemble.run(settle=True)
    assert sorted(ensemble.results) == sorted(ran.task for ran in ensemble.ran) == list(kept)
    assert max(ran.ended for ran in ensemble.ran) < 5
