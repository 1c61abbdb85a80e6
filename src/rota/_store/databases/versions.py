"""The version of a database's tables, and the migrations between versions."""

import sqlalchemy as sa

from rota._store.errors import NewerSchemaError
from rota._store.schema import SCHEMA_VERSION, counters, metadata

VERSION_TABLE = "alembic_version"

_COUNTERS = ("job", "window")
_versions = sa.Table(  # as Alembic makes it
    VERSION_TABLE,
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
)


def version_of(connection: sa.Connection) -> str:
    return str(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar())


def is_newer(version: str) -> bool:
    return version > SCHEMA_VERSION  # versions are numbers of one width


def refuse_newer(version: str, what: str) -> None:
    if is_newer(version):
        raise NewerSchemaError(
            f"{what} was written by a newer Rota (schema {version}; this one reads up to {SCHEMA_VERSION}). "
            "It was left as it is. Upgrade Rota to use it."
        )


def create_tables(connection: sa.Connection, version: str = SCHEMA_VERSION) -> None:
    """In an empty database. The current tables are made directly, as Alembic would add a fifth to a server's start."""
    if version != SCHEMA_VERSION:
        migrate(connection, version)
        return
    metadata.create_all(connection, checkfirst=False)
    connection.execute(counters.insert(), [{"name": name, "value": 0} for name in _COUNTERS])
    _versions.create(connection)
    connection.execute(_versions.insert().values(version_num=version))


def migrate(connection: sa.Connection, version: str = SCHEMA_VERSION) -> None:
    from alembic import command, config  # slow to import, and most starts need no migration

    settings = config.Config()
    settings.set_main_option("script_location", "rota._store:migrations")
    settings.attributes["connection"] = connection
    command.upgrade(settings, version)
