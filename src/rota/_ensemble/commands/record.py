"""What an ensemble's journal says, as the commands that look at it need it."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rota._ensemble.commands.folder import find_journal, name_of
from rota._ensemble.commands.runner import split_label
from rota._ensemble.journal.report import Report, UseSample
from rota._ensemble.work.output import each_output, read_output
from rota._ensemble.work.results import Failure

_FEWEST_SAMPLES, _MOST_SAMPLES = 30, 200
_TASKS_IN_A_SAMPLE = 10  # with fewer, their ends would show as spikes and not as a rate


@dataclass(frozen=True, slots=True)
class Status:
    name: str
    journal: str
    state: str  # running, interrupted, failed or succeeded
    tasks: int | None  # unknown while an Executor may be given more
    succeeded: int
    failed: int
    left: int | None
    runs: int
    # The rest are of the latest run.
    started_at: float | None
    seconds: float
    cores: int
    use: float | None  # the part of the cores' time that went to tasks that have ended
    rate: float | None  # tasks a second
    seconds_left: float | None


class Record:
    def __init__(self, which: str | None) -> None:
        self._path = find_journal(which)
        self._report = Report(self._path)
        self.name = name_of(self._path)

    def status(self) -> Status:
        report, progress = self._report, self._report.progress
        done = progress.succeeded + progress.failed
        ended = "failed" if progress.failed else "succeeded"
        seconds = ((time.time() if report.running else report.updated or 0) - report.started) if report.started else 0
        tasks = done if progress.expected is None and report.complete else progress.expected
        left = None if tasks is None else tasks - done
        rate = (done - progress.replayed) / seconds if seconds > 0 and done > progress.replayed else None
        return Status(
            self.name,
            str(self._path.absolute()),
            "running" if report.running else ended if report.complete or left == 0 else "interrupted",
            tasks,
            progress.succeeded,
            progress.failed,
            left,
            report.runs,
            report.started,
            seconds,
            progress.cores,
            min(progress.core_seconds / (seconds * progress.cores), 1) if rate and progress.cores else None,
            rate,
            left / rate if report.running and rate and left else None,
        )

    def failures(self) -> list[tuple[str, str, Failure]]:
        """Each with its task's name and command."""
        found = [(*split_label(label), ended.failure) for label, ended in self._report.failures() if ended.failure]
        return sorted(found, key=lambda each: _in_order(each[0]))

    def output_of(self, task: str) -> bytes | None:
        """None if no such task has ended."""
        found = [ended for label, ended in self._report.results() if split_label(label)[0] == task]
        if not found:
            return None
        if len(found) > 1:  # an Executor's calls are named after their function
            return b"".join(output for name, output in self.outputs() if name == task)
        return read_output(found[0].output, found[0].task) if found[0].output else b""

    def outputs(self) -> Iterator[tuple[str, bytes]]:
        """What each task wrote in the run that ended it, over all its tries, in the order of their names."""
        names: dict[Path | None, dict[int, str]] = defaultdict(dict)
        for label, ended in self._report.results():
            names[ended.output][ended.task] = split_label(label)[0]
        pieces = [
            (name_by_task[task], folder, task, piece)
            for folder, name_by_task in names.items()
            if folder
            for task, piece in each_output(folder)
            if task in name_by_task
        ]
        pieces.sort(key=lambda named: (_in_order(named[0]), named[:3]))
        for (name, *_), own in groupby(pieces, lambda named: named[:3]):
            yield name, b"".join(piece for *_, piece in own)

    def use(self) -> list[UseSample]:
        ended = self._report.progress.succeeded + self._report.progress.failed
        return self._report.use(min(max(ended // _TASKS_IN_A_SAMPLE, _FEWEST_SAMPLES), _MOST_SAMPLES))


def _in_order(name: str) -> list[tuple[str, int]]:
    return [(text, int(number or 0)) for text, number in re.findall(r"([^0-9]*)([0-9]{0,18})", name)]
