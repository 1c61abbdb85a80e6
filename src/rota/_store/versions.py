"""The version of a database's tables, and the migrations between versions."""

import sqlalchemy as sa

from rota._store.errors import NewerSchemaError
from rota._store.schema import SCHEMA_VERSION

VERSION_TABLE = "alembic_version"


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


def migrate(connection: sa.Connection, version: str = SCHEMA_VERSION) -> None:
    from alembic import command, config  # slow to import, and most starts need no migration

    settings = config.Config()
    settings.set_main_option("script_location", "rota._store:migrations")
    settings.attributes["connection"] = connection
    command.upgrade(settings, version)
