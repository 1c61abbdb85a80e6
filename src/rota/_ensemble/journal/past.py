"""What earlier runs recorded. Results stay on disk until their tasks come round again, and each is given out once."""

import json
import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rota._ensemble.journal.file import JournalFile
from rota._ensemble.journal.index import KeyIndex
from rota._ensemble.journal.records import LABELS, NOTE, RESULTS, RUN, Head, Voiding, head_of, results_of
from rota._ensemble.tree.ranges import gaps
from rota._ensemble.work.parcels import Parcels, cut


@dataclass
class Boundaries:
    """How earlier runs divided one map's items. Dividing them alike is what lets their keys be found."""

    spans: dict[int, int] = field(default_factory=dict)  # size by start; the items between have a key each
    reach: int = 0


class Past:
    def __init__(self, file: JournalFile, retry_failed: bool) -> None:
        self._file = file
        self.runs = 0
        self.note: dict[str, object] = {}  # the latest
        self._boundaries: defaultdict[bytes, Boundaries] = defaultdict(Boundaries)
        self._offsets_by_span: dict[bytes, list[int]] = {}
        # Tasks with keys of their own are numbered in the order of the file.
        self._offsets, self._first_numbers = array("Q"), array("Q")
        self._labels: dict[int, str] = {}  # by number, where they are no longer those in the record
        self.relabelled: list[tuple[int, str]] = []  # by this run, and yet to be written
        self._voiding = Voiding()
        self._load = lru_cache(maxsize=4)(self._read)  # neighbours are usually asked for together
        self._keyed = self._scan()
        self._index = KeyIndex(self._keyed)
        self._voiding.see_run(file.end, retry_failed)
        for offset, number in zip(self._offsets, self._first_numbers, strict=True):
            head = head_of(file.body_at(offset))
            self._index.add(head.keys, number, self._voiding.void(offset, head))

    def _scan(self) -> int:
        keyed = 0
        for offset, kind, body in self._file.records():
            if kind == RUN:
                self.runs += 1
                self.note = {}
                self._voiding.see_run(offset, json.loads(body)["retry_failed"])
            elif kind == NOTE:
                self.note = json.loads(body)
            elif kind == LABELS:
                self._labels.update(json.loads(body))
            elif kind == RESULTS:
                head = head_of(body)
                boundaries = self._boundaries[head.stream]
                boundaries.reach = max(boundaries.reach, head.position + head.size)
                if head.span:
                    key, start, size = head.span
                    boundaries.spans[start] = size
                    self._offsets_by_span.setdefault(key, []).append(offset)
                else:
                    self._offsets.append(offset)
                    self._first_numbers.append(keyed)
                    keyed += head.size
        return keyed

    @property
    def has_keys(self) -> bool:
        return self._index.size > 0

    def boundaries(self, stream: bytes) -> Boundaries:
        return self._boundaries.pop(stream, None) or Boundaries()

    def take(self, key: bytes, label: str | None = None) -> Parcels | None:
        """The result of a task with a key of its own."""
        for slot, number in self._index.candidates(key):
            record = bisect_right(self._first_numbers, number) - 1
            head, labels, results = self._load(self._offsets[record])
            index = number - self._first_numbers[record]
            if head.key(index) == key:
                self._index.remove(slot)
                if label is not None and label != self._labels.pop(number, labels[index]):
                    self.relabelled.append((number, label))
                return cut(results, index, 1)
        return None

    def take_span(self, key: bytes) -> list[tuple[int, int, Parcels]]:
        """Position, size and results for each recorded part of a span."""
        parts = []
        for offset in self._offsets_by_span.pop(key, ()):
            head, _, results = self._read(offset)
            for first, stop in gaps(0, head.size, [(at, at + 1) for at in self._voiding.void(offset, head)]):
                parts.append((head.position + first, stop - first, cut(results, first, stop - first)))
        return parts

    def unused(self) -> dict[str, list[Any]]:
        """What no task has asked for: ranges of keyed tasks by number, and records of spans by offset."""
        flags = bytearray(self._keyed if self.has_keys else 0)
        for number in self._index.numbers():
            flags[number] = 1
        keyed = [list(found.span()) for found in re.finditer(b"\x01+", flags)]
        return {"keyed": keyed, "spans": sorted(at for offsets in self._offsets_by_span.values() for at in offsets)}

    def _read(self, offset: int) -> tuple[Head, list[str] | str, Parcels]:
        body = self._file.body_at(offset)
        return head_of(body), *results_of(body)
