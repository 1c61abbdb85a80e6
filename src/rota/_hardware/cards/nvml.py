"""A real card, through NVML. Nothing here switches MIG mode, which may reset the GPU."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_uint
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pynvml

from rota._errors import InputError
from rota._hardware.cards.base import CardError, Instance, InUseError, OccupiedError, blocked_by, describe
from rota._hardware.gpus import cause_of, gpu_type, mig_modes
from rota._model.geometry import GEOMETRIES, Geometry, Spot

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# A newer driver may know more profiles than pynvml does. It answers "invalid argument" past its last.
_MOST_PROFILES = 64
# The plain profile of each size. GPU instances and compute instances number these alike.
_PLAIN_BY_SIZE = {size: getattr(pynvml, f"NVML_GPU_INSTANCE_PROFILE_{size}_SLICE") for size in (1, 2, 3, 4, 6, 7, 8)}
_SHARED_ENGINES = pynvml.NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED
_NO_PERMISSION = (
    "this user has no permission. Managing MIG instances takes root, CAP_SYS_ADMIN or NVIDIA's mig/config capability"
)


@dataclass(frozen=True, slots=True)
class _Profile:
    number: int  # NVML's enum, which only the call that lists profiles takes
    id: int
    size: int
    most: int
    memory_gb: float


class NvmlCard:
    def __init__(self, which: int | str | None) -> None:
        with _explained("use NVML"):
            pynvml.nvmlInit()  # never shut down: the handles are kept, and NVML counts its users
            index = _find_index(which)
        with _explained(f"read GPU {index}"):
            self._device = pynvml.nvmlDeviceGetHandleByIndex(index)
            self.uuid: str = pynvml.nvmlDeviceGetUUID(self._device)
            product = pynvml.nvmlDeviceGetName(self._device)
            _require_mig_mode(self._device, index, product)
            self._profiles = _profiles(partial(pynvml.nvmlDeviceGetGpuInstanceProfileInfo, self._device), _profile)
            self._plain = {each.size: each for each in self._profiles if _PLAIN_BY_SIZE.get(each.size) == each.number}
            places = [(size, *place) for size, each in self._plain.items() for place in self._placements(each)]
        self._span_by_size = {size: span for size, _, span in places}
        memory_gb = {size: self._plain[size].memory_gb for size in self._span_by_size}
        self.geometry = _geometry(gpu_type(product), places, memory_gb)

    @property
    def boot(self) -> str:
        try:
            return _BOOT_ID.read_text().strip()
        except OSError:
            return "unknown"  # an instance's UUID still tells it from its successors

    def instances(self) -> list[Instance]:
        with _explained("list the card's instances"):
            return [instance for instance, _ in self._listing()]

    def create(self, spot: Spot, halfway: Callable[[], None] = lambda: None) -> Instance:
        blocked = blocked_by(spot, self.geometry)
        placement = pynvml.c_nvmlGpuInstancePlacement_t(spot.slice, self._span_by_size[spot.size])
        with _explained(f"create {describe(spot)}"):
            profile_id = self._plain[spot.size].id
            handle = pynvml.nvmlDeviceCreateGpuInstanceWithPlacement(self._device, profile_id, byref(placement))
            try:
                halfway()
                whole = pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(
                    handle, _PLAIN_BY_SIZE[spot.size], _SHARED_ENGINES
                )
                pynvml.nvmlGpuInstanceCreateComputeInstance(handle, whole.id)
                number = pynvml.nvmlGpuInstanceGetInfo(handle).id
                if not (uuid := self._uuid_by_id().get(number)):
                    raise CardError(f"NVML created {describe(spot)}, but lists no device for it.")
            except BaseException:
                with suppress(pynvml.NVMLError):  # the first error says more, and the keeper will try again
                    _destroy(handle)
                raise
        return Instance(spot, blocked, uuid, number)

    def destroy(self, instance: Instance) -> None:
        with _explained(f"destroy {instance}"):
            for found, handle in self._listing():
                if found == instance:
                    _destroy(handle)

    def _placements(self, profile: _Profile) -> list[tuple[int, int]]:
        ask = partial(pynvml.nvmlDeviceGetGpuInstancePossiblePlacements, self._device, profile.id)
        count = c_uint()
        ask(None, byref(count))
        return [(each.start, each.size) for each in _listed(ask, pynvml.c_nvmlGpuInstancePlacement_t, count.value)]

    def _listing(self) -> list[tuple[Instance, Any]]:
        """Every GPU instance, of any profile, with its handle."""
        uuid_by_id = self._uuid_by_id()
        listing = []
        for profile in self._profiles:
            ask = partial(pynvml.nvmlDeviceGetGpuInstances, self._device, profile.id)
            for handle in _listed(ask, pynvml.c_nvmlGpuInstance_t, profile.most):
                try:
                    info = pynvml.nvmlGpuInstanceGetInfo(handle)
                except (pynvml.NVMLError_InvalidArgument, pynvml.NVMLError_NotFound):
                    continue  # somebody has just destroyed it
                first = info.placement.start
                blocked = range(first, min(first + info.placement.size, self.geometry.slices))
                instance = Instance(Spot(profile.size, first), blocked, uuid_by_id.get(info.id, ""), info.id)
                listing.append((instance, handle))
        return sorted(listing, key=lambda pair: pair[0].spot.slice)

    def _uuid_by_id(self) -> dict[int, str]:
        """For each GPU instance that has compute instances, the UUID of the first."""
        uuids: dict[int, str] = {}
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(self._device)):
            with suppress(pynvml.NVMLError_NotFound):  # the indexes have gaps
                device = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(self._device, index)
                uuids.setdefault(pynvml.nvmlDeviceGetGpuInstanceId(device), pynvml.nvmlDeviceGetUUID(device))
        return uuids


def _destroy(handle: Any) -> None:
    def compute_profile(number: int) -> Any:
        return pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(handle, number, _SHARED_ENGINES)

    for profile in _profiles(compute_profile, lambda _, info: info):
        ask = partial(pynvml.nvmlGpuInstanceGetComputeInstances, handle, profile.id)
        for compute in _listed(ask, pynvml.c_nvmlComputeInstance_t, profile.instanceCount):
            pynvml.nvmlComputeInstanceDestroy(compute)
    pynvml.nvmlGpuInstanceDestroy(handle)


def _listed(ask: Callable[[Any, Any], object], item: Any, most: int) -> list[Any]:
    items, count = (item * most)(), c_uint(most)
    if most:
        ask(items, byref(count))
    return list(items[: count.value])


def _profiles(ask: Callable[[int], Any], keep: Callable[[int, Any], Any]) -> list[Any]:
    found = []
    for number in range(_MOST_PROFILES):
        try:
            found.append(keep(number, ask(number)))
        except pynvml.NVMLError_NotSupported:
            continue
        except pynvml.NVMLError_InvalidArgument:
            break
    return found


def _profile(number: int, info: Any) -> _Profile:
    # The name's figure, as in the built-in models, so that a task of 10G fits a 1g.10gb on paper and on the card alike.
    named = re.search(r"g\.(\d+)gb", info.name if isinstance(info.name, str) else info.name.decode())
    memory_gb = int(named[1]) if named else round(info.memorySizeMB / 1024, 2)
    return _Profile(number, info.id, info.sliceCount, info.instanceCount, memory_gb)


def _geometry(name: str, places: list[tuple[int, int, int]], memory_gb: dict[int, float]) -> Geometry:
    """Until its costs are measured, a card has its model's, or an H100's: the slowest that have been published."""
    like = GEOMETRIES.get(name, GEOMETRIES["H100"])
    nearest = {size: min((each for each in like.sizes if each >= size), default=like.slices) for size in memory_gb}
    create_s = {size: like.create_s[other] for size, other in nearest.items()}
    destroy_s = {size: like.destroy_s[other] for size, other in nearest.items()}
    return Geometry.from_placements(name, places, memory_gb=memory_gb, create_s=create_s, destroy_s=destroy_s)


def _find_index(which: int | str | None) -> int:
    devices = {}
    count = pynvml.nvmlDeviceGetCount()
    for index in range(count):
        with suppress(pynvml.NVMLError):  # one lost GPU must not hide the others
            devices[index] = pynvml.nvmlDeviceGetHandleByIndex(index)
    if not count:
        raise CardError("The NVIDIA driver is loaded, but this machine has no NVIDIA GPU.")
    if which is None:
        enabled = [index for index, device in devices.items() if mig_modes(device)[0]]
        if len(enabled) > 1:
            raise InputError(f"GPUs {', '.join(map(str, enabled))} are in MIG mode. Say which card to use.")
        capable = [index for index, device in devices.items() if mig_modes(device)[0] is not None]
        return (enabled or capable or [0])[0]
    text = str(which).strip()
    if text in map(str, range(count)):
        return int(text)
    uuids = {index: pynvml.nvmlDeviceGetUUID(device) for index, device in devices.items()}
    matches = [index for index, uuid in uuids.items() if text.startswith("GPU-") and uuid.startswith(text)]
    if len(matches) != 1:
        known = ", ".join(f"{index} ({uuid})" for index, uuid in uuids.items())
        raise InputError(f"{text!r} names no one GPU. This machine has {known or 'none that answers'}.")
    return matches[0]


def _require_mig_mode(device: Any, index: int, product: str) -> None:
    current, pending = mig_modes(device)
    if current is None:
        raise CardError(f"GPU {index} ({product}) does not support MIG.")
    if not current and pending:
        raise CardError(f"GPU {index} ({product}) will be in MIG mode only after a GPU reset or a reboot.")
    if not current:
        raise CardError(
            f"MIG mode is off on GPU {index} ({product}), and Rota never switches it. "
            f"An administrator can, while the GPU is idle: sudo nvidia-smi -i {index} -mig 1"
        )


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except pynvml.NVMLError_InUse as error:
        raise InUseError(f"Cannot {action}: it is in use.") from error
    except pynvml.NVMLError_InsufficientResources as error:
        raise OccupiedError(f"Cannot {action}: the card has no room there.") from error
    except pynvml.NVMLError_NoPermission as error:
        raise CardError(f"Cannot {action}: {_NO_PERMISSION}.") from error
    except pynvml.NVMLError as error:
        raise CardError(f"Cannot {action}: {cause_of(error)}.") from error
