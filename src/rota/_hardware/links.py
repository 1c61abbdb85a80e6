"""Asks NVML how GPUs are joined: to each other inside this machine, and to other machines by NVLink."""

import ctypes
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pynvml

from rota._model.links import Islands, Link, islands_of


@dataclass(frozen=True, slots=True)
class Wiring:
    islands: Islands = ()
    nvlink_domain: str | None = None  # the fabric's cluster UUID, a dot, and the clique


def find_wiring(gpu_ids: Sequence[str]) -> Wiring:
    """For these GPUs, numbered in this order. What NVML will not say is left unknown, as jobs can run without it."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            devices = [pynvml.nvmlDeviceGetHandleByUUID(gpu_id) for gpu_id in gpu_ids]
            domains = {_nvlink_domain(device) for device in devices}
            return Wiring(_islands(devices), domains.pop() if len(domains) == 1 else None)
        finally:
            pynvml.nvmlShutdown()
    return Wiring()


def _islands(devices: Sequence[Any]) -> Islands:
    with suppress(pynvml.NVMLError):
        return islands_of(len(devices), lambda one, other: _link(devices[one], devices[other]))
    return ()


def _link(one: Any, other: Any) -> Link:
    # Unlike a walk of each card's links, this also sees through an NVSwitch.
    with suppress(pynvml.NVMLError_NotSupported):
        if pynvml.nvmlDeviceGetP2PStatus(one, other, pynvml.NVML_P2P_CAPS_INDEX_NVLINK) == pynvml.NVML_P2P_STATUS_OK:
            return Link.DIRECT
    across_sockets = pynvml.nvmlDeviceGetTopologyCommonAncestor(one, other) >= pynvml.NVML_TOPOLOGY_SYSTEM
    return Link.FAR if across_sockets else Link.PCIE


def _nvlink_domain(device: Any) -> str | None:
    fabric = pynvml.c_nvmlGpuFabricInfoV_t()
    try:
        pynvml.nvmlDeviceGetGpuFabricInfoV(device, ctypes.byref(fabric))
    except pynvml.NVMLError:
        return None
    # As raw bytes, since a binding that declares the field as text would end it at the first zero.
    cluster = uuid.UUID(bytes=bytes(fabric)[type(fabric).clusterUuid.offset :][:16])
    registered = fabric.state == pynvml.NVML_GPU_FABRIC_STATE_COMPLETED and fabric.status == pynvml.NVML_SUCCESS
    return f"{cluster}.{fabric.cliqueId}" if registered and cluster.int else None  # 0: the fabric ends at this node
