"""What a batch carries down the tree, and what comes back up."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rota._ensemble.work.parcels import Parcels, cut


@dataclass(slots=True)
class Payload:
    parcels: Parcels
    time_limit: float | None = None
    retries: int = 0

    def __getitem__(self, part: slice) -> "Payload":
        return Payload(cut(self.parcels, part.start, part.stop - part.start), self.time_limit, self.retries)


def joined(results: Iterable[Parcels]) -> Parcels:
    """Puts neighbouring cuts of one pickle together again, so that it is loaded once."""
    whole: Parcels = []
    for parcels in results:
        for parcel in parcels:
            if whole and type(parcel[2]) is bytes:
                kind, count, body, skip, shared = whole[-1]
                if body is parcel[2] and skip + count == parcel[3]:
                    whole[-1] = (kind, count + parcel[1], body, skip, shared)
                    continue
            whole.append(parcel)
    return whole


class Finished(NamedTuple):
    """The parcel that a leaf gives to `Manager.finished`."""

    first: int
    size: int
    results: Parcels
    core_seconds: float
    gpu_seconds: float = 0.0
