"""What a server's bookkeeping task does, all at once."""

from rota._server.monitoring.bookkeeping import commit_posting, prepare_posting
from rota._store.store import Store


def post_books(store: Store, now: float) -> None:
    behind = True
    while behind:
        posting, behind = prepare_posting(store, now)
        assert posting is None or commit_posting(store, posting)
