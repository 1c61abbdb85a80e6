"""Managers die and letters go astray, on the virtual clock."""

import os
import random
from collections import Counter
from functools import partial

import pytest

from rota._ensemble.tree.policies import ORDERS, ROUTINGS, Policies
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.tree.shape import Node, Tree, plan
from rota._ensemble.virtual import Network
from tests.support.trees import Watched, nodes

SEEDS = int(os.environ.get("ROTA_TEST_SEEDS", "150"))


def random_ensemble(seed: int) -> tuple[random.Random, Tree, Watched]:
    draw = random.Random(seed)
    machines = [
        Node(
            f"n{i}",
            tuple(range(draw.choice([1, 2, 4]))),
            tuple("ab"[: draw.randrange(3)]),
            frozenset(draw.choice("xy")),
        )
        for i in range(draw.randint(2, 12))
    ]
    tree = plan(machines, draw.randint(1, 4))
    policies = Policies.of(draw.choices(list(ORDERS), k=3), draw.choices(list(ROUTINGS), k=3), draw.random() < 0.8)
    network = Network(draw.choice([0, 0.1, 0.3]), draw.choice([0, 0.2]), draw.choice([0, 0.01, 1]), seed)
    ensemble = Watched(tree, policies, network=network)
    for _ in range(draw.randint(1, 12)):
        gang, typical = draw.choice([0, 0, 0, 0, 1, 2, 3]), draw.choice([0.001, 0.1, 1])
        ensemble.add(
            [draw.expovariate(1 / typical) for _ in range(draw.randint(1, 3 if gang else 40))],
            draw.choice([None, typical]),
            cores=draw.choice([1, 1, 1, 2, 4]),
            gpus=draw.choice([0, 0, 0, 0.3, 1, 2]),
            nodes=gang,
            tag=draw.choice([None, None, "x", "z"]),
        )
    return draw, tree, ensemble


def test_every_result_comes_once_whatever_dies_and_whatever_letters_go_astray() -> None:
    for seed in range(SEEDS):
        draw, tree, ensemble = random_ensemble(seed)
        lost = False
        for part, _ in draw.choices(list(tree.walk())[1:], k=draw.randrange(8)):
            for_good = part.node is not None and draw.random() < 0.3
            lost |= for_good
            ensemble.at(draw.uniform(0, 6), partial(ensemble.kill, part.name, None if for_good else draw.uniform(0, 2)))
        try:
            ensemble.finish()
            assert lost or all(cause.startswith(("it needs", "no node has")) for cause in ensemble.refused.values())
            ensemble.run(ensemble.now + 3600, settle=True)
            assert set(ensemble.results.values()) <= {1}
            assert ensemble.quiet
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def test_no_task_runs_twice_and_no_core_or_gpu_is_shared_while_no_manager_dies() -> None:
    for seed in range(SEEDS // 2):
        *_, ensemble = random_ensemble(seed)
        try:
            ensemble.finish()
            assert Counter(ran.task for ran in ensemble.ran) == ensemble.results
            ensemble.assert_nothing_shared()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("victims", [["root.0"], ["root.0.1"], ["root.0", "root.0.0", "root.0.1"]])
def test_children_of_a_dead_manager_keep_running_and_nothing_runs_twice(victims: list[str]) -> None:
    ensemble = Watched(plan(nodes(8), depth=3))
    long = ensemble.add([20] * 8, estimate=20)
    ensemble.add([0.13] * 1000)
    for victim in victims:
        ensemble.at(1.37, partial(ensemble.kill, victim, replace_after=2))
    ensemble.finish()
    assert len(ensemble.ran) == 1008
    assert all(ensemble.run_of(task).began < 1 for task in long)


def test_a_task_of_several_nodes_outlives_the_manager_above_them() -> None:
    ensemble = Watched(plan(nodes(4), depth=2))
    ensemble.add([10], nodes=3)
    ensemble.at(1, partial(ensemble.kill, "root.0", replace_after=1))
    ensemble.finish()
    assert ensemble.run_of(0).began < 1


def test_a_lost_nodes_work_goes_elsewhere() -> None:
    ensemble = Watched(plan(nodes(4), depth=2))
    ensemble.add([5], nodes=2)
    ensemble.add([1] * 40)
    ensemble.at(0.5, partial(ensemble.kill, "root.0.1", None))
    ensemble.finish()
    assert not ensemble.refused
    assert not any("n1" in (ran.node, *ran.placement.nodes) for ran in ensemble.ran)


def test_tasks_that_fit_only_a_lost_node_fail_with_that_cause() -> None:
    ensemble = Watched(plan([Node("gpu", (0,), ("0",)), *nodes(3)], depth=2))
    stranded = ensemble.add([1] * 5, gpus=1)
    ensemble.add([1] * 5)
    ensemble.at(0.5, partial(ensemble.kill, "root.0.0", None))
    ensemble.finish()
    assert ensemble.refused == dict.fromkeys(stranded, "the nodes that could run it were lost")


def test_runs_of_ids_behave_as_a_set() -> None:
    draw, ids, plain = random.Random(1), IdSet(), set[int]()
    for _ in range(2000):
        first = draw.randrange(60)
        stop = first + draw.randint(1, 8)
        if draw.random() < 0.5:
            ids.add(first, stop)
            plain.update(range(first, stop))
        else:
            assert [n for part in ids.take(first, stop) for n in range(*part)] == sorted(
                plain & set(range(first, stop))
            )
            plain.difference_update(range(first, stop))
        assert [n for part in ids for n in range(*part)] == sorted(plain)
        assert all(first < stop and stop not in ids for first, stop in ids)
