"""How the store fails."""

from rota._errors import RotaError


class StoreError(RotaError):
    """The database could not be read or written."""


class NewerSchemaError(StoreError):
    """A newer Rota wrote the database."""


class DeposedError(StoreError):
    """Another server has taken the database over."""

    def __init__(self) -> None:
        super().__init__("Another server has taken over the database, so this one stops. Jobs keep running.")


def cause_of(error: Exception) -> str:
    """The driver's own words, less the further lines in which PostgreSQL may quote a row."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
