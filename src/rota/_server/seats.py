"""Where the ranks of an attempt were put, for an executor that has no disk in common with its nodes."""

from rota._cluster.attempts import Seat
from rota._store.store import Store


def seats_of(store: Store, job: int, attempt: int) -> list[Seat]:
    """In rank order. Empty if there is no such attempt."""
    stored = next((each for each in store.attempts(job) if each.number == attempt), None)
    if stored is None:
        return []
    last_node = {loss.rank: loss.node for loss in stored.losses}
    return [
        Seat(member.node or last_node[rank], stored.restarts(rank), vacant=member.lost)
        for rank, member in enumerate(stored.members)
    ]
