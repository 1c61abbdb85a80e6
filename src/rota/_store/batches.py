"""Long lists, in pieces that a statement or a short transaction can take."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

IDS_PER_QUERY = 1000  # databases limit a statement's parameters


def in_batches(items: Sequence[T], size: int = IDS_PER_QUERY) -> Iterator[Sequence[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))
