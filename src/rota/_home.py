"""ROTA_HOME: the folder in which a server keeps its state, and in which its clients find it."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rota._disk import is_exposed, open_private, try_lock, write_durably, write_private
from rota._errors import InputError, RotaError
from rota._plain import from_plain, to_plain

# A client that checks for a server holds the lock for an instant, so a server tries for a little longer.
_CLAIM_SECONDS = 1.0


def system_folder() -> Path:
    """Where a shared machine keeps its settings. If it exists, no personal server is started."""
    return Path(os.environ.get("ROTA_SYSTEM_DIR") or "/etc/rota")


@dataclass(frozen=True, slots=True)
class Address:
    """What a server leaves in its home while it accepts requests."""

    url: str
    pid: int
    standby: bool = False  # another server leads, and this one answers only an order to stop
    public_url: str | None = None  # for other machines; it differs if the server listens on every address
    certificate: str | None = None  # with TLS, the server's own, in PEM form


@dataclass(frozen=True, slots=True)
class Home:
    path: Path

    @classmethod
    def locate(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        return cls(Path(path or os.environ.get("ROTA_HOME") or "~/.rota").expanduser().absolute())

    @property
    def database(self) -> Path:
        return self.path / "rota.db"

    @property
    def database_url_file(self) -> Path:
        return self.path / "database-url"

    @property
    def term_file(self) -> Path:
        return self.path / "term"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def repairs(self) -> Path:
        return self.path / "repairs"

    @property
    def server_log(self) -> Path:
        return self.path / "server.log"

    @property
    def token_file(self) -> Path:
        return self.path / "token"

    @property
    def _address_file(self) -> Path:
        return self.path / "server.json"

    @property
    def _server_lock(self) -> Path:
        return self.path / "server.lock"

    def exposed_secrets(self) -> list[Path]:
        """What other accounts could read here, and must not."""
        private = [self.token_file, self.database, self.database_url_file, self.server_log, self.runs, self.backups]
        return list(filter(is_exposed, [*private, self.path / "ray", self.path / "login.json"]))

    def token(self) -> str | None:
        try:
            return self.token_file.read_text(errors="replace").strip() or None
        except (FileNotFoundError, NotADirectoryError):
            return None

    def ensure_token(self) -> str:
        if not (token := self.token()):
            token = f"rota_{secrets.token_urlsafe(32)}"
            write_durably(self.token_file, f"{token}\n")
        return token

    def chosen_port(self) -> int:
        """The port that the last server was told to use, or 0 for any."""
        try:
            return int((self.path / "port").read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def choose_port(self, port: int) -> None:
        write_durably(self.path / "port", f"{port}\n")

    def claimed(self) -> bool:
        """Whether a server is alive here, be it starting, serving or stopping."""
        try:
            with self._server_lock.open("rb") as lock:
                return not try_lock(lock.fileno(), fcntl.LOCK_SH)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def address(self) -> Address | None:
        """Where the server listens. A dead server's address is withheld: anyone may have its port by now."""
        if not self.claimed():
            return None
        try:
            return from_plain(Address, json.loads(self._address_file.read_bytes()))
        except FileNotFoundError:
            return None

    def publish(self, address: Address) -> None:
        write_private(self._address_file, json.dumps(to_plain(address)) + "\n")

    def withdraw(self) -> None:
        self._address_file.unlink(missing_ok=True)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be this home's only server. The kernel gives the claim up if the process dies."""
        with self._lock_file(self._server_lock) as lock:
            if not try_lock(lock, fcntl.LOCK_EX, _CLAIM_SECONDS):
                raise RotaError(f"A server is already running for {self.path}. Stop it with `rota down`.")
            self.withdraw()
            try:
                yield
            finally:
                self.withdraw()

    @contextmanager
    def turn_to_start(self) -> Iterator[None]:
        """Line up the commands that would start a server, so that all but the first find it running."""
        with self._lock_file(self.path / "start.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _lock_file(self, path: Path) -> Iterator[int]:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
        except OSError as error:
            raise InputError(
                f"Cannot keep state in {self.path}: {error.strerror}. Set ROTA_HOME to a folder of your own."
            ) from error
        try:
            yield descriptor
        finally:
            os.close(descriptor)
