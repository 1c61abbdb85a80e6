"""What this machine has, as a node of an ensemble."""

import os
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LocalNode:
    name: str
    cores: tuple[int, ...]  # a CPU number for each worker; they repeat if there are more workers than CPUs
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    cpus: tuple[int, ...] = ()  # all that this process may use


def this_node(workers: int | None = None, name: str | None = None) -> LocalNode:
    """This machine, as far as this process may use it. By default it has a worker for each CPU."""
    cpus = tuple(sorted(os.sched_getaffinity(0)))
    cores = tuple(cpus[at % len(cpus)] for at in range(workers or len(cpus)))
    return LocalNode(name or os.environ.get("ROTA_NODE") or os.uname().nodename, cores, _visible_gpus(), cpus)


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
