"""What running on a MIG instance means to a simulated attempt."""

from collections.abc import Sequence
from dataclasses import dataclass

from rota._model.cluster import ClusterSpec
from rota._model.jobs import Member, Shape


@dataclass(frozen=True, slots=True)
class Instance:
    part: float = 1.0  # of the GPU, as it is charged
    pace: float = 1.0  # seconds of work in each second
    create_s: float = 0.0
    destroy_s: float = 0.0


NO_INSTANCE = Instance()


class Instances:
    def __init__(self, cluster: ClusterSpec) -> None:
        self._geometry_by_node = {node.name: node.geometry for node in cluster.nodes if node.geometry}
        self._models = cluster.mig_models()

    def of(self, shape: Shape, members: Sequence[Member]) -> Instance:
        if (spot := members[0].spot) is None or (geometry := self._geometry_by_node.get(members[0].node)) is None:
            return NO_INSTANCE
        size = spot.size
        return Instance(
            size / geometry.slices, pace_of(shape, members), geometry.create_s[size], geometry.destroy_s[size]
        )

    def gpus_asked(self, shape: Shape) -> float:
        """For a job that asks for part of one, the least part that its best size comes to."""
        if (slicing := shape.slicing) is None:
            return shape.gpus
        models = [model for model, gpu_type in self._models if shape.roles[0].gpu_type in (None, gpu_type)]
        return min(
            (sizes.thrifty[0] / model.slices for model in models if (sizes := slicing.sizes_on(model))), default=1.0
        )


def pace_of(shape: Shape, members: Sequence[Member]) -> float:
    return shape.slicing.pace(members[0].spot.size) if shape.slicing and members and members[0].spot else 1.0
