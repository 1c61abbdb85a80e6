"""This machine, as a node."""

import os
import socket
from dataclasses import dataclass

from rota._hardware.gpus import find_gpus
from rota._hardware.links import find_wiring
from rota._model.cluster import NodeSpec
from rota._model.links import NVLINK_LABEL


@dataclass(frozen=True, slots=True)
class Machine:
    node: NodeSpec
    gpu_ids: tuple[str, ...]  # by the node's GPU index; UUIDs, as CUDA may number cards differently from NVML
    gpu_problems: tuple[str, ...]  # a sentence for each thing that kept a GPU out

    @property
    def no_gpu_cause(self) -> str | None:
        """Why the node has no GPU, or None if it has some."""
        return None if self.gpu_ids else " ".join(self.gpu_problems)


def discover() -> Machine:
    """The part of this machine that this process may use, given CUDA_VISIBLE_DEVICES and its CPU affinity."""
    gpus, problems = find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))
    gpu_ids = tuple(gpu.uuid for gpu in gpus)
    wiring = find_wiring(gpu_ids)
    node = NodeSpec(
        name=socket.gethostname().partition(".")[0] or "localhost",
        gpus=len(gpus),
        gpu_type="+".join(sorted({gpu.type for gpu in gpus})),
        cpus=len(os.sched_getaffinity(0)),
        memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        labels={NVLINK_LABEL: wiring.nvlink_domain} if wiring.nvlink_domain else {},
        islands=wiring.islands,
    )
    return Machine(node, gpu_ids, tuple(problems))
