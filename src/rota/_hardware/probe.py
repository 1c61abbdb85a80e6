"""Asks NVML about the GPUs named in its arguments. It is a process apart, as a sick driver can hang any call.

Each line of input is answered with one line: a JSON list of [check, text]. It stays between checks because the
driver gives Xid events only to those who are listening at the time.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pynvml

from rota._hardware.gpus import cause_of

# A program can cause these on a sound GPU. NVIDIA's device plugin for Kubernetes ignores the same ones.
_APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})
_MOST_EVENTS = 1000  # read in one check, as a dying GPU may never stop
# What a card, a driver or an account may simply not offer.
_UNAVAILABLE = (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound, pynvml.NVMLError_NoPermission)

_Fault = tuple[str, str]


class Probe:
    def __init__(self, uuids: Sequence[str]) -> None:
        pynvml.nvmlInit()
        self._uuids = uuids
        self._listened_to: set[int] = set()
        self._events: Any = None
        with suppress(*_UNAVAILABLE):
            self._events = pynvml.nvmlEventSetCreate()

    def faults(self) -> list[_Fault]:
        return [*(fault for index in range(len(self._uuids)) for fault in self._examine(index)), *self._xids()]

    def _examine(self, index: int) -> Iterator[_Fault]:
        try:
            device = pynvml.nvmlDeviceGetHandleByUUID(self._uuids[index])
            _ask(pynvml.nvmlDeviceGetMemoryInfo, device)  # even a card without ECC answers this, if it is there
            if self._events and index not in self._listened_to:
                _ask(pynvml.nvmlDeviceRegisterEvents, device, pynvml.nvmlEventTypeXidCriticalError, self._events)
                self._listened_to.add(index)
            for check, text in _memory_faults(device):
                yield check, f"GPU {index} {text}."
        except (pynvml.NVMLError_NotFound, pynvml.NVMLError_GpuNotFound):
            yield "gpus", f"GPU {index} is missing ({self._uuids[index]})."
        except pynvml.NVMLError as error:
            yield "gpus", f"GPU {index} cannot be used: {cause_of(error)}."

    def _xids(self) -> Iterator[_Fault]:
        seen = set()
        with suppress(pynvml.NVMLError):  # a time-out ends the events, and a lost GPU is reported above
            for _ in range(_MOST_EVENTS if self._listened_to else 0):
                event = pynvml.nvmlEventSetWait_v2(self._events, 0)
                if event.eventData not in _APPLICATION_XIDS:
                    seen.add((self._name(event.device), event.eventData))
        return (("xid", f"{name} reported Xid {xid}.") for name, xid in sorted(seen))

    def _name(self, device: Any) -> str:
        try:
            return f"GPU {self._uuids.index(pynvml.nvmlDeviceGetUUID(device))}"
        except (pynvml.NVMLError, ValueError):
            return "A GPU"


def _memory_faults(device: Any) -> Iterator[_Fault]:
    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    if count := _ask(pynvml.nvmlDeviceGetTotalEccErrors, device, uncorrected, pynvml.NVML_VOLATILE_ECC):
        yield "ecc", f"has had {count:,} uncorrected ECC error{'s' * (count > 1)} since it was last reset"
    _, _, pending, failed = _ask(pynvml.nvmlDeviceGetRemappedRows, device) or (0, 0, 0, 0)
    if failed:
        yield "remapping", "failed to remap a row of its memory"
    elif pending:
        yield "remapping", "needs a reset to remap a row of its memory"
    elif _ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus, device):  # what older cards do instead
        yield "remapping", "needs a reset to retire a page of its memory"


def _ask(question: Callable[..., Any], *arguments: object) -> Any:
    try:
        return question(*arguments)
    except _UNAVAILABLE:
        return None


def main() -> None:
    probe = None
    for _ in sys.stdin:
        try:
            probe = probe or Probe(sys.argv[1:])
            faults = probe.faults()
        except pynvml.NVMLError as error:
            faults = [("gpus", f"No GPU can be used: {cause_of(error)}.")]
        print(json.dumps(faults), flush=True)


if __name__ == "__main__":
    main()
