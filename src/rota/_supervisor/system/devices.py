"""Keeps the processes of a control group from opening some character devices: the GPUs of other jobs."""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

Device = Sequence[int]  # major and minor number

# From linux/bpf.h
_SYSCALL_BY_MACHINE = {"x86_64": 321, "aarch64": 280, "ppc64le": 361}
_PROG_LOAD, _PROG_ATTACH = 5, 8
_PROG_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE = 15, 6
_ALLOW_MULTI = 2  # filters of the groups above, such as systemd's, stay in force
_CHARACTER_DEVICE = 2
_LOAD_WORD, _AND, _SET, _SKIP_UNLESS, _EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95


def deny_in_v1(group: Path, devices: Sequence[Device]) -> None:
    for major, minor in devices:
        (group / "devices.deny").write_text(f"c {major}:{minor} rwm")
    # Where the group above allows only what it lists, a denial removes an equal entry but no wider one.
    for line in (group / "devices.list").read_text().splitlines():
        kind, numbers, access = line.split()
        covered = any(numbers in ("*:*", f"{major}:*", f"*:{minor}") for major, minor in devices)
        if kind == "c" and covered and access != "m":
            raise OSError(f"the control group above allows '{line}', from which no device can be taken")


def deny_in_v2(group: Path, devices: Sequence[Device]) -> None:
    """Version 2 has no files for this: the kernel asks a BPF program that is attached to the group."""
    instructions = _filter(devices)
    code, licence = ctypes.create_string_buffer(b"".join(instructions)), ctypes.create_string_buffer(b"Apache-2.0")
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    program = _bpf(_PROG_LOAD, struct.pack("=IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(instructions), *addresses))
    try:
        target = os.open(group, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _bpf(_PROG_ATTACH, struct.pack("=IIII", target, program, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI))
        finally:
            os.close(target)
    finally:
        os.close(program)  # the group keeps it for as long as the group exists


def _filter(devices: Sequence[Device]) -> list[bytes]:
    """Register 1 points at three words: access and kind, major, minor. Returning 0 denies, and 1 allows."""
    kind, major, minor = 2, 3, 4  # registers
    program = [
        _instruction(_LOAD_WORD, kind, source=1, offset=0),
        _instruction(_AND, kind, value=0xFFFF),
        _instruction(_LOAD_WORD, major, source=1, offset=4),
        _instruction(_LOAD_WORD, minor, source=1, offset=8),
    ]
    for device in devices:
        program += [
            _instruction(_SKIP_UNLESS, kind, offset=4, value=_CHARACTER_DEVICE),
            _instruction(_SKIP_UNLESS, major, offset=3, value=device[0]),
            _instruction(_SKIP_UNLESS, minor, offset=2, value=device[1]),
            _instruction(_SET, 0, value=0),
            _instruction(_EXIT, 0),
        ]
    return [*program, _instruction(_SET, 0, value=1), _instruction(_EXIT, 0)]


def _instruction(operation: int, register: int, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("<BBhi", operation, source << 4 | register, offset, value)


def _bpf(command: int, attributes: bytes) -> int:
    number = _SYSCALL_BY_MACHINE.get(os.uname().machine)
    if number is None or sys.byteorder != "little" or struct.calcsize("P") != 8:
        raise OSError(f"Rota cannot load a device filter on {os.uname().machine}")
    call = ctypes.CDLL(None, use_errno=True).syscall
    result: int = call(ctypes.c_long(number), ctypes.c_long(command), attributes, ctypes.c_long(len(attributes)))
    if result < 0:
        raise OSError(f"the system refused a device filter ({os.strerror(ctypes.get_errno())})")
    return result
