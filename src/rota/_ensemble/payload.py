"""What a batch carries down the tree, and what comes back up."""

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


class Finished(NamedTuple):
    """The parcel that a leaf gives to `Manager.finished`."""

    first: int
    size: int
    results: Parcels
    core_seconds: float
    gpu_seconds: float = 0.0
