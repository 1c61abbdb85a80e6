"""Starts programs through the C library's posix_spawn, with all that can be made ready beforehand made ready.

Each program leaves the CPU's caches cold, so a line of Python between two of them costs many times what it does in
a loop. `os.posix_spawn` would convert the whole environment there.
"""

import ctypes
import os
import signal
import struct
from collections.abc import Mapping, Sequence
from typing import Any

Arguments = tuple[bytes, Any]  # the program, and a C array of all its arguments

_SET_GROUP, _SET_DEFAULT_SIGNALS = 2, 4  # the same in glibc and musl
_OPAQUE_BYTES = 1024  # more than posix_spawnattr_t or sigset_t needs
_NUMBER = struct.Struct("20s")
_libc = ctypes.CDLL(None)
_spawn, _kill_group = _libc.posix_spawnp, _libc.killpg


def c_arguments(words: Sequence[str]) -> Arguments:
    if not words:
        raise ValueError("the command is empty")
    encoded = [os.fsencode(word) for word in words]
    return encoded[0], _c_strings(encoded)


class Counter:
    """A variable whose number is rewritten in place."""

    def __init__(self, name: bytes) -> None:
        self._offset = len(name) + 1
        self.text = ctypes.create_string_buffer(name + b"=", self._offset + _NUMBER.size)

    def set(self, number: int) -> None:
        _NUMBER.pack_into(self.text, self._offset, b"%d" % number)


class Starter:
    """Starts programs in process groups of their own, with these variables and its two counters."""

    def __init__(self, variables: Mapping[bytes, bytes]) -> None:
        self.task, self.attempt = Counter(b"ROTA_TASK_ID"), Counter(b"ROTA_TASK_ATTEMPT")
        self.variables = variables
        if any(b"=" in name for name in variables):
            raise ValueError("a variable's name has an = in it")
        own = (b"ROTA_TASK_ID", b"ROTA_TASK_ATTEMPT")
        fixed = [name + b"=" + text for name, text in variables.items() if name not in own]
        self._environment = _c_strings(fixed, ctypes.addressof(self.task.text), ctypes.addressof(self.attempt.text))
        self._pid = ctypes.c_int()
        self._pid_pointer = ctypes.byref(self._pid)

        ignored_by_python = ctypes.create_string_buffer(_OPAQUE_BYTES)
        _libc.sigaddset(ignored_by_python, signal.SIGPIPE)
        _libc.sigaddset(ignored_by_python, signal.SIGXFSZ)
        self._attributes = ctypes.create_string_buffer(_OPAQUE_BYTES)
        _libc.posix_spawnattr_init(self._attributes)
        _libc.posix_spawnattr_setsigdefault(self._attributes, ignored_by_python)
        _libc.posix_spawnattr_setflags(self._attributes, _SET_GROUP | _SET_DEFAULT_SIGNALS)

    def start(self, arguments: Arguments) -> int:
        """The program is looked for on this process's own PATH."""
        program, words = arguments
        if error := _spawn(self._pid_pointer, program, None, self._attributes, words, self._environment):
            raise OSError(error, os.strerror(error), os.fsdecode(program))
        return self._pid.value


def end_leftovers(leader: int) -> None:
    """There are seldom any, and `os.killpg` would say so with a costly exception."""
    _kill_group(leader, 9)


def _c_strings(texts: list[bytes], *addresses: int) -> Any:
    if b"\0" in b"".join(texts):
        raise ValueError("it has a null character in it")
    return (ctypes.c_char_p * (len(texts) + len(addresses) + 1))(*texts, *addresses)  # type: ignore[misc]
