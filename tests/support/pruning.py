"""What a server's pruning task does in one pass, all at once."""

from pathlib import Path

from rota._model.retention import RetentionSettings
from rota._server.retention.pruner import prune
from tests.support.books import post_books


def pieces_of(control, *, executor=None, repairs=Path("/nonexistent"), booked=True, **lifetimes):
    """Yields after each piece of work."""
    if booked:
        post_books(control.store, control.now)
    retention = RetentionSettings(**lifetimes)
    for write in prune(control.store, executor or _NoMachines(), repairs, retention, control.now):
        if write:
            with control.store.transaction() as connection:
                write(connection)
        yield


def prune_all(control, **settings) -> None:
    list(pieces_of(control, **settings))


class _NoMachines:
    def old_runs(self):
        return {}
