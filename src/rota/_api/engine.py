"""Where a server of many machines finds Ray."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Engine:
    """In a request, None stands for whatever the last server here was given."""

    host: str | None = None  # of Ray's head, as a numeric address
    port: int | None = None
    attached: bool = False  # someone else runs the head
    token_file: str | None = None
    format: int = 1
