"""What is refused at once, and in what words."""

import pytest

from rota._errors import InputError
from rota._model.cluster import NodeSpec, NodeState
from rota._model.units import HOUR, MINUTE
from tests.support.scheduling import World, nodes_of

GIB = 1 << 30


def mixed():
    nodes = nodes_of("2x8", "h", gpu_type="H100", cpus=64, memory=512 * GIB)
    nodes += nodes_of("3x4", "a", gpu_type="A100", cpus=16, memory=128 * GIB)
    return World(nodes, {"vision": 1, "vision/video": 1, "speech": 1, "guests": 0})


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"project": "speach"}, "There is no project 'speach'. Did you mean 'speech'?"),
        ({"project": "video"}, "Did you mean 'vision/video'?"),
        ({"project": "vision"}, "'vision' is a budget, not a project. Choose from: vision/video."),
        ({"project": "guests"}, "Project guests has no share, so it can run only free jobs"),
        ({"min_runtime": 9 * HOUR}, "A minimum runtime of 9h is too long: the most allowed is 8h."),
        ({"grace": HOUR}, "A grace period of 1h is too long: the most allowed is 15m."),
        ({"gpu_type": "h100"}, "No node has GPUs of type 'h100'. Did you mean 'H100'?"),
        ({"cpus": 65}, "No suitable node has 65 CPUs. The most on one is 64."),
        ({"cpus": 17, "gpu_type": "A100"}, "The most on one is 16."),
        ({"memory": 600 * GIB}, "No suitable node has 600G of memory. The most on one is 512G."),
        ({"gpus": 2, "nodes": 4}, "for 2 on each node, ask for 8."),
        ({"gpus": 28}, "can never hold 28 GPUs. The largest that fits is 16 GPUs on 2 nodes."),
        ({"gpus": 16, "gpu_type": "A100"}, "The largest that fits is 12 GPUs on 3 nodes."),
        ({"gpus": 0, "nodes": 6}, "can never hold 6 nodes. The largest that fits is 5 nodes."),
        ({"gpus": 2**63, "nodes": 2**60}, "The largest that fits is 16 GPUs on 2 nodes."),
    ],
)
def test_an_impossible_request_is_refused_with_the_nearest_possible_one(request_, message):
    with pytest.raises(InputError) as refusal:
        mixed().spec(**{"project": "speech", **request_})
    assert message in str(refusal.value)


def test_a_cluster_without_gpus_takes_cpu_jobs_and_refuses_the_others():
    world = World([NodeSpec("laptop", 0, cpus=4)])
    assert world.submit("a", 0, cpus=4).nodes == ["laptop"]
    with pytest.raises(InputError, match="asks for 1 GPU, but the cluster has none"):
        world.submit("a", 1)


@pytest.mark.parametrize(("gpus", "gpu_type", "nodes"), [(8, None, 1), (9, None, 2), (8, "A100", 2), (0, None, 1)])
def test_a_job_gets_the_fewest_nodes_that_hold_it(gpus, gpu_type, nodes):
    assert mixed().spec("speech", gpus, gpu_type=gpu_type).shape.nodes == nodes


def test_a_minimum_runtime_is_cut_to_the_time_limit():
    assert World().spec(min_runtime=9 * HOUR, time_limit=10 * MINUTE).min_runtime == 10 * MINUTE


def test_a_job_that_needs_a_node_which_is_down_is_admitted_and_waits():
    world = World("2x8")
    world.set_node("n1", NodeState.DOWN)
    job = world.submit("a", 16)
    world.set_node("n1", NodeState.UP)
    assert job.nodes == ["n0", "n1"]
