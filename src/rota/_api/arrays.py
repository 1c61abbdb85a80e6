"""Arrays: many jobs from one request, and the names of their tasks.

An array has an id of its own, which no job has. Its tasks have the ids that follow, in the order of their indexes.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from rota._api import LARGEST_ID
from rota._errors import InputError, NotFoundError, quote
from rota._model.jobs import JobState

MOST_TASKS = 10_000
LARGEST_INDEX = 4_000_000  # as high as Slurm can be set to go
_LONGEST_TEXT = 8 * MOST_TASKS
_PART = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([0-9]{1,18}))?)?")
_NAME = re.compile(r"([0-9]{1,19})(?:_([0-9]{1,18}))?")
_HINT = "Write it like 0-99, 1,5,9 or 0-99:10, with %4 after it to run 4 at once."


@dataclass(frozen=True, slots=True)
class ArrayPlan:
    indexes: tuple[int, ...]  # rising
    limit: int | None  # on how many run at once


@dataclass(frozen=True, slots=True)
class JobName:
    """The id of a job or of an array; or with `index`, one task of that array."""

    id: int
    index: int | None = None

    def __str__(self) -> str:
        return str(self.id) if self.index is None else f"{self.id}_{self.index}"


@dataclass(frozen=True, slots=True)
class TaskState:
    id: int  # as a job
    index: int
    state: JobState
    attempt_count: int


@dataclass(frozen=True, slots=True)
class JobArray:
    id: int
    name: str
    project: str
    user: str
    limit: int | None  # on how many of its tasks run at once
    submitted_at: float
    tasks: tuple[TaskState, ...]  # by index

    @property
    def unfinished(self) -> list[TaskState]:
        return [task for task in self.tasks if not task.state.final]

    def task(self, index: int) -> TaskState:
        for task in self.tasks:
            if task.index == index:
                return task
        known = write_indexes(task.index for task in self.tasks)
        raise NotFoundError(f"Array {self.id} has no task {index}. Its indexes are {known[:200]}.")


def parse_array(text: str) -> ArrayPlan:
    """Numbers, ranges and ranges with a step, with commas between; and perhaps a limit after %."""
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"An array's indexes can take {_LONGEST_TEXT:,} characters at most.")
    listed, has_limit, limit = (part.strip() for part in text.partition("%"))
    if has_limit and not (limit.isascii() and limit.isdigit() and len(limit) < 19):
        raise InputError(f"{quote(limit)} is not a number of tasks to run at once. {_HINT}")
    spans = [_parse_span(part.strip()) for part in listed.removeprefix("[").removesuffix("]").split(",")]
    if sum(map(len, spans)) > MOST_TASKS:
        raise InputError(
            f"An array can have {MOST_TASKS:,} tasks at most. Split it, or use `rota ensemble` for many short tasks."
        )
    indexes = sorted({index for span in spans for index in span})
    if indexes[-1] > LARGEST_INDEX:
        raise InputError(f"An index can be {LARGEST_INDEX:,} at most.")
    return ArrayPlan(tuple(indexes), int(limit or 0) or None)  # to Slurm, too, %0 is no limit


def checked_array(text: str) -> str:
    parse_array(text)
    return text


def _parse_span(part: str) -> range:
    if not (match := _PART.fullmatch(part)):
        raise InputError(f"{quote(part)} is not an index or a range of them. {_HINT}")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first:
        raise InputError(f"The range {part} runs backwards.")
    if not step:
        raise InputError(f"The step of {part} must be 1 or more.")
    return range(first, last + 1, step)


def write_indexes(indexes: Iterable[int]) -> str:
    """Rising indexes as `parse_array` reads them: 0-3,7."""
    runs = ([index for _, index in run] for _, run in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def parse_job_name(text: str) -> JobName:
    match = _NAME.fullmatch(text.strip())
    if not (match and 1 <= int(match[1]) <= LARGEST_ID):
        raise InputError(f"{quote(text)} is not a job's id. Write it like 12, or 12_3 for a task of an array.")
    return JobName(int(match[1]), None if match[2] is None else int(match[2]))
