"""Each server has the owner's token in its own home. Their digests are shared, so that any works on the leader."""

import socket

import sqlalchemy as sa

from rota._home import Home
from rota._store.schema import server_tokens
from rota._store.store import Store
from rota._store.users import digest_of


def record_server_token(store: Store, home: Home) -> None:
    """In place of this home's earlier one. Tables that are too old for it are left alone."""
    server = f"{socket.gethostname()}:{home.path}"
    with store.transaction() as connection:
        if sa.inspect(connection).has_table(server_tokens.name):
            connection.execute(server_tokens.delete().where(server_tokens.c.server == server))
            connection.execute(server_tokens.insert().values(server=server, digest=digest_of(home.ensure_token())))


def is_server_token(store: Store, token: str) -> bool:
    query = sa.select(server_tokens.c.server).where(server_tokens.c.digest == digest_of(token)).limit(1)
    with store.transaction() as connection:
        return connection.scalar(query) is not None
