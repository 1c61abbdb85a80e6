"""What a check says, and what the checks know of the machine."""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from rota._client.login import login_file
from rota._home import Home, system_folder

if TYPE_CHECKING:
    from rota._api.startup import Settings
    from rota._hardware import Machine


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"  # Rota works, but with less than it could have
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Status
    message: str
    fix: str | None


@dataclass(frozen=True, slots=True)
class Report:
    ok: bool  # no finding is a problem
    findings: tuple[Finding, ...]


Said = tuple[Status, str, str | None]  # a finding, less the name of its check


def ok(message: str) -> Said:
    return Status.OK, message, None


def note(message: str, fix: str | None = None) -> Said:
    return Status.NOTE, message, fix


def problem(message: object, fix: str) -> Said:
    return Status.PROBLEM, str(message), fix


@dataclass(slots=True)
class Site:
    """The machine under examination. A check leaves here what later ones need."""

    home: Home
    config: Path | None  # a cluster file to check in place of the one in force
    settings: "Settings | None" = None  # of the last server here
    accounts: dict[str, str] = field(default_factory=dict)  # by user
    machine: "Machine | None" = None
    emulated: bool = False  # the last server's GPUs, or those of a node here, are pretend ones

    @property
    def has_server(self) -> bool:
        """Whether one has ever run here."""
        return any(map(os.path.exists, (self.home.database, self.home.database_url_file, self.home.token_file)))

    @property
    def node_folders(self) -> list[Path]:
        return sorted(self.home.path.glob("nodes/*/"))

    @property
    def names_other_server(self) -> bool:
        files = (login_file(self.home), system_folder())
        return bool(os.environ.get("ROTA_URL")) or any(map(os.path.exists, files))

    @property
    def serves_many(self) -> bool:
        return bool(self.settings and self.settings.many_machines)

    @property
    def runs_jobs(self) -> bool:
        """Or would: a machine that names no other server gets a personal one."""
        if self.node_folders:
            return True
        return not self.serves_many and bool(self.has_server or self.config or not self.names_other_server)
