"""The `health` part of a cluster file, and what is counted of repairs. See docs/reference/health.md."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from operator import sub

from rota._model.settings import Count, Duration, Fraction, Period
from rota._model.units import DAY, MINUTE

GPU_CHECKS = ("gpus", "ecc", "remapping", "xid")
BUILT_IN_CHECKS = (*GPU_CHECKS, "launches", "relapses")


@dataclass(frozen=True, slots=True)
class HealthSettings:
    check_every: Period = MINUTE
    check_timeout: Period = MINUTE
    gpu_checks: bool = True
    repair_timeout: Period = 30 * MINUTE
    repair_tries: Count = 3
    repair_limit: Fraction = 0.1
    relapse_window: Duration = DAY

    def most_in_repair(self, nodes: int) -> int:
        """At least one, unless the limit is 0."""
        return max(1, int(round(self.repair_limit * nodes, 6))) if self.repair_limit else 0


@dataclass(frozen=True, slots=True)
class HealthScripts:
    """The operator's commands. They may hold secrets, so they are kept apart from the settings and never shown."""

    checks: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)  # by name
    repair: tuple[str, ...] = field(default=(), repr=False)
    notify: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class RepairCounts:
    automatic: int = 0  # it returned after the repair command, and nobody was told
    needed_person: int = 0
    recovered: int = 0  # it left service, and returned with no repair and nobody told
    runs: int = 0  # of the repair command

    def describe(self) -> str:
        recovered = f", and {self.recovered:,} recovered unrepaired" if self.recovered else ""
        return f"{self.automatic:,} automatic, {self.needed_person:,} needed a person{recovered}"

    def since(self, earlier: "RepairCounts") -> "RepairCounts":
        return RepairCounts(*map(sub, astuple(self), astuple(earlier)))

    @classmethod
    def total(cls, counts: Iterable["RepairCounts"]) -> "RepairCounts":
        return cls(*map(sum, zip(*map(astuple, counts), strict=True)))
