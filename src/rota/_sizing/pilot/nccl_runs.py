"""One run of nccl-tests, and the latency and bandwidth that it shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from statistics import median

_LARGEST_LATENCY_BOUND = 4096  # bytes; no link takes a microsecond over so few
_LEVEL_OFF = 1.1  # the bandwidth has levelled off once twice the size gains less than this
_SMALLEST_BANDWIDTH_BOUND = 16 << 20


class Collective(StrEnum):
    ALL_REDUCE = "all_reduce"
    ALL_GATHER = "all_gather"
    REDUCE_SCATTER = "reduce_scatter"
    ALL_TO_ALL = "alltoall"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    GATHER = "gather"
    SCATTER = "scatter"
    SEND_RECEIVE = "sendrecv"
    HYPERCUBE = "hypercube"

    @property
    def passes(self) -> int:
        """The bus bandwidth is passes * (n - 1) / n times the algorithm's. 0 where it does not depend on n."""
        if self in (Collective.BROADCAST, Collective.REDUCE, Collective.SEND_RECEIVE, Collective.HYPERCUBE):
            return 0
        return 2 if self is Collective.ALL_REDUCE else 1


@dataclass(frozen=True, slots=True)
class Timing:
    """Bandwidths are as the tool prints them: GB/s, one way."""

    seconds: float
    algbw: float
    busbw: float
    wrong: float | None  # a count, or in old versions the largest error; None if not checked


@dataclass(frozen=True, slots=True)
class Row:
    size: int  # bytes
    out_of_place: Timing
    in_place: Timing | None

    @property
    def best(self) -> Timing:
        """The faster of the two, since a disturbance can only slow a run."""
        return min(filter(None, (self.out_of_place, self.in_place)), key=lambda timing: timing.seconds)


@dataclass(frozen=True, slots=True)
class NcclRun:
    """None stands for what the output does not say."""

    place: str
    collective: Collective | None
    ranks: int | None
    nodes: int | None
    hosts: tuple[str, ...]  # those that are named, which may not be all
    gpu: str | None
    groups: int  # of `ranks` each, run side by side
    transports: tuple[str, ...]
    network: str | None
    gpu_direct: bool | None
    settings: Mapping[str, str]
    version: str | None
    rows: tuple[Row, ...]
    finished: bool
    wrong_results: bool
    notes: tuple[str, ...]

    @property
    def is_ring(self) -> bool:
        """Its bus bandwidth is comparable with a link's rate, and with the model's."""
        return self.collective in (Collective.ALL_REDUCE, Collective.ALL_GATHER, Collective.REDUCE_SCATTER)

    @property
    def peak(self) -> Row:
        return max(self.rows, key=lambda row: (row.best.busbw, row.size))

    @property
    def busbw(self) -> float:
        return self.peak.best.busbw

    @property
    def latency(self) -> float | None:
        """The seconds of a collective too small for bandwidth to count. One of no bytes sends nothing."""
        times = [row.best.seconds for row in self.rows if 0 < row.size <= _LARGEST_LATENCY_BOUND]
        return median(times) if times else None

    @property
    def measures_bandwidth(self) -> bool:
        return self.busbw > 0 and max(row.size for row in self.rows) >= _SMALLEST_BANDWIDTH_BOUND

    @property
    def levelled_off(self) -> bool:
        largest = max(row.size for row in self.rows)
        smaller = [row.best.busbw for row in self.rows if row.size <= largest / 2]
        return self.measures_bandwidth and (self.busbw <= _LEVEL_OFF * max(smaller) if smaller else largest >= 1 << 30)
