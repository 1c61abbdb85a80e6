"""Finds and removes the folders of runs that are over. The server chooses which, so no node's clock counts."""

import heapq
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from rota._supervisor.control import is_supervised
from rota._supervisor.records import RunFolder

_NAME = re.compile(r"(?:earlier-[0-9]+-)?([0-9]+)\.[0-9]+")  # an attempt's folder, or one that was set aside

Listed = tuple[int, str]  # a job, and the name of one of its folders


class OldRuns(Protocol):
    """One machine's. Both methods wait for it, and raise RotaError if it does not answer."""

    def listed(self, after: Listed, through: int, most: int) -> Sequence[Listed]:
        """In order, the first that come after one, up to those of the job `through`."""

    def remove(self, names: Sequence[str]) -> None:
        """With their logs. One in which a supervisor still lives is left."""


class OldRunsHere:
    def __init__(self, root: Path) -> None:
        self._root = root

    def listed(self, after: Listed, through: int, most: int) -> list[Listed]:
        return heapq.nsmallest(most, (each for each in _folders_in(self._root) if after < each and each[0] <= through))

    def remove(self, names: Sequence[str]) -> None:
        for name in filter(_NAME.fullmatch, names):
            with suppress(OSError):  # what is left is met again in the next pass
                folder = self._root / name
                if not any(is_supervised(RunFolder(rank)) for rank in folder.iterdir()):
                    shutil.rmtree(folder)


def _folders_in(root: Path) -> Iterator[Listed]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(root) as entries:
        yield from ((int(match[1]), entry.name) for entry in entries if (match := _NAME.fullmatch(entry.name)))
