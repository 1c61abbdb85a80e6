"""Racks for a World, and ways to put work just where a test wants it."""

from rota._model.cluster import NodeSpec, NodeState
from rota._model.units import HOUR
from tests.support.mirror import Job
from tests.support.scheduling import World


def racks(*sizes: int, gpus: int = 8, pod: str = "", **build) -> list[NodeSpec]:
    """racks(2, 1) is a0 and a1 in rack a, and b0 in rack b. In pod p they are pa0, pa1 and pb0."""
    labels = {"pod": pod} if pod else {}
    return [
        NodeSpec(f"{pod}{rack}{index}", gpus, labels={**labels, "rack": rack}, **build)
        for rack, size in zip("abcdefgh", sizes, strict=False)
        for index in range(size)
    ]


def racks_of(job: Job) -> str:
    """A letter for each rank."""
    return "".join(name.rstrip("0123456789")[-1:] or "-" for name in job.nodes)


def occupy(world: World, *names: str, gpus: int = 8, min_runtime: float = 8 * HOUR, **terms) -> list[Job]:
    """A job of project b on each node, steered there by closing the others for a moment."""
    jobs = []
    for name in names:
        others = [node.name for node in world.cluster.nodes if node.name != name]
        world.close(*others, at=world.now - 1)
        jobs.append(world.submit("b", gpus, min_runtime=min_runtime, **terms))
        assert jobs[-1].nodes == [name]
        world.close(*others, at=None)
    return jobs


def fail(world: World, *names: str) -> None:
    with world.at_once():
        for name in names:
            world.set_node(name, NodeState.DOWN)
