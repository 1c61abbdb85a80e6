"""Why the scheduler did something, or has not yet. Each reason is data first, and can say itself."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ClassVar[str]

    def describe(self) -> str:
        """One or two plain sentences for the job's owner."""
        raise TypeError(f"{type(self).__name__} does not describe itself")

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: `kind`, `text`, and the reason's own fields."""
        return {"kind": self.kind, "text": self.describe(), **asdict(self)}


def reason_from_dict(data: Mapping[str, Any]) -> Reason:
    raise TypeError
