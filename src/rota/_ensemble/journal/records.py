"""What a journal's records say. A change here needs a new `file.VERSION`."""

import json
import pickle
from dataclasses import dataclass
from typing import Any, NamedTuple

from rota._ensemble.identity import KEY_BYTES
from rota._ensemble.work.parcels import Parcels

RUN = 1  # JSON: time, cores, gpus, nodes, output, retry_failed
RESULTS = 2  # a Head, then the labels and result parcels
NOTE = 3  # JSON: time, replayed, replayed_failed, expected; after a whole run also tasks and unused
LABELS = 4  # JSON: pairs of a keyed task's number and its new label


class Span(NamedTuple):
    """Consecutive items of a `map` that are too quick to be worth a key each. They share one."""

    key: bytes
    start: int  # among the map's items
    size: int


class Head(NamedTuple):
    """All that resuming and reports need to know about some consecutive results, short of the results."""

    first: int  # the first task's id in its run, by which its output is found
    size: int
    keys: bytes  # one for each task, or else there is a span
    span: tuple[bytes, int, int] | None
    stream: bytes  # which map they belong to, if any
    position: int  # of the first among that map's items
    failed: tuple[int, ...]  # by index
    unstarted: tuple[int, ...]  # those of the failed that never ran, and so are tried again by the next run
    time: float
    seconds: float
    core_seconds: float
    gpu_seconds: float

    def key(self, index: int) -> bytes:
        return self.keys[index * KEY_BYTES : (index + 1) * KEY_BYTES]


def encode_results(head: Head, labels: list[str] | str, results: Parcels) -> tuple[bytes, ...]:
    """`labels` has one for each task, or is the name of the function that they all call."""
    front = pickle.dumps(tuple(head), 5)
    return len(front).to_bytes(4, "little"), front, pickle.dumps((labels, results), 5)


def head_of(body: bytes) -> Head:
    return Head(*pickle.loads(memoryview(body)[4:]))


def results_of(body: bytes) -> tuple[list[str] | str, Parcels]:
    labels, results = pickle.loads(memoryview(body)[4 + int.from_bytes(body[:4], "little") :])
    return labels, results


def encode_facts(**facts: Any) -> bytes:
    return json.dumps(facts, separators=(",", ":")).encode()


@dataclass
class Voiding:
    """Which recorded failures no longer stand, so that their tasks count as not yet run."""

    latest_run: int = 0  # offsets in the file
    latest_retry: int = 0

    def see_run(self, offset: int, retry_failed: bool) -> None:
        self.latest_run = offset
        if retry_failed:
            self.latest_retry = offset

    def void(self, offset: int, head: Head) -> tuple[int, ...]:
        if offset < self.latest_retry:
            return head.failed
        return head.unstarted if offset < self.latest_run else ()
