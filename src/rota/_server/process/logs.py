"""The server's log, as lines for people or for programs."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from rota._api.startup import LogFormat
from rota._disk import open_private

_LARGEST_FILE = 50 << 20
_FIELDS = ("job", "attempt", "user", "project", "node", "nodes")  # all that is taken from a call's `extra`


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name in _FIELDS if (value := getattr(record, name, None)) is not None},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class RotatingStderr(logging.StreamHandler[TextIO]):
    """If the stream leads to `file`, that is kept small, with one older file beside it.

    The library's rotating handler would leave tracebacks, which go straight to the descriptor, in the old file.
    """

    def __init__(self, stream: TextIO, file: Path, largest: int = _LARGEST_FILE) -> None:
        super().__init__(stream)
        self._file, self._largest = file, largest

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, ValueError):
            present = os.fstat(descriptor := self.stream.fileno())
            if present.st_size > self._largest and os.path.samestat(present, self._file.stat()):
                self._rotate([each for each in {descriptor, 1} if os.path.sameopenfile(each, descriptor)])
        super().emit(record)

    def _rotate(self, descriptors: list[int]) -> None:
        with open(f"{self._file}.new", "ab", opener=open_private) as new:  # first, as it is what can fail
            self._file.replace(f"{self._file}.1")
            Path(new.name).replace(self._file)
            for descriptor in descriptors:
                os.dup2(new.fileno(), descriptor)


def log_to_stderr(form: LogFormat, file: Path) -> None:
    """`file` is where that leads, for a server in the background."""
    handler = RotatingStderr(sys.stderr, file)
    if form is LogFormat.JSON:
        handler.setFormatter(JsonLines())
        logging.captureWarnings(True)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, handlers=[handler])
    logging.getLogger("rota").setLevel(logging.INFO)
