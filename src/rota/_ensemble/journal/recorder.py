"""One run's writing in the journal. A run that has nothing new to say writes nothing."""

import json
import time
from pathlib import Path
from typing import Any

from rota._ensemble.journal.file import JournalWriter
from rota._ensemble.journal.past import Past
from rota._ensemble.journal.records import LABELS, NOTE, RESULTS, RUN, Head, encode_facts, encode_results
from rota._ensemble.work.parcels import Parcels


class Recorder:
    def __init__(self, path: Path, retry_failed: bool) -> None:
        self._file = JournalWriter(path)
        try:
            self.past = Past(self._file, retry_failed)
        except BaseException:
            self._file.close()
            raise
        self.facts: dict[str, Any] = {"retry_failed": retry_failed}  # of this run; the root adds to them
        self._started = time.time()
        self._begun = False
        self._noted: dict[str, Any] = {}

    def begin(self) -> None:
        """Before any task runs."""
        if not self._begun:
            self._file.append(RUN, encode_facts(time=self._started, **self.facts))
            self._begun = True

    def record(self, head: Head, labels: list[str] | str, results: Parcels) -> None:
        self._file.append(RESULTS, *encode_results(head, labels, results))

    def note(self, **counts: Any) -> None:
        """What a report cannot tell from this run's results."""
        if self.past.relabelled:
            self.begin()
            self._file.append(LABELS, json.dumps(self.past.relabelled).encode())
            self.past.relabelled.clear()
        if self._begun and counts != self._noted:
            self._noted = counts
            self._file.append(NOTE, encode_facts(time=time.time(), **counts))

    def end(self, tasks: int, **counts: Any) -> None:
        """After a run that went through all of its tasks."""
        unused = self.past.unused()
        if self.past.runs and (unused, tasks) != (self.past.note.get("unused"), self.past.note.get("tasks")):
            self.begin()  # the input has lost tasks or got them back
        self.note(**counts, unused=unused, tasks=tasks)

    def close(self) -> None:
        self._file.close()
