"""Finding an array by its id, and what to say of an id that is no job's."""

from rota._api import LARGEST_ID
from rota._api.arrays import JobArray
from rota._errors import NotFoundError
from rota._server.retention.answers import why_job_is_gone
from rota._store.arrays import read_array
from rota._store.store import Store


def find_array(store: Store, array_id: int) -> JobArray | None:
    if array_id >= LARGEST_ID:  # no task could follow it
        return None
    with store.transaction() as connection:
        return read_array(connection, array_id)


def no_such_job(store: Store, job_id: int) -> NotFoundError:
    if array := find_array(store, job_id):
        first = array.tasks[0]
        return NotFoundError(
            f"{job_id} is an array. Name a task, like {job_id}_{first.index}, which is job {first.id}."
        )
    return NotFoundError(why_job_is_gone(store, job_id) or f"There is no job {job_id}. {latest_job_hint(store)}")


def no_such_array(store: Store, array_id: int) -> NotFoundError:
    gone = None if store.jobs_by_id([array_id]) else why_job_is_gone(store, array_id)
    return NotFoundError(gone or f"There is no array {array_id}.")


def latest_job_hint(store: Store) -> str:
    latest = store.next_job_id() - 1
    return f"The latest is job {latest}." if latest else "None has been submitted yet."
