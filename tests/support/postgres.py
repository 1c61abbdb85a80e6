"""A real, throwaway PostgreSQL. It listens on a Unix socket, which every network namespace can reach."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.runs import until

PASSWORD = "s3cret/p@ss"


class PostgresServer:
    """Entering skips the test if this machine cannot run one."""

    def __init__(self, address: str = "") -> None:
        """Give an address only in a network namespace of the test's own. Its URLs then name that."""
        self._address = address

    def __enter__(self) -> "PostgresServer":
        self._psycopg = pytest.importorskip("psycopg", reason="the extra `postgres` is not installed")
        self._programs = _find_programs()
        self._numbers = itertools.count(1)
        self.folder = Path(tempfile.mkdtemp(prefix="rota-pg-", dir="/tmp"))  # a socket's path must be short
        (self.folder / "password").write_text(PASSWORD)
        self._account = {}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        settings = "--username=admin --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
        assert self._spawn("initdb", "data", *settings.split()).wait() == 0, (self.folder / "log").read_text()
        with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        self.start()
        self._as_admin(f"CREATE ROLE rota LOGIN PASSWORD '{PASSWORD}'")  # with no privilege but its own databases
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        self._process = self._spawn("postgres", "-D", "data", "-k", str(self.folder), "-h", self._address, "-F")
        until(self._answers)

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)  # which does not wait for its clients
        self._process.wait()

    def new_database(self, options: str = "") -> str:
        """The URL of an empty database."""
        name = f"rota{next(self._numbers)}"
        self._as_admin(f"CREATE DATABASE {name} OWNER rota {options}")
        return self._url("rota", name)

    def _url(self, user: str, name: str) -> str:
        host = self._address or quote(str(self.folder), safe="")
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@{host}/{name}"

    def _as_admin(self, statement: str) -> None:
        with self._psycopg.connect(self._url("admin", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self) -> bool:
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            self._as_admin("SELECT 1")
        except self._psycopg.OperationalError:
            return False
        return True

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen:
        with (self.folder / "log").open("ab") as log:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log, **self._account)


def _find_programs() -> Path:
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debians), None)):
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb).resolve().parent
