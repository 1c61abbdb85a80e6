"""A run's folder: a log for each task, and a list of those that succeeded, from which a later run can resume."""

import fcntl
import json
import os
import re
from collections import Counter
from pathlib import Path

from rota._disk import try_lock
from rota._errors import InputError
from rota._mig.task_file import Task

_FORMAT = 1
_LONGEST_NAME = 50


class Logbook:
    def __init__(self, folder: Path, *, resume: bool) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = (folder / "succeeded.jsonl").open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"The logs cannot be kept in {folder}: {error.strerror}. Give --logs DIR.") from None
        try:
            if not try_lock(self._file.fileno(), fcntl.LOCK_EX):
                raise InputError(f"Another run is writing to {folder}. Wait for it, or give --logs DIR.")
            if not resume:
                self._file.truncate(0)
            self._earlier = self._read()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def log_of(self, number: int, task: Task) -> Path:
        name = re.sub(r"[^\w.-]+", "_", task.name)[:_LONGEST_NAME]
        return self.folder / f"{number + 1}-{name}.log"

    def take_earlier_success(self, task: Task) -> bool:
        """Each success stands for one row, so that a row which is repeated is run as often."""
        self._earlier[task.name, task.command] -= 1
        return self._earlier[task.name, task.command] >= 0

    def add_success(self, task: Task) -> None:
        self._file.write(json.dumps({"format": _FORMAT, "task": task.name, "command": task.command}).encode() + b"\n")
        os.fdatasync(self._file.fileno())

    def _read(self) -> Counter[tuple[str, str]]:
        self._file.seek(0)
        text = self._file.read()
        whole = text[: text.rfind(b"\n") + 1]
        self._file.truncate(len(whole))  # a crash may have cut the last line short
        found: Counter[tuple[str, str]] = Counter()
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                entry = json.loads(line)
                if entry["format"] != _FORMAT:
                    raise InputError(f"{self._file.name} was written by a later version of Rota.")
                found[entry["task"], entry["command"]] += 1
            except (ValueError, TypeError, KeyError):
                raise InputError(f"{self._file.name}, line {number}: it is damaged. Remove the line.") from None
        return found
