"""A database in PostgreSQL. Its URL may hold a password, so only `str()` of it is ever shown."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from rota._errors import InputError
from rota._store.databases.text import escape_text_for, to_json
from rota._store.databases.versions import VERSION_TABLE, create_tables, version_of
from rota._store.errors import StoreError, cause_of

_OLDEST_RELEASE = 13
_CREATION_LOCK = int.from_bytes(b"rota")
_FORM = "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with any @ / ? or % in the password percent-encoded."

# Left alone, a connection that is cut off would hang for a quarter of an hour. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
}
# No lock may outlive a server that has vanished, and no commit be acknowledged before it is on disk.
_SERVER_SESSION = """
    SET idle_in_transaction_session_timeout = '20s';
    SET lock_timeout = '25s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_END_OTHER_SERVERS_TRANSACTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND starts_with(application_name, 'rota server ') AND application_name <> current_setting('application_name')
        AND xact_start < clock_timestamp() - interval '1s'
        AND pid IN (
            SELECT pid FROM pg_locks JOIN pg_class ON pg_class.oid = relation
            WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
        )
"""


class Postgres:
    def __init__(self, url: str) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise InputError(f"The database must be a PostgreSQL URL, or the word sqlite. {_FORM}")
        try:
            import psycopg
        except ImportError as error:
            raise InputError("PostgreSQL needs an extra that is missing: pip install 'rota[postgres]'.") from error
        try:
            options = {name: str(value) for name, value in psycopg.conninfo.conninfo_to_dict(url).items()}
        except (psycopg.Error, ValueError):
            options = None  # libpq's own message quotes the URL
        if options is None or _has_stray_password(url, options):
            raise InputError(f"The database's URL cannot be read. {_FORM}")
        self.url = url
        self._options = options

    def __str__(self) -> str:
        user, host, port, name = (self._options.get(key, "") for key in ("user", "host", "port", "dbname"))
        return f"postgresql://{user and f'{user}@'}{host}{port.strip(',') and f':{port}'}/{name}"

    def exists(self) -> bool:
        return self.version() is not None

    def version(self) -> str | None:
        """None if it is empty. Nothing is changed."""
        with self.transaction() as connection:
            return self._version(connection)

    def create(self) -> None:
        with self.transaction("READ COMMITTED") as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            if self._version(connection) is None:  # two servers may have been started at once
                create_tables(connection)

    def engine(self) -> sa.Engine:
        return self._engine(f"rota server {secrets.token_hex(4)}", _SERVER_SESSION)

    @contextmanager
    def transaction(self, isolation: str = "REPEATABLE READ") -> Iterator[sa.Connection]:
        """For long work, such as a backup, which no takeover cuts short."""
        engine = self._engine("rota", "SET lock_timeout = '25s'")
        try:
            with engine.execution_options(isolation_level=isolation).begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise StoreError(f"Cannot use the database {self}: {cause_of(error)}.") from None
        finally:
            engine.dispose()

    def _version(self, connection: sa.Connection) -> str | None:
        if (connection.dialect.server_version_info or ()) < (_OLDEST_RELEASE,):
            raise StoreError(f"The database {self} is too old: Rota needs PostgreSQL {_OLDEST_RELEASE} or later.")
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"The database {self} is in {encoding}. Make one with `createdb --encoding UTF8`.")
        tables = set(sa.inspect(connection).get_table_names())
        if tables and not tables >= {VERSION_TABLE, "counters", "jobs"}:
            raise StoreError(
                f"The database {self} has tables that are not Rota's, such as {min(tables)}. It was left as it is. "
                "Give Rota a database of its own."
            )
        return version_of(connection) if tables else None

    def _engine(self, application: str, session: str) -> sa.Engine:
        engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=_DEFAULTS | self._options | {"application_name": application, "client_encoding": "utf8"},
            isolation_level="REPEATABLE READ",  # as in SQLite, all reads of a transaction see one moment
            hide_parameters=True,
            json_serializer=to_json,
            pool_pre_ping=True,  # so that no request fails for a restart of PostgreSQL that is over
            use_native_hstore=False,
        )
        escape_text_for(engine)

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            connection.execute(session)
            connection.commit()

        return engine


def is_postgres(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def end_other_servers_transactions(connection: sa.Connection) -> None:
    """A server that is frozen or cut off in mid-transaction holds locks that its successor needs."""
    connection.exec_driver_sql(_END_OTHER_SERVERS_TRANSACTIONS)


def _has_stray_password(url: str, options: dict[str, str]) -> bool:
    """An unencoded @ or / makes libpq take part of a password for the host, port or name, which are shown."""
    in_wrong_place = any("@" in options.get(key, "")[1:] for key in ("host", "port", "dbname"))
    return in_wrong_place or "\0" in url or options.get("port", "").strip("0123456789,") != ""
