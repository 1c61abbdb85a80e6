"""What a process that Rota starts for Ray is told, and the folders and tokens that go with it."""

import os
import secrets
import stat
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata
from pathlib import Path

from rota._cluster.links import AgentSettings
from rota._disk import write_durably
from rota._errors import InputError
from rota._home import Home
from rota._ray.processes import NO_OUTSIDE_CONTACT, endpoint

FORMAT = 1
DEFAULT_PORT = 6379
SETTINGS_VARIABLE = "ROTA_AGENT_SETTINGS"  # how a node that Rota started tells its actor
_SHORTEST_TOKEN = 16
_SETTINGS = {
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, a driver would send its folder to every node
    "RAY_ROTATION_MAX_BYTES": str(20 << 20),  # of each log; by default they add up to gigabytes
    "RAY_ROTATION_BACKUP_COUNT": "2",
}
_PASSED_ON = ("RAY_USE_TLS", "RAY_TLS_")


class Role(StrEnum):
    HEAD = "head"
    NODE = "node"  # runs jobs
    SERVER = "server"  # a Ray driver needs a node on its own machine


@dataclass(frozen=True, slots=True)
class Plan:
    """One member of the Ray cluster."""

    role: Role
    folder: str  # private to it
    host: str  # the head's, as a numeric address
    port: int
    token_file: str
    address: str = ""  # its own; empty for whichever leads to the head
    agent: AgentSettings | None = None
    ray_version: str = ""
    format: int = FORMAT

    @property
    def head(self) -> str:
        return endpoint(self.host, self.port)

    @property
    def ray_folder(self) -> Path:
        """Ray's logs and sockets."""
        return Path(self.folder) / "session"

    def environment(self) -> dict[str, str]:
        """Without the server's secrets, or settings meant for some other Ray."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_PASSED_ON) or not name.startswith(("RAY_", "ROTA_", "PG"))
        }
        return kept | NO_OUTSIDE_CONTACT | _SETTINGS | {"RAY_AUTH_TOKEN_PATH": self.token_file}


def installed_ray() -> str:
    """Its version, found without importing it."""
    try:
        return metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise InputError(
            "Many machines need Ray, which is not installed. Install Rota with its extra: pip install 'rota[ray]'"
        ) from None


def private_folder(home: Home, *parts: str) -> Path:
    folder = home.path
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"Cannot keep state in {folder}: {error.strerror}. Set ROTA_HOME to a folder of your own."
        ) from error
    return folder


def own_token_file(home: Home) -> Path:
    return home.path / "ray" / "token"


def ensure_token(home: Home) -> Path:
    private_folder(home, "ray")
    if not (path := own_token_file(home)).exists():
        write_durably(path, f"{secrets.token_hex(32)}\n")
    return checked_token_file(path)


def checked_token_file(path: Path) -> Path:
    """Whoever reads the token can run anything on every node, so a careless copy is refused."""
    try:
        mode = path.stat().st_mode
        token = path.read_bytes().strip() if stat.S_ISREG(mode) else b""
    except OSError as error:
        raise InputError(f"Cannot read Ray's token from {path}: {error.strerror}.") from error
    if len(token) < _SHORTEST_TOKEN or not all(0x20 < byte < 0x7F for byte in token):
        raise InputError(f"{path} does not hold a token: one word of {_SHORTEST_TOKEN} characters or more.")
    if mode & 0o077:
        raise InputError(
            f"Other accounts can open {path}, and the token in it controls every node. Run: chmod 600 {path}"
        )
    return path.absolute()
