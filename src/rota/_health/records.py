"""All that must be kept for a new machine to carry on where another left off."""

from dataclasses import dataclass, field
from enum import StrEnum

from rota._model.health import RepairCounts

LAUNCHES = "launches"  # the names of findings that come from no check
RELAPSES = "relapses"
SILENCE = "silence"
AGENT = "agent"


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    text: str
    lasting: bool = False  # it tells of something that happened, so a later pass does not disprove it


class Phase(StrEnum):
    WAITING = "waiting"  # for a place within the limit on repairs
    DRAINING = "draining"
    RESTING = "resting"  # empty, and pausing before a try
    REPAIRING = "repairing"
    VERIFYING = "verifying"
    NEEDS_PERSON = "needs_person"


@dataclass(frozen=True, slots=True)
class Case:
    """One spell of ill health."""

    phase: Phase
    since: float  # when the phase began
    opened_at: float
    findings: tuple[Finding, ...]
    relapse: bool  # it began soon after the last one ended
    tried: bool = False
    repair_error: str = ""  # from the latest run of the repair command
    told: bool = False  # word has gone out to a person


@dataclass(frozen=True, slots=True)
class Order:
    by: str
    reason: str
    at: float


class Away(StrEnum):
    NOT_JOINED = "not_joined"
    SILENT = "silent"
    OFF = "off"  # silent, and a person has vouched that nothing runs on it
    MISMATCH = "mismatch"  # it answers, but lacks GPUs that it should have


@dataclass(frozen=True, slots=True)
class Absence:
    """Why a node of a cluster of many machines is not there to be used, checked or repaired."""

    kind: Away
    text: str
    since: float


@dataclass(frozen=True, slots=True)
class NodeHealth:
    node: str
    down: Order | None = None
    drain: Order | None = None
    case: Case | None = None
    unproven: bool = False  # it is on its way back from a person's hands, and has not been checked yet
    waived: tuple[str, ...] = ()  # checks that count for nothing until they have passed once
    tries: int = 0  # of repair, in this case and in those of which it is a relapse
    returned_at: float | None = None
    counts: RepairCounts = field(default_factory=RepairCounts)
    absence: Absence | None = None

    @property
    def phase(self) -> Phase | None:
        return self.case.phase if self.case else None


@dataclass(frozen=True, slots=True)
class Window:
    """Planned maintenance."""

    id: int
    nodes: tuple[str, ...]
    start: float
    until: float
    by: str = ""
    reason: str = ""
