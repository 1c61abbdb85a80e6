"""Writes and reads back the health machine's records."""

import sqlalchemy as sa

from rota._health.machine import Saved
from rota._health.messages import Moves
from rota._health.records import NodeHealth, Window
from rota._plain import from_plain, to_plain
from rota._store.schema import counters, node_health, windows
from rota._store.snapshots import read_node_states


def record_moves(connection: sa.Connection, moves: Moves) -> None:
    if rows := [{"node": health.node, "record": to_plain(health)} for health in moves.changed]:
        connection.execute(node_health.delete().where(node_health.c.node == sa.bindparam("node")), rows)
        connection.execute(node_health.insert(), rows)
    for window in moves.planned:
        connection.execute(counters.update().where(counters.c.name == "window"), {"value": window.id})
        connection.execute(windows.insert(), {"id": window.id, "record": to_plain(window)})
    for window in moves.over:
        connection.execute(windows.delete().where(windows.c.id == window.id))


def read_health(connection: sa.Connection) -> Saved:
    records = connection.scalars(sa.select(node_health.c.record).order_by(node_health.c.node))
    planned = connection.scalars(sa.select(windows.c.record).order_by(windows.c.id))
    return Saved(
        node_states=read_node_states(connection),
        records=[from_plain(NodeHealth, plain) for plain in records],
        windows=[from_plain(Window, plain) for plain in planned],
    )
