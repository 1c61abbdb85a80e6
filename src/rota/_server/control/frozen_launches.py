"""Points a launch at its snapshot's copy, in place of the checkout that it was taken from."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from rota._api.code import Snapshot
from rota._executors.base import Launch, Rank

_SEARCH_PATHS = ("PYTHONPATH", "PATH")


def in_its_copy(launch: Launch) -> Launch:
    if launch.code is None or launch.code.snapshot is None:
        return launch
    copy = _Copy(PurePosixPath(launch.code.root), launch.code.snapshot)
    ranks = tuple(copy.rank(rank, launch.environment) for rank in launch.ranks)
    return replace(launch, folder=copy.moved(launch.folder), ranks=ranks)


class _Copy:
    def __init__(self, root: PurePosixPath, snapshot: Snapshot) -> None:
        self._root, self._snapshot = root, snapshot
        self._named = {str(root / name) for name in snapshot.named}

    def moved(self, path: str) -> str:
        given = PurePosixPath(os.path.normpath(path))
        return str(self._snapshot.copy / given.relative_to(self._root)) if given.is_relative_to(self._root) else path

    def rank(self, rank: Rank, inherited: Mapping[str, str]) -> Rank:
        variables = {**rank.variables, "ROTA_SUBMIT_DIR": str(self._root)}
        for name in _SEARCH_PATHS:
            before = rank.variables.get(name, inherited.get(name, ""))
            entries = [self._entry(entry) for entry in before.split(":")] if before else []
            if name == "PYTHONPATH":  # it comes before whatever an editable install adds
                entries += [str(PurePosixPath(self._snapshot.copy, path)) for path in self._snapshot.import_paths]
            if (after := ":".join(entries)) != before:
                variables[name] = after
        command = tuple(self.moved(word) if word in self._named else word for word in rank.command)
        return replace(rank, command=command, variables=variables)

    def _entry(self, path: str) -> str:
        """What was not frozen, such as a virtual environment, is used where it is."""
        unfrozen = any(PurePosixPath(path).is_relative_to(self._root / link) for link in self._snapshot.links)
        return path if unfrozen else self.moved(path)
