"""Where the ranks of an attempt were put, for an executor that has no disk in common with its nodes."""

from rota._cluster.attempts import Seat
from rota._scheduler.events import Exit
from rota._store.store import Store


def seats_of(store: Store, job: int, attempt: int) -> list[Seat]:
    """In rank order. Empty if there is no such attempt."""
    attempts = store.attempts(job)
    stored = next((each for each in attempts if each.number == attempt), None)
    if stored is None:
        return []
    lost = stored.ending is not None and stored.ending.exit in (Exit.LOST, Exit.NOT_LAUNCHED)
    bygone = lost or stored is not attempts[-1]
    last_node = {loss.rank: loss.node for loss in stored.losses}
    return [
        Seat(member.node or last_node[rank], stored.restarts(rank), member.lost, bygone, stored.stopped_at is not None)
        for rank, member in enumerate(stored.members)
    ]
