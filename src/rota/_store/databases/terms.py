"""Which server leads. Two rows of `counters` say so, in every version of the schema.

`term` rises whenever a server takes the database, and each of that server's transactions checks it before it
commits. `beat` rises while that server lives, and is 0 once it has let go. No two clocks are ever compared.
"""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from rota._store.databases.postgres import end_other_servers_transactions, is_postgres
from rota._store.errors import DeposedError
from rota._store.schema import counters

BEAT_SECONDS = 1.0
SILENCE_SECONDS = 5.0  # without a beat for this long, the leader is taken for dead

_READ_TERM = "SELECT value FROM counters WHERE name = 'term'"
# A transaction that has written also locks the row: it then commits before a takeover does, or not at all.
_READ_AND_HOLD_TERM = f"""
    SELECT value, ({_READ_TERM} AND pg_current_xact_id_if_assigned() IS NOT NULL FOR SHARE)
    FROM counters WHERE name = 'term'
"""


@dataclass(frozen=True, slots=True)
class Pulse:
    term: int
    beat: int

    @property
    def vacant(self) -> bool:
        return self.beat == 0


def read_pulse(connection: sa.Connection) -> Pulse:
    values = read_counters(connection)
    return Pulse(values.get("term", 0), values.get("beat", 0))


def read_counters(connection: sa.Connection) -> dict[str, int]:
    return {row.name: row.value for row in connection.execute(sa.select(counters))}


def set_counter(connection: sa.Connection, name: str, value: int) -> None:
    if not connection.execute(counters.update().where(counters.c.name == name).values(value=value)).rowcount:
        connection.execute(counters.insert().values(name=name, value=value))


def term_after(*terms: int) -> int:
    """At least the time, so that it also passes those of a database that was lost, which nodes still remember."""
    return max(int(time.time()), *(term + 1 for term in terms))


def take_over(connection: sa.Connection, seen: Pulse, floor: int) -> int | None:
    """A new term above `floor`, unless the pulse has moved on. Of two that try at once, one gets an error."""
    if read_pulse(connection) != seen:
        return None
    if is_postgres(connection):
        end_other_servers_transactions(connection)
    term = term_after(seen.term, floor)
    set_counter(connection, "term", term)
    set_counter(connection, "beat", 1)
    return term


def beat(connection: sa.Connection) -> None:
    connection.execute(counters.update().where(counters.c.name == "beat").values(value=counters.c.value + 1))


def let_go(connection: sa.Connection) -> None:
    set_counter(connection, "beat", 0)


def fence(connection: sa.Connection, term: int) -> None:
    """The last statement of a transaction. It raises unless `term` is still the database's."""
    if connection.exec_driver_sql(_READ_AND_HOLD_TERM if is_postgres(connection) else _READ_TERM).scalar() != term:
        raise DeposedError
