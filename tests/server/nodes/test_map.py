"""Who holds which GPUs, by domain and by node."""

from dataclasses import replace

import pytest

from rota._api.nodes import NodeOrder, WindowRequest
from rota._errors import NotFoundError
from rota._executors.base import CardsSeen
from rota._model.cluster import NodeSpec, NodeState
from rota._model.geometry import GEOMETRIES
from rota._model.sightings import CardSeen, Holder, InstanceSeen
from rota._model.units import DAY, HOUR
from rota._server.nodes.map_pages import MapPages
from tests.support.control import emulated


def start(control, nodes, topology=()):
    setup = emulated()
    control.start(replace(setup, cluster=replace(setup.cluster, nodes=tuple(nodes), topology=topology)))


def look(control, *path, cursor=0, limit=100, node=None):
    return MapPages(control.controller).page(path, cursor, limit, node)


def test_a_large_cluster_is_summed_up_by_domain_and_a_domain_is_shown_by_node(control):
    start(
        control,
        [NodeSpec(f"n{n}", 8, labels={"rack": f"r{n // 50}"} if n < 150 else {}) for n in range(160)],
        ("rack",),
    )
    job = control.submit(project="b", gpus=16, min_runtime=HOUR)
    control.orders.take_out(NodeState.DOWN, NodeOrder(("n155",), "no power"))
    control.orders.plan(WindowRequest(("n150", "n151"), control.now + DAY, control.now + 2 * DAY))

    top = look(control, limit=3)
    assert ([area.path for area in top.areas], top.nodes, top.next, top.total) == (
        [("r0",), ("r1",), ("r2",)],
        (),
        3,
        4,
    )
    assert (top.area.gpus_by_project, top.area.idle_gpus, top.area.out_gpus) == ({"b": 16}, 1256, 8)
    assert [each.node.name for each in top.troubled] == ["n155"]
    (unlabelled,) = look(control, cursor=3).areas
    assert (unlabelled.path, unlabelled.nodes_out, unlabelled.nodes_planned) == (("",), 1, 2)
    inside = look(control, "", cursor=4, limit=2)
    assert ([each.node.name for each in inside.nodes], inside.next, len(inside.windows)) == (["n154", "n155"], 6, 1)
    assert look(control, "r1").windows == ()

    chosen = look(control, node=control.job(job).attempts[0].ranks[1].node)
    assert [(each.job, each.gpus) for each in chosen.chosen.holdings] == [(job, tuple(range(8)))]
    assert chosen.job_names == {job: "train"}
    with pytest.raises(NotFoundError, match="No node is in r9"):
        look(control, "r9")


def test_an_instance_counts_as_its_part_of_a_gpu_and_a_foreign_one_is_not_idle(control):
    start(control, [NodeSpec("n0", 1, mig=(0,), geometry=GEOMETRIES["A100"])])
    control.controller.cards.report(CardsSeen("n0", (CardSeen(0, (InstanceSeen(1, (0,), "MIG-x", Holder.FOREIGN),)),)))
    control.submit(slices=3)
    page = look(control)
    assert (page.area.gpus_by_project, page.area.idle_gpus, page.area.out_gpus) == ({"a": 0.43}, 0.43, 0.14)
    assert [(each.size, each.slices) for each in page.nodes[0].holdings] == [(3, (4, 5, 6))]


def test_a_node_names_the_job_that_it_is_reserved_for(control):
    start(control, [NodeSpec("n0", 8), NodeSpec("n1", 8)])
    for _ in range(2):
        control.submit(gpus=8, min_runtime=HOUR)
    gang = control.submit(project="b", gpus=16, min_runtime=HOUR)
    page = look(control)
    assert page.area.nodes_reserved == 2
    assert [(each.job, each.start_by) for each in page.nodes[0].reservations] == [
        (gang, control.job(gang).promised_start)
    ]
