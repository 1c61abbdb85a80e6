"""What a journal says about its ensemble. It can be read while a run goes on, and unpickles no user's object."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rota._ensemble.journal.file import JournalFile
from rota._ensemble.journal.records import LABELS, NOTE, RESULTS, RUN, Head, Voiding, head_of, results_of
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.work.results import Failure, failures_in

_SHORTEST_STEP = 0.01  # seconds


@dataclass
class Progress:
    succeeded: int = 0  # these two include the replayed
    failed: int = 0
    replayed: int = 0  # results that came from the journal
    replayed_failed: int = 0
    expected: int | None = None
    cores: int = 0
    core_seconds: float = 0  # spent on the tasks that have ended in this run


class TaskResult(NamedTuple):
    failure: Failure | None
    output: Path | None = None  # with `task`, what `work.output.read_output` takes
    task: int = 0


class UseSample(NamedTuple):
    busy: float  # cores, on average since the sample before
    cores: int
    busy_gpus: float
    gpus: int
    run: int  # from 1
    seconds: float  # its width
    ended: int  # tasks that ended in it


@dataclass
class _Run:
    offset: int
    facts: dict[str, Any]
    ended: float
    note: dict[str, Any] = field(default_factory=dict)


class Report:
    """`progress` is of the latest run, and counts the results that it took from the journal."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._runs: list[_Run] = []
        self._voiding = Voiding()
        self._labels: dict[int, str] = {}
        self.progress = Progress()
        with closing(JournalFile(path)) as file:
            self.running = file.is_in_use()
            for offset, kind, body in file.records():
                self._see(offset, kind, body)
            self._end = file.end
        self.runs = len(self._runs)
        latest = self._runs[-1] if self._runs else None
        self.started: float | None = latest.facts["time"] if latest else None
        self.updated = latest.ended if latest else None
        note = latest.note if latest else {}
        self.complete = "unused" in note  # whether the latest run got to its end
        self._unused = note.get("unused", {})
        progress = self.progress
        progress.expected = note.get("expected")
        progress.replayed, progress.replayed_failed = note.get("replayed", 0), note.get("replayed_failed", 0)
        progress.succeeded += progress.replayed - progress.replayed_failed
        progress.failed += progress.replayed_failed

    def _see(self, offset: int, kind: int, body: bytes) -> None:
        if kind == RUN:
            facts = json.loads(body)
            self._runs.append(_Run(offset, facts, facts["time"]))
            self._voiding.see_run(offset, facts["retry_failed"])
            self.progress = Progress(cores=facts["cores"])
        elif kind == NOTE:
            run = self._runs[-1]
            run.note = json.loads(body)
            run.ended = run.note["time"]
        elif kind == LABELS:
            self._labels.update(json.loads(body))
        elif kind == RESULTS:
            head = head_of(body)
            self._runs[-1].ended = head.time
            self.progress.succeeded += head.size - len(head.failed)
            self.progress.failed += len(head.failed)
            self.progress.core_seconds += head.core_seconds

    def failures(self) -> Iterator[tuple[str, TaskResult]]:
        return self.results(only_failed=True)

    def results(self, *, only_failed: bool = False) -> Iterator[tuple[str, TaskResult]]:
        """Each task's label and latest result, without the tasks that the latest complete run no longer had."""
        unused_keys, unused_spans = IdSet(map(tuple, self._unused.get("keyed", ()))), set(self._unused.get("spans", ()))
        keyed = 0
        for run, offset, head, body in self._results():
            first_number, keyed = keyed, keyed + (0 if head.span else head.size)
            if offset in unused_spans or (only_failed and not head.failed):
                continue
            labels, results = results_of(body)
            failures, void = dict(failures_in(results)), set(self._voiding.void(offset, head))
            output = self._runs[run].facts["output"]
            folder = self._path.parent / output if output else None
            for index in head.failed if only_failed else range(head.size):
                if index not in void and (head.span or first_number + index not in unused_keys):
                    label = f"{labels}, item {head.position + index}" if isinstance(labels, str) else labels[index]
                    label = label if head.span else self._labels.get(first_number + index, label)
                    yield label, TaskResult(failures.get(index), folder, head.first + index)

    def use(self, samples: int) -> list[UseSample]:
        """Over all runs. A task counts once it has ended, over the time that it ran."""
        lengths = [max(run.ended - run.facts["time"], _SHORTEST_STEP) for run in self._runs]
        step = max(sum(lengths) / samples, _SHORTEST_STEP)
        counts = [max(1, round(length / step)) for length in lengths]
        bins = [[[0.0, 0.0, 0.0] for _ in range(count)] for count in counts]  # core seconds, GPU seconds, tasks
        for run, _, head, _ in self._results():
            width = lengths[run] / counts[run]
            _spread(bins[run], (head.time - self._runs[run].facts["time"]) / width, head.seconds / width, head)
        use = []
        for number, run_bins in enumerate(bins):
            facts, width = self._runs[number].facts, lengths[number] / counts[number]
            cores, gpus = facts["cores"], facts["gpus"]
            for core_seconds, gpu_seconds, tasks in run_bins:
                # Results reach the root a little late and in bursts, which can crowd one sample.
                busy, busy_gpus = min(core_seconds / width, cores), min(gpu_seconds / width, gpus)
                use.append(UseSample(busy, cores, busy_gpus, gpus, number + 1, width, int(tasks)))
        return use

    def _results(self) -> Iterator[tuple[int, int, Head, bytes]]:
        run = -1
        with closing(JournalFile(self._path)) as file:
            for offset, kind, body in file.records():
                if offset >= self._end:
                    return
                if kind == RUN:
                    run += 1
                elif kind == RESULTS:
                    yield run, offset, head_of(body), body


def _spread(bins: list[list[float]], end: float, length: float, head: Head) -> None:
    """`end` and `length` are counted in bins."""
    end = min(max(end, 1e-6), len(bins))
    start = max(end - max(length, 1e-6), 0)
    last = min(int(end), len(bins) - 1)
    bins[last][2] += head.size
    for at in range(int(start), last + 1):
        share = (min(end, at + 1) - max(start, at)) / (end - start)
        bins[at][0] += head.core_seconds * share
        bins[at][1] += head.gpu_seconds * share
