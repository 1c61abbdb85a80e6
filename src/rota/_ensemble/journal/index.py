"""Finds a task's place among the journal's results by its key, in 12 bytes of memory a task."""

from array import array
from collections.abc import Iterator

from rota._ensemble.identity import KEY_BYTES

_NUMBER_BITS = 40
_NUMBER = (1 << _NUMBER_BITS) - 1
_TAKEN = 1  # a slot that a search must pass over. An empty one is 0


class KeyIndex:
    """A hash table of numbers. It keeps only part of each key, so what it finds must be checked."""

    def __init__(self, capacity: int) -> None:
        self._slots = array("Q", [0]) * (capacity * 3 // 2 + 1)
        self.size = 0

    def add(self, keys: bytes, first_number: int, leaving_out: tuple[int, ...]) -> None:
        slots, room, skipped = self._slots, len(self._slots), set(leaving_out)
        for index in range(len(keys) // KEY_BYTES):
            if index not in skipped:
                at, tag = _place(keys[index * KEY_BYTES : (index + 1) * KEY_BYTES], room)
                while slots[at]:
                    at = (at + 1) % room
                slots[at] = tag << _NUMBER_BITS | first_number + index
                self.size += 1

    def candidates(self, key: bytes) -> Iterator[tuple[int, int]]:
        """Slots and their numbers, in the order in which they were added."""
        slots, room = self._slots, len(self._slots)
        at, tag = _place(key, room)
        while entry := slots[at]:
            if entry >> _NUMBER_BITS == tag:
                yield at, entry & _NUMBER
            at = (at + 1) % room

    def remove(self, slot: int) -> None:
        self._slots[slot] = _TAKEN
        self.size -= 1

    def numbers(self) -> Iterator[int]:
        return (entry & _NUMBER for entry in self._slots if entry > _TAKEN) if self.size else iter(())


def _place(key: bytes, room: int) -> tuple[int, int]:
    return int.from_bytes(key[:8]) % room, int.from_bytes(key[8:11]) or 1
