"""What the commands about jobs do when they are given a whole array."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rota._api.arrays import JobArray, JobName, TaskState, write_indexes
from rota._api.records import Job
from rota._cli import wording
from rota._cli.common import id_of
from rota._cli.jobs import views
from rota._cli.jobs.follow import follow
from rota._cli.terminal import Style, note, print_fields, print_line, shortened
from rota._errors import NotFoundError
from rota._model.jobs import JobState
from rota._model.units import counted

if TYPE_CHECKING:
    from rota._client.client import Client

_WIDEST_INDEXES = 200


def find(client: "Client", name: JobName) -> Job | JobArray:
    try:
        return client.job(id_of(client, name))
    except NotFoundError:
        if name.index is None:
            with suppress(NotFoundError):
                return client.array(name.id)
        raise


def print_array(client: "Client", array: JobArray) -> None:
    first = client.job(array.tasks[0].id)
    print_line(f"Array {array.id}: {array.name}{' (emulated)' * first.emulated}", Style.BOLD)
    by_state = [
        (state.capitalize(), f"{len(indexes):,}: {shortened(write_indexes(indexes), _WIDEST_INDEXES)}")
        for state, indexes in _indexes_by_state(array.tasks).items()
    ]
    print_fields([("Tasks", size(len(array.tasks), array.limit)), *by_state, *views.term_fields(first)])
    print_line(
        f"`rota show {first.full_id}` shows one task, and `rota queue --array {array.id}` lists them.", Style.DIM
    )


def size(tasks: int, limit: int | None) -> str:
    return counted(tasks, "task") + (f", {limit:,} at once" if limit else "")


def tally(array: JobArray) -> str:
    counts = (f"{len(indexes):,} {state}" for state, indexes in _indexes_by_state(array.tasks).items())
    return f"Array {array.id}: {', '.join(counts)}."


def conclude(client: "Client", array: JobArray) -> int:
    """Say how an array ended. Its exit status is that of its first task that did not succeed."""
    note(tally(array))
    unsuccessful = next((task for task in array.tasks if task.state is not JobState.COMPLETED), None)
    if unsuccessful is None:
        return 0
    job = client.job(unsuccessful.id)
    note(f"The first that did not succeed is {job.full_id}. {wording.verdict(job)}")
    return job.exit_code or 1


def follow_tasks(client: "Client", array: JobArray, rank: int = 0) -> int:
    """Show each task's output in turn, and return the array's exit status."""
    for task in array.tasks:
        if task.attempt_count or not task.state.final:
            note_task(array, task)
            follow(client, task.id, rank)
    return conclude(client, client.array(array.id))


def note_task(array: JobArray, task: TaskState) -> None:
    note(f"Task {array.id}_{task.index}:")


def next_to_start(array: JobArray) -> TaskState:
    """Or if none waits, the task that is most worth asking about."""
    order = [JobState.QUEUED, JobState.HELD, JobState.STOPPING, JobState.RUNNING, JobState.FAILED]
    return min(array.tasks, key=lambda task: order.index(task.state) if task.state in order else len(order))


def _indexes_by_state(tasks: Sequence[TaskState]) -> dict[JobState, list[int]]:
    found = defaultdict(list)
    for task in tasks:
        found[task.state].append(task.index)
    return {state: found[state] for state in JobState if state in found}
