"""What a cluster's GPUs, and a job's, come to in the ledger's units."""

from collections.abc import Collection, Iterable

from rota._measures.books import HEALTHY, INSTALLED
from rota._model.cluster import ClusterSpec
from rota._model.jobs import Member, Shape
from rota._model.units import UNITS_PER_GPU


class Rates:
    def __init__(self, cluster: ClusterSpec) -> None:
        self._nodes = {node.name: node for node in cluster.nodes}
        self._weights = cluster.gpu_weights
        self._least_weight = min((self._weight(node.gpu_type) for node in cluster.nodes if node.gpus), default=1)
        self._mig_models = cluster.mig_models()
        self._installed = UNITS_PER_GPU * cluster.gpus
        self._capacity_by_node = {node.name: node.gpus * self._units(node.gpu_type) for node in cluster.nodes}
        self._capacity = sum(self._capacity_by_node.values())

    def hardware(self, out_of_service: Collection[str]) -> dict[str, int]:
        out = sum(self._nodes[name].gpus for name in out_of_service if name in self._nodes)
        return {INSTALLED: self._installed, HEALTHY: self._installed - UNITS_PER_GPU * out}

    def capacity(self, out_of_service: Collection[str]) -> int:
        """What there is to allocate."""
        return self._capacity - sum(self._capacity_by_node.get(name, 0) for name in out_of_service)

    def asked(self, shape: Shape) -> int:
        """The least that a waiting job could be charged, as it is not yet known what it will be given."""
        if slicing := shape.slicing:
            parts = [
                sizes.thrifty[0] / model.slices * self._weight(gpu_type)
                for model, gpu_type in self._mig_models
                if shape.roles[0].gpu_type in (None, gpu_type) and (sizes := slicing.sizes_on(model))
            ]
            if parts:
                return round(UNITS_PER_GPU * min(parts))
        return sum([role.gpus * self._units(role.gpu_type) for role in shape.roles]) + self.spares(shape)

    def spares(self, shape: Shape) -> int:
        return sum(role.spare_gpus * self._units(role.gpu_type) for role in shape.roles if role.spares)

    def held(self, member: Member) -> int:
        """Unweighted. A lost member holds nothing."""
        if (node := self._nodes.get(member.node)) is None:
            return 0
        if member.spot and node.geometry:
            return UNITS_PER_GPU * member.spot.size // node.geometry.slices
        return UNITS_PER_GPU * len(member.gpus)

    def charged(self, members: Iterable[Member]) -> int:
        """What members would cost a funded job, without its spares."""
        return sum(
            round(self.held(member) * self._weight(self._nodes[member.node].gpu_type))
            for member in members
            if member.node in self._nodes
        )

    def _units(self, gpu_type: str | None) -> int:
        return round(UNITS_PER_GPU * (self._least_weight if gpu_type is None else self._weight(gpu_type)))

    def _weight(self, gpu_type: str) -> float:
        return self._weights.get(gpu_type, 1)
