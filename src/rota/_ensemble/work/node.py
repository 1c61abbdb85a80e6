"""What a node has, and which task holds which part of it."""

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

_WHOLE = 1_000_000  # GPUs are counted in millionths, so that parts add up exactly


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    cores: tuple[int, ...]  # a CPU number for each worker; they repeat if there are more workers than CPUs
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    cpus: tuple[int, ...] = ()  # all that this process may use


def this_node(workers: int | None = None, name: str | None = None) -> Node:
    """This machine, as far as this process may use it. By default it has a worker for each CPU."""
    cpus = tuple(sorted(os.sched_getaffinity(0)))
    cores = tuple(cpus[at % len(cpus)] for at in range(workers or len(cpus)))
    return Node(name or os.environ.get("ROTA_NODE") or os.uname().nodename, cores, _visible_gpus(), cpus)


def _visible_gpus() -> tuple[str, ...]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        names = []
        for name in map(str.strip, visible.split(",")):
            if not (name.isdigit() or name.startswith(("GPU-", "MIG-"))):
                break  # as CUDA does, at "-1" or "NoDevFiles"
            names.append(name)
        return tuple(names)
    if not any(os.access(device, os.F_OK) for device in ("/dev/nvidiactl", "/dev/dxg")):
        return ()  # without the cost of importing NVML
    from rota._hardware.gpus import find_gpus

    return tuple(gpu.uuid for gpu in find_gpus(None)[0])


class Share(NamedTuple):
    """A part of a node."""

    cores: tuple[int, ...]  # indexes into Node.cores
    gpus: tuple[int, ...]  # indexes into Node.gpus
    part: int  # of each of those GPUs

    @property
    def is_whole(self) -> bool:
        return self.part == _WHOLE


class Ledger:
    """Hands out shares of a node."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._free_cores = list(range(len(node.cores)))
        self._free_parts = [_WHOLE] * len(node.gpus)

    def why_never(self, cores: int, gpus: float) -> str:
        """Why even the empty node could not give this, or nothing if it could."""
        node = self._node
        if cores > len(node.cores):
            return f"it needs {cores} cores, and {node.name} has {len(node.cores)}"
        if gpus > len(node.gpus):
            return f"it needs {gpus:g} GPU{'s' if gpus > 1 else ''}, and {node.name} has {len(node.gpus)}"
        return ""

    def take(self, cores: int, gpus: float) -> Share | None:
        if cores > len(self._free_cores):
            return None
        chosen: tuple[int, ...] = ()
        part = 0
        if gpus:
            part, wanted = min(_WHOLE, max(1, int(gpus * _WHOLE))), math.ceil(gpus)
            # The fullest GPU that fits, so that parts leave whole GPUs whole.
            fitting = sorted((free, at) for at, free in enumerate(self._free_parts) if free >= part)
            if len(fitting) < wanted:
                return None
            chosen = tuple(at for _, at in fitting[:wanted])
            for at in chosen:
                self._free_parts[at] -= part
        taken = tuple(self._free_cores[:cores])
        del self._free_cores[:cores]
        return Share(taken, chosen, part)

    def release(self, share: Share) -> None:
        self._free_cores += share.cores
        self._free_cores.sort()
        for at in share.gpus:
            self._free_parts[at] += share.part
