"""A budget's path, such as language/pretrain. The empty one stands for the whole cluster."""

from collections.abc import Iterator


def parent_of(path: str) -> str:
    """Empty for a budget at the top."""
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """A budget, and then those above it."""
    while path:
        yield path
        path = parent_of(path)


def is_within(path: str, top: str | None) -> bool:
    return not top or f"{path}/".startswith(f"{top}/")
