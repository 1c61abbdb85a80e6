"""Finds NVIDIA GPUs through NVML, and says why when it cannot."""

import re
from dataclasses import dataclass
from typing import Any

import pynvml

_CAUSE_BY_CODE = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "no NVIDIA driver is installed (libnvidia-ml.so.1 was not found)",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is installed but not loaded",
    pynvml.NVML_ERROR_NO_PERMISSION: "this user has no permission to open /dev/nvidia*",
    pynvml.NVML_ERROR_GPU_IS_LOST: "it has fallen off the bus",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "the NVIDIA library and kernel module differ in version; a reboot usually mends that"
    ),
}
_BRANDS = frozenset({"NVIDIA", "GeForce", "Quadro", "Tesla"})


@dataclass(frozen=True, slots=True)
class Gpu:
    uuid: str
    type: str
    index: int  # NVML's
    in_mig_mode: bool


@dataclass(frozen=True, slots=True)
class _Card:
    """What NVML lists at one index."""

    gpu: Gpu | None  # None if it cannot even be identified
    problem: str = ""


def find_gpus(visible: str | None) -> tuple[list[Gpu], list[str]]:
    """The usable GPUs among those that a value of CUDA_VISIBLE_DEVICES allows, and what kept others out."""
    try:
        cards = _list_cards()
    except pynvml.NVMLError as error:
        return [], [f"No GPU can be used: {cause_of(error)}."]
    if not cards:
        return [], ["The NVIDIA driver is loaded, but this machine has no NVIDIA GPU."]
    chosen, problems = (cards, []) if visible is None else _choose(cards, visible)
    usable = [card.gpu for card in chosen if card.gpu]
    return usable, [card.problem for card in chosen if card.problem] + problems


def gpu_type(product: str) -> str:
    """The short name that people ask for: 'H100' for 'NVIDIA H100 80GB HBM3'."""
    kept = []
    for word in re.split(r"[\s-]+", product):
        if word not in _BRANDS:
            kept.append(word)
        if re.search(r"[0-9]", word):
            break
    return "-".join(kept)


def _list_cards() -> list[_Card]:
    pynvml.nvmlInit()
    try:
        return [_read_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
    finally:
        pynvml.nvmlShutdown()


def _read_card(index: int) -> _Card:
    try:
        device = pynvml.nvmlDeviceGetHandleByIndex(index)
        kind = gpu_type(pynvml.nvmlDeviceGetName(device))
        gpu = Gpu(pynvml.nvmlDeviceGetUUID(device), kind, index, bool(mig_modes(device)[0]))
    except pynvml.NVMLError as error:
        return _Card(None, f"GPU {index} cannot be used: {cause_of(error)}.")
    return _Card(gpu)


def mig_modes(device: Any) -> tuple[bool | None, bool | None]:
    """Whether MIG mode is on, now and after a reset; None for a GPU that has no MIG."""
    try:
        current, pending = pynvml.nvmlDeviceGetMigMode(device)
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        return None, None
    return current == pynvml.NVML_DEVICE_MIG_ENABLE, pending == pynvml.NVML_DEVICE_MIG_ENABLE


def _choose(cards: list[_Card], visible: str) -> tuple[list[_Card], list[str]]:
    """Read the list as CUDA does: indexes or the starts of UUIDs, up to the first that names no one GPU."""
    if not visible.strip():
        return [], ["CUDA_VISIBLE_DEVICES is empty in the server's environment, which hides every GPU."]
    chosen: dict[int, _Card] = {}
    for entry in (entry.strip() for entry in visible.split(",")):
        matches = {
            index: card
            for index, card in enumerate(cards)
            if entry == str(index) or (entry.startswith("GPU-") and card.gpu and card.gpu.uuid.startswith(entry))
        }
        if len(matches) != 1:
            problem = f"CUDA_VISIBLE_DEVICES in the server's environment has '{entry}', which names no one GPU."
            return list(chosen.values()), [problem]
        chosen |= matches
    return list(chosen.values()), []


def cause_of(error: pynvml.NVMLError) -> str:
    return _CAUSE_BY_CODE.get(error.value, f"NVML reports '{error}'")
