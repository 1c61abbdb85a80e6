"""Commands as a source of tasks."""

import marshal
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

from rota._ensemble.identity import Occurrences, digest
from rota._ensemble.settings import Options
from rota._ensemble.submissions import Intake, Submission
from rota._ensemble.work.parcels import Command, Parcels, pack_commands
from rota._ensemble.work.results import Failure, failures_in

_MOST_AT_ONCE = 1024  # so that replaying a long journal leaves time for the rest


class Entry(NamedTuple):
    command: Command
    options: Options
    label: str


def command_identity(command: Command, options: Options) -> bytes:
    """Limits and estimates are left out, so that raising one for the tasks that failed reruns no others."""
    words = command if isinstance(command, str) else tuple(command)
    settings = (sorted(options.env.items()) if options.env else None, options.folder, options.ranks, options.nodes)
    return digest(marshal.dumps((words, settings), 2))  # this version does not depend on which strings are shared


class Commands:
    """`on_result` gets the entry, its failure if any, and whether it came from the journal; `on_end`, how many failed.

    `scope` tells these commands from the same ones in another source.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        on_result: Callable[[Entry, Failure | None, bool], None],
        on_end: Callable[[int], None],
        scope: str,
    ) -> None:
        self._entries = iter(entries)
        self._on_result, self._on_end = on_result, on_end
        self._scope = scope.encode()
        self._occurrences = Occurrences()
        self._exhausted = self.ended = False
        self._waiting = self._failed = 0

    def pull(self, intake: Intake, room: int) -> int:
        wanted = 0 if self._exhausted else min(room, _MOST_AT_ONCE)
        entries = list(islice(self._entries, wanted))
        self._exhausted |= len(entries) < wanted
        for options, alike in groupby(entries, lambda entry: entry.options):
            self._start(intake, options, alike)
        self._end_if_done()
        return len(entries)

    def abandon(self, error: BaseException) -> None:
        """`Root.run` raises the error in the thread that gave the commands."""

    def _start(self, intake: Intake, options: Options, entries: Iterable[Entry]) -> None:
        fresh, keys = [], []
        for entry in entries:
            key = self._occurrences.key(digest(command_identity(entry.command, options) + self._scope))
            if (results := intake.replay(key, entry.label)) is not None:
                self._tell([entry], results, replayed=True)
            else:
                fresh.append(entry)
                keys.append(key)
        if fresh:
            commands = [entry.command for entry in fresh]
            parcels = pack_commands(commands, env=options.env, folder=options.folder, ranks=options.ranks)
            self._waiting += len(fresh)
            labels = [entry.label for entry in fresh]
            intake.start(Submission(len(fresh), parcels, options, partial(self._deliver, fresh), labels, keys))

    def _deliver(self, entries: list[Entry], index: int, size: int, results: Parcels, _seconds: float) -> None:
        self._waiting -= size
        self._tell(entries[index : index + size], results, replayed=False)

    def _tell(self, entries: list[Entry], results: Parcels, replayed: bool) -> None:
        failures = dict(failures_in(results))
        self._failed += len(failures)
        for index, entry in enumerate(entries):
            self._on_result(entry, failures.get(index), replayed)

    def _end_if_done(self) -> None:
        if self._exhausted and not self._waiting and not self.ended:
            self.ended = True
            self._on_end(self._failed)
