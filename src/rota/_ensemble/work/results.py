"""What became of tasks: reads the parcels that come back."""

import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

from rota._ensemble.work.parcels import (
    FAILED,
    NOTHING,
    CannotPickle,
    Parcel,
    Parcels,
    describe,
    load_alone,
    load_shared,
)
from rota._errors import RotaError

# Why a task failed.
RAISED = "raised"
EXITED = "exited"  # a command's status was not 0, or a callable called exit
TIMED_OUT = "timed out"
CRASHED = "crashed"  # it took its worker down
UNPICKLABLE = "unpicklable"  # its function, arguments or result
NOT_STARTED = "not started"  # no such program, a need that this node cannot meet, a failed dependency...


class Failure(NamedTuple):
    cause: str
    message: str  # one line
    status: int | None = None  # the exit status, or minus the signal that ended it
    traceback: str = ""
    exception: bytes = b""  # pickled, if the task raised one that could be
    output: str = ""  # the end of what its last attempt wrote
    attempts: int = 1
    node: str = ""

    def parcel(self) -> Parcel:
        return (FAILED, 1, (tuple(self),), 0, None)

    def error(self) -> BaseException:
        """What a future raises: the task's own exception if it can be rebuilt here, or else a TaskError."""
        error: BaseException = TaskError(self)
        if self.exception:
            try:
                rebuilt = pickle.loads(self.exception)
            except Exception as problem:
                error.add_note(f"The task's own exception cannot be unpickled here: {describe(problem)}")
            else:
                error = rebuilt if isinstance(rebuilt, BaseException) else error
        if self.traceback:
            error.__cause__ = RemoteTraceback(f"\n{self.traceback.rstrip()}")
        return error


class TaskError(RotaError):
    """A task failed other than by raising an exception that could be brought back."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure
        self.cause, self.status, self.output = failure.cause, failure.status, failure.output

    def __str__(self) -> str:
        last_lines = "\n".join(self.output.splitlines()[-10:])
        return self.failure.message + (f"\nIts output ended with:\n{last_lines}" if last_lines else "")


class RemoteTraceback(Exception):
    """Shows where in the worker an exception was raised."""


def unpack(results: Parcels) -> tuple[list[Any], dict[int, Failure]]:
    """Each task's value, and the failures by position, where the value is None. A command's value is None.

    A value that cannot be unpickled here is a failure, although `failures_in` does not know it.
    """
    values: list[Any] = []
    failures = {}
    for parcel in results:
        kind, count, body, _, _ = parcel
        if kind == NOTHING:
            values += [None] * count
        elif kind == FAILED:
            failures[len(values)] = Failure(*body[0])
            values.append(None)
        elif type(body) is bytes:
            values += load_shared(parcel)
        else:
            for item in body:
                try:
                    values.append(load_alone(item))
                except (Exception, SystemExit) as error:
                    failures[len(values)] = unpicklable("result", error)
                    values.append(None)
    return values, failures


def failures_in(results: Parcels) -> Iterator[tuple[int, Failure]]:
    """The failures, each with its position. It unpickles nothing, and costs nothing for each task that succeeded."""
    position = 0
    for kind, count, body, _, _ in results:
        if kind == FAILED:
            yield position, Failure(*body[0])
        position += count


def unpicklable(what: str, error: BaseException) -> Failure:
    if isinstance(error, CannotPickle):
        return Failure(UNPICKLABLE, f"its {what} cannot be pickled: {error}")
    return Failure(UNPICKLABLE, f"its {what} cannot be unpickled: {describe(error)}")


def timed_out(limit: float | None) -> Failure:
    return Failure(TIMED_OUT, f"it ran past its time limit of {limit:g} s")
