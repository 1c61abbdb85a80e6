"""Which level of the topology blocks a waiting job, and what the best domain has idle."""

from abc import abstractmethod
from dataclasses import dataclass, field

from rota._model.reasons import Reason
from rota._model.units import counted


@dataclass(frozen=True)
class Shortfall(Reason, kind=None):
    level: str
    wanted: int
    best: str  # the domain that comes nearest; empty if none has anything to offer
    idle: int  # there
    role: str = field(default="", kw_only=True)  # in a job of several

    @abstractmethod
    def _lack(self) -> str: ...

    def clause(self) -> str:
        """To follow a 'but'."""
        return f"for role {self.role}, {self._lack()}" if self.role else self._lack()

    def describe(self) -> str:
        clause = self.clause()
        return f"{clause[0].upper()}{clause[1:]}."

    def _nearest(self, which: str = "best", unit: str = "") -> str:
        return f": the {which}, {self.best}, has {self.idle:,}{unit}" if self.best else ""


def _nodes(count: int, gpus_each: int | None) -> str:
    if gpus_each is None:
        return counted(count, "idle node")
    room = counted(gpus_each, "idle GPU") if gpus_each else "room"
    return f"{counted(count, 'node')} with {room}"


@dataclass(frozen=True)
class NoDomainHolds(Shortfall, kind="no_domain_holds"):
    """Counts nodes, spares included."""

    gpus_each: int | None  # None for whole nodes

    def _lack(self) -> str:
        return f"no {self.level} has {_nodes(self.wanted, self.gpus_each)}{self._nearest()}"


@dataclass(frozen=True)
class TooFewGroupsFit(Shortfall, kind="too_few_groups_fit"):
    """`wanted` counts groups, and `idle` the nodes that those which fit would leave."""

    fitted: int
    size: int
    gpus_each: int | None

    def _lack(self) -> str:
        room = f"only {self.fitted:,} of its {self.wanted:,} groups can have {_nodes(self.size, self.gpus_each)}"
        return f"{room} in one {self.level}{self._nearest('best for another', ' left')}"


@dataclass(frozen=True)
class TooFewDomains(Shortfall, kind="too_few_domains"):
    """Counts the domains of a spread."""

    unit: str  # what is kept apart: node or group
    inside: str = ""  # the level of `best`, if they must also share a domain

    def _lack(self) -> str:
        needs = f"{counted(self.wanted, self.unit)} must each be in a different {self.level}"
        if self.inside:
            nearest = f": the best, {self.best}, has room for {self.idle:,}" if self.best else ""
            return f"{needs} of one {self.inside}{nearest}"
        return f"its {needs}, and there is room in {f'only {self.idle:,}' if self.idle else 'none'}"


@dataclass(frozen=True)
class NoDomainForJob(Shortfall, kind="no_domain_for_job"):
    """Counts GPUs."""

    def _lack(self) -> str:
        if self.idle < self.wanted:
            return f"no {self.level} has {counted(self.wanted, 'idle GPU')} for the whole job{self._nearest()}"
        return f"no {self.level} can hold the whole job by its other rules{self._nearest(unit=' idle GPUs')}"


@dataclass(frozen=True)
class NoIslandHolds(Shortfall, kind="no_island_holds"):
    """Counts GPUs. `best` is a node."""

    nodes: int  # that it needs
    fitted: int

    def _lack(self) -> str:
        in_one = f"{self.wanted:,} idle in one island"
        if not self.fitted:
            return f"no node has {in_one}{self._nearest()}"
        verb = "has" if self.fitted == 1 else "have"
        return f"only {self.fitted:,} of the {self.nodes:,} nodes it needs {verb} {in_one}{self._nearest('next best')}"
